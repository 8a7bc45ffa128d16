"""The emulators that ship with quadpk. The run files in `runs/` rebuild them."""

from collections.abc import Iterable
from pathlib import Path
from typing import get_args

from quadpk.errors import QuadpkError
from quadpk.lenses.catalogue import DATA, LensSource, load_lens, load_lenses
from quadpk.lenses.lens import Lens
from quadpk.settings import Preset, Sample

from .likelihood import Emulator
from .store import load_emulator


def shipped_folder(sample: str, preset: Preset = "default") -> Path:
    return DATA / "emulators" / (sample if preset == "default" else f"{sample}-{preset}")


def shipped_emulators(
    lenses: Iterable[LensSource] = (),
    sample: Sample = "gilman2022",
    preset: Preset = "default",
    without: Iterable[str] = (),
) -> list[Emulator]:
    """Those of the named lenses, or of the whole sample."""
    return [
        _of(lens, preset) for lens in sorted(load_lenses(lenses, sample, without), key=lambda lens: lens.name)
    ]


def _of(lens: Lens, preset: Preset) -> Emulator:
    for sample in get_args(Sample):
        if (path := shipped_folder(sample, preset) / f"{lens.name}.json").exists() and lens == load_lens(
            lens.name, sample
        ):
            return load_emulator(path)
    raise QuadpkError(f"No emulator ships for {lens.name} with preset {preset}. Make one with `quadpk run`.")
