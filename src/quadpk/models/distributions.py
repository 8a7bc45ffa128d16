"""Priors as quantile functions: every one is drawn by transforming one uniform number, in NumPy or JAX."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PositiveFloat, model_serializer, model_validator

from quadpk.arrays import Array, namespace
from quadpk.files.records import Range, Record

_UNBOUNDED = (-np.inf, np.inf)


def _special(*arrays: Array) -> Any:
    if namespace(*arrays) is np:
        from scipy import special
    else:
        from jax.scipy import special
    return special


def uniform(u: Array, bounds: tuple[float, float]) -> Array:
    return bounds[0] + u * (bounds[1] - bounds[0])


def normal(u: Array, mean: Array, sd: Array) -> Array:
    return mean + sd * _special(u).ndtri(u)


def truncated_normal(u: Array, mean: Array, sd: Array, low: Array, high: Array) -> Array:
    xp, ndtr = namespace(u, mean), _special(u, mean).ndtr
    below, within = ndtr((low - mean) / sd), ndtr((high - mean) / sd)
    probability = below + u * (within - below)
    probability = xp.clip(probability, 1e-30, 1 - xp.finfo(probability.dtype).epsneg)
    return xp.clip(normal(probability, mean, sd), low, high)


def piecewise_linear(u: np.ndarray, points: ArrayLike, density: ArrayLike) -> np.ndarray:
    points, density = np.asarray(points), np.asarray(density)
    fine = np.interp(np.linspace(0, len(points) - 1, 16 * len(points) - 15), np.arange(len(points)), points)
    cumulative = np.cumsum(np.interp((fine[1:] + fine[:-1]) / 2, points, density) * np.diff(fine))
    return np.interp(u * cumulative[-1], np.append(0, cumulative), fine)


class Prior(Record):
    """Written as `[low, high]`, a fixed number, `{ mean, sd }` or `{ median, dex }`. The last two take a `range`."""

    range: Range | None = None
    fixed: float | None = None
    mean: float | None = None
    sd: PositiveFloat | None = None
    median: PositiveFloat | None = None
    dex: PositiveFloat | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, given: Any) -> Any:
        if isinstance(given, list | tuple):
            return {"range": given}
        return {"fixed": given} if isinstance(given, int | float | str) else given

    @model_serializer
    def _to_short_form(self) -> Any:
        given = {name: value for name, value in self if value is not None}
        return next(iter(given.values())) if len(given) == 1 else given

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        given = {name for name, value in self if value is not None}
        if given not in ({"range"}, {"fixed"}) and given - {"range"} not in (
            {"mean", "sd"},
            {"median", "dex"},
        ):
            raise ValueError("give [low, high], a fixed number, { mean, sd } or { median, dex }")
        if self.range and self.range[0] == self.range[1]:
            raise ValueError("the range has no width. To fix the value, give one number")
        low, high = self.bounds
        if (self.sd or self.dex) and (high <= 0 < (self.dex or 0) or self._log_shape(self._peak) < -12.5):
            raise ValueError(f"nearly all of this prior lies outside {low:g} to {high:g}")
        return self

    @classmethod
    def spanning(cls, bounds: tuple[float, float]) -> Self:
        return cls(fixed=bounds[0]) if bounds[0] == bounds[1] else cls(range=bounds)

    @property
    def bounds(self) -> tuple[float, float]:
        return (self.range or _UNBOUNDED) if self.fixed is None else (self.fixed, self.fixed)

    @property
    def is_flat(self) -> bool:
        return self.sd is None and self.dex is None

    @property
    def _peak(self) -> float:
        return float(np.clip(self.median or self.mean or 0.0, *self.bounds))

    def quantile(self, u: Array) -> Array:
        low, high = self.bounds
        if self.median and self.dex:
            ends = np.log10(np.maximum([low, high], 1e-30))
            value = 10 ** truncated_normal(u, np.log10(self.median), self.dex, *ends)
            return namespace(u).clip(value, low, high)
        return truncated_normal(u, self.mean, self.sd, low, high) if self.sd else uniform(u, (low, high))

    def _log_shape(self, values: Array) -> Array:
        if self.median and self.dex:
            return -0.5 * (np.log10(np.maximum(values, 1e-30) / self.median) / self.dex) ** 2
        return -0.5 * ((values - self.mean) / self.sd) ** 2 if self.sd else 0 * values

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """Up to a constant."""
        low, high = self.bounds
        per_logarithm = np.log(np.maximum(values, 1e-30)) if self.dex else 0
        return np.where((values >= low) & (values <= high), self._log_shape(values) - per_logarithm, -np.inf)

    def relative_density(self, values: np.ndarray) -> np.ndarray:
        """At most 1. A log-normal's is per logarithm."""
        low, high = self.bounds
        return np.where((values >= low) & (values <= high), np.exp(self._log_shape(values)), 0)
