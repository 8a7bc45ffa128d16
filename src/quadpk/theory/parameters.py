"""What a family of spectra and a halo model both ask of their named parameters."""

import re
from collections.abc import Iterable
from numbers import Real

import numpy as np

from quadpk.arrays import Bounds
from quadpk.errors import QuadpkError, suggestion

MAX_PARAMETERS = 23


def check_ranges(owner: str, ranges: Bounds) -> None:
    if len(ranges) > MAX_PARAMETERS:
        raise QuadpkError(f"{owner}: may have {MAX_PARAMETERS} parameters, not {len(ranges)}.")
    for name, bounds in ranges.items():
        if not re.fullmatch(r"[^\s/*,]+", str(name)):
            raise QuadpkError(
                f"{owner}: {name!r} will name a column, so it may hold no space and none of / * ,"
            )
        is_pair = np.shape(bounds) == (2,) and all(isinstance(end, Real) for end in bounds)
        if not (is_pair and -1e300 < bounds[0] < bounds[1] < 1e300):
            raise QuadpkError(f"{owner}: {name}: its range must be two finite numbers, the lower first.")


def check_known(owner: str, ranges: Bounds, **named_in: Iterable[str]) -> None:
    for field, names in named_in.items():
        for name in names:
            if name not in ranges:
                raise QuadpkError(
                    f"{owner}: {field}: there is no parameter {name}. {suggestion(name, ranges)}"
                )


def refuse_taken(owner: str, names: Iterable[str], taken: Iterable[str], by: str) -> None:
    for name in sorted(set(names) & set(taken)):
        raise QuadpkError(f"{owner}: the name {name} is taken by {by}. Call the parameter {name}_1, say.")


def spread_over(ranges: Bounds, count: int) -> dict[str, np.ndarray]:
    """Points that fill the ranges evenly and never change: a Kronecker sequence."""
    return {
        name: low + (high - low) * (np.arange(1, count + 1) * np.sqrt(i + 1.5) % 1)
        for i, (name, (low, high)) in enumerate(ranges.items())
    }
