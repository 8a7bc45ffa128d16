"""Giving several lenses' fits one shape, so that they are evaluated together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from .likelihood import Emulator

_NO_MASS = -1e30


def of_one_shape(emulators: Sequence[Emulator]) -> list[Emulator]:
    """Lenses differ in their numbers of error nodes and of KDE bins. Those that are added hold nothing."""
    nodes = _padded([e.fit.nodes for e in emulators], centre=0, whitening=0, log_height=_NO_MASS)
    kdes = _padded([e.fit.kde for e in emulators], bins=0, log_masses=_NO_MASS)
    return [replace(e, fit=e.fit._replace(nodes=n, kde=k)) for e, n, k in zip(emulators, nodes, kdes)]


def _padded(parts: Sequence[Any], **fillers: float) -> list[Any]:
    def filled(part: Any, name: str) -> np.ndarray:
        x, length = getattr(part, name), max(len(getattr(other, name)) for other in parts if other)
        return np.pad(x, [(0, length - len(x)), *[(0, 0)] * (x.ndim - 1)], constant_values=fillers[name])

    return [part and part._replace(**{name: filled(part, name) for name in fillers}) for part in parts]


def stacked(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *arrays: np.stack(arrays), *trees)
