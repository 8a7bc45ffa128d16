"""Emulators on disk: for each lens, `<name>.npz` holds plain arrays and `<name>.json` says what they are."""

import hashlib
import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from quadpk import __version__
from quadpk.banks.bank import Bank, banks_folder
from quadpk.errors import QuadpkError, choose
from quadpk.files.storage import DamagedFileError, atomic, read_json, write_json
from quadpk.lenses.catalogue import kept_indices
from quadpk.lenses.lens import Lens
from quadpk.settings import Physics, TrainSettings

from .likelihood import Emulator
from .validation import Validation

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
        "seed": emulator.training.seed,
        "priors": emulator.training.priors.model_dump(mode="json", exclude_none=True),
        "arrays_sha256": hashlib.sha256(buffer.getvalue()).hexdigest(),
        "bank_fingerprint": emulator.bank_fingerprint,
        "parameters": dict(emulator.parameters),
        "physics": emulator.physics.model_dump(mode="json"),
        "validation": emulator.validation and emulator.validation.model_dump(mode="json"),
        "lens": emulator.lens.fields(),
    }
    write_json(folder / f"{emulator.lens.name}.json", header)


def load_emulator(path: Path) -> Emulator:
    """From its JSON file."""
    header, arrays_path = read_json(path, FORMAT_VERSION, "arrays_sha256"), path.with_suffix(".npz")
    content = arrays_path.read_bytes() if arrays_path.exists() else b""
    if hashlib.sha256(content).hexdigest() != header["arrays_sha256"]:
        raise DamagedFileError(f"{arrays_path}: is missing or damaged. Run `quadpk train` again.")
    return Emulator(
        kind=header["kind"],
        lens=Lens.checked(header["lens"], path),
        physics=Physics.checked(header["physics"], path),
        parameters={name: (low, high) for name, (low, high) in header["parameters"].items()},
        arrays=dict(np.load(io.BytesIO(content), allow_pickle=False)),
        validation=header["validation"] and Validation.checked(header["validation"], path),
        bank_fingerprint=header["bank_fingerprint"],
        training=TrainSettings.checked(
            {"emulator": header["kind"], "seed": header["seed"], "priors": header.get("priors", {})}, path
        ),
    )


def load_emulators(
    run_folder: str | Path, lenses: Iterable[str] = (), without: Iterable[str] = ()
) -> list[Emulator]:
    """Those of the named lenses, or all that `run_folder` has. One that is older than its bank is refused."""
    paths = {path.stem: path for path in sorted(emulators_folder(run_folder).glob("[!.]*.json"))}
    if not paths:
        raise QuadpkError(f"{run_folder}: holds no emulators. Run `quadpk train {run_folder}` first.")
    emulators = [
        load_emulator(paths[name]) for name in choose(lenses, paths, f"{run_folder}: has no emulator")
    ]
    emulators = [emulators[i] for i in kept_indices([emulator.lens for emulator in emulators], without)]
    for emulator in emulators:
        if any((folder := banks_folder(run_folder) / emulator.lens.name).glob("rows-*.parquet")):
            bank = Bank.open(folder)
            if (bank.fingerprint, bank.lens.photometry) != (
                emulator.bank_fingerprint,
                emulator.lens.photometry,
            ):
                raise QuadpkError(
                    f"{emulator.lens.name}: its bank or photometry has changed since training. "
                    f"Run `quadpk train {run_folder}`."
                )
    return emulators
