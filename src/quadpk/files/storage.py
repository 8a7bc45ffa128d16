"""Writing files so that a reader sees all of one or none of it."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from quadpk.errors import QuadpkError


class DamagedFileError(QuadpkError):
    """Running the file's stage again puts it right."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden name to write to. It is synced and renamed to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    hidden = path.with_name(f".{uuid.uuid4().hex}.{path.name}")
    try:
        yield hidden
        with hidden.open("rb+") as file:
            os.fsync(file.fileno())
        hidden.replace(path)
    except OSError as error:  # name the user's file, not the hidden one
        raise OSError(
            error.errno, os.strerror(error.errno) if error.errno else str(error), str(path)
        ) from None
    finally:
        hidden.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as hidden:
        hidden.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def set_aside(folder: Path, names: Sequence[str]) -> Path | None:
    """Move those of `names` that exist to a new `earlier/<n>`, so that others can take their place."""
    if not (present := [name for name in names if (folder / name).exists()]):
        return None
    aside = next(path for n in count(1) if not (path := folder / "earlier" / str(n)).exists())
    aside.mkdir(parents=True)
    for name in present:
        (folder / name).rename(aside / name)
    return aside


def read_json(path: Path, supported_version: int, key: str) -> dict[str, Any]:
    """`key` is one that every file of its kind has."""
    try:
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict) or (
            content.get("format_version") == supported_version and key not in content
        ):
            raise ValueError(f"it has no {key}")
    except ValueError as error:
        raise DamagedFileError(f"{path}: is damaged ({error}). Delete it, and run its stage again.") from None
    check_version(path, content, supported_version)
    return content


def fingerprint(content: Any) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def check_version(path: Path, header: Mapping[str, Any], supported: int) -> None:
    if header.get("format_version") != supported:
        raise QuadpkError(
            f"{path}: has format version {header.get('format_version')}, and this quadpk reads {supported}. "
            "Upgrade quadpk."
        )
