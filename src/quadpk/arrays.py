"""The names of the arrays that every stage passes around."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy or a JAX array
Bounds = Mapping[str, tuple[float, float]]  # each parameter's range
Columns = Mapping[str, np.ndarray]


def namespace(*arrays: Array) -> Any:
    """JAX's if any of these is a JAX array, else NumPy."""
    spaces = (array.__array_namespace__() for array in arrays if hasattr(array, "__array_namespace__"))
    return next((space for space in spaces if space is not np), np)
