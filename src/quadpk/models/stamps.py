"""How stored files name a model. A user's code is not stored, so its name gains a hash of its values."""

import hashlib

import numpy as np

from quadpk.arrays import Array, Bounds
from quadpk.files.storage import fingerprint
from quadpk.theory.families import Family
from quadpk.theory.parameters import spread_over

from .halo_model import HaloModel

Choice = str | Family | HaloModel

_PROBES = 128
_PROBED_K_PER_MPC = np.geomspace(1e-3, 1e6, 1000)  # all that any k_max reads, at half of its step


def stamp(model: Choice) -> str:
    """It covers all that decides a bank's rows, and no prior or label."""
    if isinstance(model, str):
        return model
    import jax  # in float32, a model in JAX would round differently on another processor

    with np.errstate(all="ignore"):
        if isinstance(model, Family):
            first = _format_1_hash(model)
            with jax.enable_x64():
                spectra = model.at(spread_over(model.parameters, _PROBES), _PROBED_K_PER_MPC)
                return f"{model.name}#{first}{_digest(model.parameters, spectra)}"
        ranges, focuses = {**model.parameters, **model.nuisances}, map(model.focus, model.proposals)
        proposals = [x for f in focuses for x in (f.share, *f.centres.values(), *f.widths.values())]
        with jax.enable_x64():
            tables = model.tables(spread_over(ranges, _PROBES))
        return f"{model.name}#{_digest(ranges, len(model.parameters), *tables, *proposals)}"


def is_same_model(one: str, other: str) -> bool:
    """Format 1 stored only the first half of a family's hash."""
    short, long = sorted((one, other), key=len)
    return long.startswith(short) if "#" in short else short == long


def is_users(model_stamp: str) -> bool:
    return "#" in model_stamp


def _format_1_hash(family: Family) -> str:
    spectra = family.at(spread_over(family.parameters, 4), np.geomspace(0.5, 5000, 200))
    return fingerprint([dict(family.parameters), (np.asarray(spectra, float).round(3) + 0.0).tolist()])[:8]


def _digest(ranges: Bounds, *arrays: Array) -> str:
    rounded = b"".join((np.nan_to_num(np.asarray(x, float).round(4)) + 0.0).tobytes() for x in arrays)
    ends = [[name, *map(float, bounds)] for name, bounds in ranges.items()]
    return fingerprint([ends, hashlib.sha256(rounded).hexdigest()])[:8]
