"""Stored JSON: its format version, the migrations from earlier ones, and its checksum."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quadpk.errors import QuadpkError

from .storage import DamagedFileError, fingerprint, write_json

Content = dict[str, Any]


@dataclass(frozen=True)
class Format:
    keys: Sequence[str]  # that every such file has, in every version
    remedy: str  # for one that is damaged
    migrations: Sequence[Callable[[Content], Content]] = ()  # from version 1 to 2, from 2 to 3, …
    checksum_since: int | None = None  # the first version to carry one

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def write(self, path: Path, content: Mapping[str, Any]) -> None:
        content = json.loads(json.dumps({"format_version": self.version, **content}))
        write_json(path, content | ({"checksum": fingerprint(content)} if self.checksum_since else {}))

    def read(self, path: Path) -> Content:
        try:
            return self.current(path, json.loads(path.read_bytes()))
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise DamagedFileError(f"{path}: is damaged ({error}). {self.remedy}") from None

    def current(self, path: Path, content: Any) -> Content:
        """In today's version. Raises ValueError if it is damaged."""
        version = content.get("format_version") if isinstance(content, dict) else None
        if not (isinstance(version, int) and version >= 1):
            raise ValueError("it has no format_version")
        if version > self.version:
            raise QuadpkError(
                f"{path}: has format version {version}, and this quadpk reads up to {self.version}. Upgrade quadpk."
            )
        for key in (key for key in self.keys if key not in content):
            raise ValueError(f"it has no {key}")
        if version >= (self.checksum_since or version + 1) and content.pop("checksum", "") != fingerprint(
            content
        ):
            raise ValueError("it does not match its checksum")
        for migrate in self.migrations[version - 1 :]:
            content = migrate(content)
        return content
