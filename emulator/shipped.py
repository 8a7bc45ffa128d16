"""The emulators that ship with quadpk. The run files in `runs/` rebuild them."""

from collections.abc import Iterable
from pathlib import Path

from quadpk.errors import QuadpkError
from quadpk.lenses.catalogue import DATA, lens_file, load_lenses
from quadpk.settings import Preset, Sample

from .likelihood import Emulator
from .store import load_emulator


def shipped_folder(sample: str, preset: Preset = "default") -> Path:
    return DATA / "emulators" / (sample if preset == "default" else f"{sample}-{preset}")


def shipped_emulators(
    lenses: Iterable[str] = (),
    sample: Sample = "gilman2022",
    preset: Preset = "default",
    without: Iterable[str] = (),
) -> list[Emulator]:
    """Those of the named lenses, or of the whole sample."""
    names = list(lenses)
    files = {lens.name: lens_file(name, sample) for name in names for lens in load_lenses(name, sample)}
    emulators = []
    for lens in sorted(load_lenses(names, sample, without), key=lambda lens: lens.name):
        file = files.get(lens.name) or lens_file(lens.name, sample)
        path = shipped_folder(file.parent.name, preset) / f"{lens.name}.json"
        if not (file.is_relative_to(DATA) and path.exists()):
            raise QuadpkError(
                f"No emulator ships for {lens.name} with preset {preset}. Make one with `quadpk run`."
            )
        emulators.append(load_emulator(path))
    return emulators
