"""Which emulators an analysis uses."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from quadpk.emulator.joint import check_combinable
from quadpk.emulator.likelihood import Emulator
from quadpk.emulator.run_folder import load_emulators
from quadpk.emulator.shipped import shipped_emulators
from quadpk.errors import QuadpkError
from quadpk.lenses.catalogue import LensSource
from quadpk.lenses.selection import Selection

# A run folder, emulators themselves, or None for those that ship for the paper's eleven lenses.
Source = str | Path | Sequence[Emulator] | None


def emulators_from(source: Source, lenses: Iterable[LensSource] = ()) -> list[Emulator]:
    if source is None:
        emulators = shipped_emulators(lenses)
    elif isinstance(source, str | Path):
        emulators = load_emulators(source, lenses)
    else:
        if not source:
            raise QuadpkError("There are no emulators.")
        picked = Selection(lenses)
        names = picked.names([emulator.lens.name for emulator in source], "There is no emulator")
        emulators = picked.kept([emulator for emulator in source if emulator.lens.name in names])
    check_combinable(emulators)
    return emulators
