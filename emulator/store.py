"""An emulator on disk: `<name>.npz` holds plain arrays, and `<name>.json` says what they are."""

import hashlib
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from quadpk import __version__
from quadpk.banks.bank import with_parameters
from quadpk.emulator.kinds.parts import ErrorNodes, Fit, Kde, Network, Process
from quadpk.files.formats import Content, Format
from quadpk.files.storage import DamagedFileError, atomic
from quadpk.lenses.lens import Lens
from quadpk.physics import Physics
from quadpk.settings import TrainSettings

from .likelihood import Emulator
from .validation import Validation


def _from_version_1(header: Content) -> Content:
    """All were made by the first simulator, with one shape of network, and named their bank by its rows alone."""
    has_network = header["kind"] == "neural" or (header["physics"]["imported"] or {}).get("tried") is None
    return header | {
        "simulator_version": 1,
        "network": {"members": 4, "hidden": [48, 48, 16], "components": 24} if has_network else None,
        "bank_fingerprint": with_parameters(header["bank_fingerprint"], header["parameters"]),
    }


_FORMAT = Format(
    (
        "kind",
        "seed",
        "priors",
        "arrays_sha256",
        "bank_fingerprint",
        "parameters",
        "physics",
        "validation",
        "lens",
    ),
    "Run `quadpk train` again.",
    migrations=[_from_version_1],
    checksum_since=2,
)


def _stored_names(kind: str, network: Mapping[str, Any] | None) -> Fit:
    """A `Fit` that has, in place of each array, its name in the `.npz`."""

    def named(part: Any, prefix: str) -> Any:
        return part(*(f"{prefix}_{name}" for name in part._fields))

    fit = Fit(kde=named(Kde, "kde")) if kind == "kde" else Fit(process=named(Process, "gp"))
    if network is None:
        return fit
    layers = range(len(network["hidden"]) + 1)
    weights, biases = (tuple(f"{name}_{layer}" for layer in layers) for name in ("weight", "bias"))
    return fit._replace(
        network=Network(weights, biases, *Network._fields[2:]), nodes=named(ErrorNodes, "node")
    )


def save_emulator(emulator: Emulator, folder: Path) -> None:
    description, buffer = emulator.description, io.BytesIO()
    names = jax.tree.leaves(_stored_names(emulator.kind, description["network"]))
    np.savez_compressed(
        buffer, allow_pickle=False, **dict(zip(names, jax.tree.leaves(emulator.fit), strict=True))
    )
    with atomic(folder / f"{emulator.lens.name}.npz") as hidden:
        hidden.write_bytes(buffer.getvalue())
    stamps = {"quadpk_version": __version__, "arrays_sha256": hashlib.sha256(buffer.getvalue()).hexdigest()}
    _FORMAT.write(folder / f"{emulator.lens.name}.json", stamps | description)


def load_emulator(path: Path) -> Emulator:
    """From its JSON file."""
    header, arrays_path = _FORMAT.read(path), path.with_suffix(".npz")
    content = arrays_path.read_bytes() if arrays_path.exists() else b""
    if hashlib.sha256(content).hexdigest() != header["arrays_sha256"]:
        raise DamagedFileError(f"{arrays_path}: is missing or damaged. {_FORMAT.remedy}")
    training = {"emulator": header["kind"], "seed": header["seed"], "priors": header["priors"]}
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            fit = jax.tree.map(arrays.__getitem__, _stored_names(header["kind"], header["network"]))
        parameters = {name: (float(low), float(high)) for name, (low, high) in header["parameters"].items()}
    except (KeyError, TypeError, ValueError, AttributeError) as error:  # version 1 had no checksum
        raise DamagedFileError(f"{path}: is damaged ({error}). {_FORMAT.remedy}") from None
    return Emulator(
        lens=Lens.checked(header["lens"], path),
        physics=Physics.checked(header["physics"], path),
        parameters=parameters,
        fit=fit,
        validation=header["validation"] and Validation.checked(header["validation"], path),
        training=TrainSettings.checked(training, path),
        bank_fingerprint=header["bank_fingerprint"],
        simulator_version=header["simulator_version"],
    )
