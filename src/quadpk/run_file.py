"""A run file: `RunSettings` in TOML."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .errors import QuadpkError
from .files.records import read_toml
from .lenses.catalogue import is_shipped_name, looks_like_a_file
from .models.choices import is_python_reference
from .settings import RunSettings, overridden


def load_run(path: str | Path | None = None, overrides: Mapping[str, Any] | None = None) -> RunSettings:
    """Read a run file. Overrides that are None are ignored. The files that it names are relative to it."""
    fields = {} if path is None else _beside(Path(path).parent, read_toml(Path(path)))
    if "images" in fields:
        raise QuadpkError(f"{path}: is a lens, not a run file. Give it with --lens.")
    try:
        return RunSettings.checked(overridden(fields, overrides or {}), "options")
    except QuadpkError:
        RunSettings.checked(fields, path)  # if the fault is the file's own, name the file
        raise


def _beside(folder: Path, fields: dict[str, Any]) -> dict[str, Any]:
    def lens(entry: Any) -> Any:
        if not isinstance(entry, str) or is_shipped_name(entry):
            return entry
        return str(folder / entry) if looks_like_a_file(entry) or (folder / entry).is_file() else entry

    found = dict(fields)
    if isinstance(fields.get("lenses"), list):
        found["lenses"] = [lens(entry) for entry in fields["lenses"]]
    for stage, table in fields.items():
        if isinstance(table, dict):
            found[stage] = {key: str(folder / x) if is_python_reference(x) else x for key, x in table.items()}
    return found
