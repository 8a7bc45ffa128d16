"""Evaluating a compiled function at many points."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from quadpk.arrays import Array
from quadpk.settings import available_cores

_CHUNK_POINTS = 256


def in_chunks(function: Callable[[np.ndarray], Array], points: np.ndarray) -> np.ndarray:
    """On every core, in chunks of one size so that it compiles once."""
    padded = np.pad(points, ((0, -len(points) % _CHUNK_POINTS), (0, 0)), mode="edge").astype(np.float32)
    first, *others = padded.reshape(-1, _CHUNK_POINTS, points.shape[1])
    with ThreadPoolExecutor(available_cores()) as pool:
        parts = [np.asarray(function(first)), *pool.map(lambda chunk: np.asarray(function(chunk)), others)]
    return np.concatenate(parts)[: len(points)]
