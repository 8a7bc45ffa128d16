"""Picking among the lenses that a run folder, or a list of emulators, holds."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from quadpk.errors import QuadpkError, choose, listed
from quadpk.physics import Physics

from .catalogue import LensSource, is_shipped_name, kept_indices, load_lenses, looks_like_a_file
from .lens import Lens


class OfLens(Protocol):
    @property
    def lens(self) -> Lens: ...

    @property
    def physics(self) -> Physics: ...


Item = TypeVar("Item", bound=OfLens)


def is_bare_name(source: LensSource) -> bool:
    """Anything else also says what the lens is: a file, a `Lens`, or a shipped one as in `jwst/HE0435`."""
    if not isinstance(source, str) or "/" in source:
        return False
    return is_shipped_name(source) or not looks_like_a_file(source)


class Selection:
    """No lenses means all. `without` has names or tags."""

    def __init__(self, lenses: Iterable[LensSource] | LensSource = (), without: Iterable[str] = ()) -> None:
        sources = [lenses] if isinstance(lenses, str | Path | Lens) else list(lenses)
        described = [source for source in sources if not is_bare_name(source)]
        self._lenses = {lens.name.lower(): lens for lens in (load_lenses(described) if described else ())}
        self._wanted = [
            *(str(x) for x in sources if is_bare_name(x)),
            *(x.name for x in self._lenses.values()),
        ]
        self._without, self._matched = listed(without), set[str]()

    def lens(self, name: str) -> Lens | None:
        return self._lenses.get(name.lower())

    def names(self, available: Iterable[str], lacks: str) -> list[str]:
        """Less those that are left out by name, or by the tag of a lens that was given, which need not exist."""
        available, unwanted = list(available), {word.lower() for word in self._without}

        def words(name: str) -> set[str]:
            return {word.lower() for word in (name, *getattr(self.lens(name), "tags", ()))}

        candidates = self._wanted or available
        self._matched = {word for name in candidates for word in words(name) & unwanted}
        if not (kept := [name for name in candidates if not words(name) & unwanted]):
            raise QuadpkError("without: no lens is left.")
        return choose(kept, available, lacks)

    def kept(self, items: Sequence[Item]) -> list[Item]:
        """Of what was found for `names`. Each must be of the lens that was given, if one was."""
        for item in items:
            given, name = self.lens(item.lens.name), item.lens.name
            simulated = (given or item.lens).under(item.physics.galaxy)
            for field, stored, wanted in item.lens.simulated_differences(simulated):
                raise QuadpkError(
                    f"{name}: was simulated with {field} = {stored}, and the lens given has {wanted}. "
                    "Simulate it again, in another folder."
                )
            if given and given.photometry != item.lens.photometry:
                raise QuadpkError(
                    f"{name}: photometry: has changed since training. Run `quadpk train` with the same lens."
                )
        tags = [word for word in self._without if word.lower() not in self._matched]
        return [items[i] for i in kept_indices([item.lens for item in items], tags)]
