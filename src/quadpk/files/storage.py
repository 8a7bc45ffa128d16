"""Writing files so that a reader sees all of one or none of it."""

import hashlib
import json
import os
import platform
import re
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import psutil

from quadpk.errors import QuadpkError

# A writer's machine, process and a random part. Format 1's were random throughout.
_HIDDEN_NAME = re.compile(r"\.([0-9a-f]{8})([0-9a-f]{8})[0-9a-f]{16}\..+")
_THIS_MACHINE = hashlib.sha256(platform.node().encode()).hexdigest()[:8]
_LONGEST_WRITE_S = 3600


class DamagedFileError(QuadpkError):
    """Running the file's stage again puts it right."""


def remove_abandoned(folder: Path) -> None:
    """The hidden files of writers that were killed. Another machine's may still be at work until it is old."""
    for path in folder.glob(".*"):
        if match := _HIDDEN_NAME.fullmatch(path.name):
            with suppress(OSError):  # it has just been renamed, or is another user's
                is_dead = match[1] == _THIS_MACHINE and not psutil.pid_exists(int(match[2], 16))
                if is_dead or time.time() - path.stat().st_mtime > _LONGEST_WRITE_S:
                    path.unlink()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden name to write to. It is synced and renamed to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned(path.parent)
    hidden = path.with_name(f".{_THIS_MACHINE}{os.getpid():08x}{secrets.token_hex(8)}.{path.name}")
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


def fingerprint(content: Any) -> str:
    """Of anything that JSON can hold. The order of a mapping's keys is no part of it."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
