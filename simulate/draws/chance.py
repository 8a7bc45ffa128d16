"""All that is random about a row.

Row i reads a fixed block of a PCG64 stream that is keyed by the seed and the lens's name. Any row
can be rebuilt alone, no two share a number, and fixing one quantity leaves the others as they were.
"""

import hashlib
from collections.abc import Iterator

import numpy as np

from quadpk.simulate.kernel.interface import DRAW
from quadpk.simulate.kernel.simd.randomness import STATE_WORDS

Supply = Iterator[np.ndarray]  # each item has one fresh uniform for every row

_SEED_DRAWS = STATE_WORDS // 2
_DRAWS_PER_ROW = 128
UNIFORMS_PER_ROW = _DRAWS_PER_ROW - _SEED_DRAWS
CHANCE = np.dtype(
    [
        ("row", "i8"),
        ("uniforms", "f8", UNIFORMS_PER_ROW),
        ("seed", "i4", STATE_WORDS),
        ("shifts", DRAW["shifts"]),
    ]
)


def stream_key(seed: int, lens_name: str) -> list[int]:
    return [seed, *hashlib.sha256(lens_name.encode()).digest()[:8]]


def chance_of(key: list[int], rows: range) -> np.ndarray:
    """A `CHANCE` record for each row."""
    stream = np.random.PCG64DXSM(key).advance(rows.start * _DRAWS_PER_ROW)
    raw, chance = stream.random_raw((len(rows), _DRAWS_PER_ROW)), np.zeros(len(rows), CHANCE)
    chance["row"], chance["seed"] = np.arange(rows.start, rows.stop), raw[:, :_SEED_DRAWS].view(np.int32)
    chance["uniforms"] = (raw[:, _SEED_DRAWS:] >> 12) * 2.0**-52 + 2.0**-53
    return chance
