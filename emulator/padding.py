"""Giving several lenses' arrays one shape, so that they are evaluated together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .likelihood import Emulator

_NO_MASS = -1e30
# The arrays whose length differs between lenses, and what an empty bin or error node holds.
_FILLERS = {
    "kde_bins": 0,
    "kde_log_masses": _NO_MASS,
    "node_centre": 0,
    "node_whitening": 0,
    "node_log_height": _NO_MASS,
}


def of_one_shape(emulators: Sequence[Emulator]) -> list[Emulator]:
    lengths = {name: max(len(emulator.arrays.get(name, ())) for emulator in emulators) for name in _FILLERS}

    def padded(name: str, x: np.ndarray) -> np.ndarray:
        if name not in _FILLERS:
            return x
        spare = [(0, lengths[name] - len(x)), *[(0, 0)] * (x.ndim - 1)]
        return np.pad(x, spare, constant_values=_FILLERS[name])

    return [replace(e, arrays={name: padded(name, x) for name, x in e.arrays.items()}) for e in emulators]
