"""Where in its box a bank's halo parameters are drawn. Each row stores its density, so any estimator can undo that."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from quadpk.arrays import Bounds
from quadpk.errors import QuadpkError

from .distributions import truncated_normal


@dataclass(frozen=True)
class Focus:
    """`share` of the rows come from Gaussians, and the rest from the whole box.

    `centres` and `widths` have, for each parameter, one number or one for each Gaussian.
    """

    centres: Mapping[str, ArrayLike]
    widths: Mapping[str, ArrayLike]
    share: float = 0.75

    def check(self, origin: str) -> None:
        sizes = {np.size(x) for x in (*self.centres.values(), *self.widths.values())} - {1}
        if self.centres.keys() != self.widths.keys() or len(sizes) > 1:
            raise QuadpkError(
                f"{origin}: centres and widths must name the same parameters, with equal lengths."
            )
        if not (0 <= self.share < 1 and all((np.asarray(x) > 0).all() for x in self.widths.values())):
            raise QuadpkError(f"{origin}: widths must be positive, and share from 0 to under 1.")


UNIFORM = Focus({}, {}, 0.0)
_FLAT = 100.0  # a Gaussian this many ranges wide


@dataclass(frozen=True)
class Proposal:
    """A uniform box mixed with axis-aligned Gaussians, each cut to the box. Arrays are (kernel, parameter)."""

    low: np.ndarray
    high: np.ndarray
    centres: np.ndarray
    widths: np.ndarray
    focused_share: float

    def draw(self, choice: np.ndarray, u: np.ndarray) -> np.ndarray:
        """From uniforms: one a row to choose a kernel, and one for each parameter."""
        values, focused = self.low + u * (self.high - self.low), choice < self.focused_share
        kernel = (choice[focused] / self.focused_share * len(self.centres)).astype(int)
        values[focused] = truncated_normal(
            u[focused], self.centres[kernel], self.widths[kernel], self.low, self.high
        )
        return values

    def log_density(self, values: np.ndarray) -> np.ndarray:
        inside = ndtr((self.high - self.centres) / self.widths) - ndtr(
            (self.low - self.centres) / self.widths
        )
        heights = (
            self.focused_share
            / len(self.centres)
            / np.prod(np.sqrt(2 * np.pi) * self.widths * inside, axis=1)
        )
        squared = np.zeros((len(values), len(self.centres)))
        for column, centres, widths in zip(values.T, self.centres.T, self.widths.T):
            squared += ((column[:, None] - centres) / widths) ** 2
        uniform = (1 - self.focused_share) / np.prod(self.high - self.low)
        return np.log(uniform + (np.exp(-0.5 * squared) * heights).sum(axis=1))


def make_proposal(parameters: Bounds, focus: Focus) -> Proposal:
    """Over `parameters`, which are those of a halo model that are not held fixed."""
    low, high = np.reshape(list(parameters.values()), (-1, 2)).T
    if not (focus.share and parameters):
        return Proposal(low, high, low[None], np.ones((1, len(low))), 0.0)
    centres = [focus.centres.get(name, (a + b) / 2) for name, (a, b) in parameters.items()]
    widths = [focus.widths.get(name, _FLAT * (b - a)) for name, (a, b) in parameters.items()]
    columns = np.column_stack(np.broadcast_arrays(*centres, *widths))
    return Proposal(low, high, columns[:, : len(low)], columns[:, len(low) :], focus.share)
