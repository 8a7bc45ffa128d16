"""Emulators on disk: for each lens, `<name>.npz` holds plain arrays and `<name>.json` says what they are."""

import hashlib
import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from .. import __version__
from ..errors import QuadpkError, choose
from ..lens import Lens
from ..settings import Physics
from ..storage import atomic, read_json, write_json
from .likelihood import Emulator
from .validation_record import Validation

FORMAT_VERSION = 1


def emulators_folder(run_folder: str | Path) -> Path:
    return Path(run_folder) / "emulators"


def save_emulator(emulator: Emulator, folder: Path) -> None:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **emulator.arrays)
    with atomic(folder / f"{emulator.lens.name}.npz") as hidden:
        hidden.write_bytes(buffer.getvalue())
    header = {
        "format_version": FORMAT_VERSION,
        "quadpk_version": __version__,
        "kind": emulator.kind,
        "seed": emulator.seed,
        "arrays_sha256": hashlib.sha256(buffer.getvalue()).hexdigest(),
        "bank_fingerprint": emulator.bank_fingerprint,
        "parameters": dict(emulator.parameters),
        "physics": emulator.physics.model_dump(mode="json"),
        "validation": emulator.validation and emulator.validation.model_dump(mode="json"),
        "lens": emulator.lens.fields(),
    }
    write_json(folder / f"{emulator.lens.name}.json", header)


class DamagedEmulatorError(QuadpkError):
    """Training again puts it right."""


def load_emulator(path: Path) -> Emulator:
    """From its JSON file."""
    header, arrays_path = read_json(path, FORMAT_VERSION), path.with_suffix(".npz")
    content = arrays_path.read_bytes() if arrays_path.exists() else b""
    if hashlib.sha256(content).hexdigest() != header["arrays_sha256"]:
        raise DamagedEmulatorError(f"{arrays_path}: is missing or damaged. Run `quadpk train` again.")
    return Emulator(
        kind=header["kind"],
        lens=Lens.checked(header["lens"], path),
        physics=Physics.checked(header["physics"], path),
        parameters={name: (low, high) for name, (low, high) in header["parameters"].items()},
        arrays=dict(np.load(io.BytesIO(content), allow_pickle=False)),
        validation=header["validation"] and Validation.checked(header["validation"], path),
        bank_fingerprint=header["bank_fingerprint"],
        seed=header["seed"],
    )


def load_emulators(run_folder: str | Path, lenses: Iterable[str] = ()) -> list[Emulator]:
    """Those of the named lenses, or all that `run_folder` has."""
    paths = {path.stem: path for path in sorted(emulators_folder(run_folder).glob("[!.]*.json"))}
    if not paths:
        raise QuadpkError(f"{run_folder}: holds no emulators. Run `quadpk train {run_folder}` first.")
    return [load_emulator(paths[name]) for name in choose(lenses, paths, f"{run_folder}: has no emulator")]
