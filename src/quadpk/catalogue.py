"""The lenses that ship with quadpk, and finding a lens by name or path."""

from collections.abc import Iterable
from pathlib import Path

from .errors import QuadpkError, suggestion
from .lens import Lens
from .records import read_toml

_SHIPPED = Path(__file__).parent / "data" / "lenses" / "gilman2022"


def shipped_lenses() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def lens_file(name_or_path: str | Path) -> Path:
    for name in shipped_lenses():
        if name.lower() == str(name_or_path).lower():
            return _SHIPPED / f"{name}.toml"
    path = Path(name_or_path)
    if path.suffix.lower() != ".toml" and not path.is_file():
        hint = suggestion(str(name_or_path), shipped_lenses())
        raise QuadpkError(f"{name_or_path} is neither a shipped lens nor a file. {hint}")
    return path


def load_lens(lens: str | Path | Lens) -> Lens:
    """A shipped lens by its name, in any letter case, or a lens file."""
    if isinstance(lens, Lens):
        return lens
    path = lens_file(lens)
    return Lens.checked(read_toml(path), path)


def load_lenses(lenses: Iterable[str | Path | Lens]) -> list[Lens]:
    """All the shipped lenses if none is named."""
    loaded = [load_lens(lens) for lens in list(lenses) or shipped_lenses()]
    names = [lens.name.lower() for lens in loaded]
    for lens in loaded:
        if names.count(lens.name.lower()) > 1:
            raise QuadpkError(f"The lens {lens.name} is given twice, and would count twice.")
    return loaded
