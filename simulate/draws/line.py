"""The line in (e1, e2) on which a lens's smooth solutions lie, and the proposal that its rows are drawn from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr, ndtri

from quadpk.simulate.kernel.interface import E1, E2

EDGES = np.linspace(-0.56, 0.56, 449)  # in t, the ellipticity's component along the line
_EDGE = 2.0**-53


def from_cells(shares: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Draws from 0 to 1 of which equal cells get `shares`, and ln of their density."""
    below = np.append(0, np.cumsum(shares))
    cells = np.flatnonzero(shares)
    cell = cells[np.searchsorted(below[cells], u, "right") - 1]
    drawn = (cell + (u - below[cell]) / shares[cell]) / len(shares)
    return drawn.clip(_EDGE, 1 - _EDGE), np.log(shares[cell] * len(shares))


@dataclass(frozen=True)
class Line:
    along: complex  # a unit vector, as e1 + i·e2
    start: np.ndarray  # (2, parameter): the macromodel at t = 0, and its change with t
    shares: np.ndarray  # of the rows, between each pair of `EDGES`
    # The images also tell of some drawn quantities, such as a satellite's mass. These are the shares of their uniforms.
    tilts: Mapping[int, np.ndarray] = field(default_factory=dict)
    # And they tie some to each other. This matrix mixes those uniforms' normal deviates.
    tied: tuple[int, ...] = ()
    mixing: np.ndarray = field(default_factory=lambda: np.eye(0))
    least_log_jacobian: float = -np.inf
    log_level: float = 0.0  # about the mean of the weights, which is divided out

    def tilt(self, uniforms: np.ndarray) -> np.ndarray:
        """Turn (uniform, row) in place into the proposal's. Returns ln of its density over the prior's."""
        before = ndtri(uniforms[list(self.tied)])
        after = (self.mixing[..., None] * before).sum(
            axis=1
        )  # a product's rounding would depend on the batch
        uniforms[list(self.tied)] = ndtr(after).clip(_EDGE, 1 - _EDGE)
        log_density = 0.5 * (after**2 - before**2).sum(axis=0) - np.linalg.slogdet(self.mixing)[1]
        for index, shares in self.tilts.items():
            uniforms[index], own = from_cells(shares, uniforms[index])
            log_density += own
        return log_density

    def starts(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Macromodels on the line, and ln of their density along it."""
        place, log_density = from_cells(self.shares, u)
        t = EDGES[0] + place * (EDGES[-1] - EDGES[0])
        models = self.start[0] + t[:, None] * self.start[1]
        missing = (t - models[:, E1] * self.along.real - models[:, E2] * self.along.imag) * self.along
        models[:, E1] += missing.real
        models[:, E2] += missing.imag
        return models, log_density
