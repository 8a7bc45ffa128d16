"""Where in the box a bank's halo parameters are drawn.

The power spectra that the prior allows map to a thin sheet of the q_s box. The focused proposal
spends most rows on Gaussians strung along that sheet, and the rest on the whole box. Each row
stores its density, so any estimator can undo the choice.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr

from ..halo_model import Q_S_BOX, Bounds
from ..theory import spectrum
from ..theory.mapping import HaloMap
from .distributions import truncated_normal

FOCUSED_SHARE = 0.75
_KERNELS = 96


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


def make_proposal(parameters: Bounds, focused: bool) -> Proposal:
    """Over `parameters`, which are those of a halo model that are not held fixed."""
    low, high = np.reshape(list(parameters.values()), (-1, 2)).T
    if not (focused and parameters):
        return Proposal(low, high, low[None], np.ones((1, len(low))), 0.0)
    columns = [list(Q_S_BOX).index(name) for name in parameters]
    centres, widths = _sheet()
    return Proposal(low, high, centres[:, columns], widths[:, columns], FOCUSED_SHARE)


@cache
def _sheet() -> tuple[np.ndarray, np.ndarray]:
    """q_s at an even spread of prior draws, leaning to the prior's corners, whose intervals are reported too."""
    spread = np.arange(0.5, _KERNELS)[:, None] * np.sqrt([2, 3, 5, 7, 11]) % 1  # a Kronecker sequence
    q_p = spectrum.LCDM - np.cos(np.pi * spread[:, :3]) * spectrum.PRIOR_HALF_WIDTHS[1.0]
    halo_map = HaloMap()
    ratios = np.exp(spectrum.log_power_ratio(q_p, halo_map.k_per_mpc, 1.0))
    mapped = np.array([halo_map(ratio, 2 * v - 1, u) for ratio, (v, u) in zip(ratios, spread[:, 3:])])
    centres = np.clip(np.column_stack([mapped, 0.045 * mapped[:, 0]]), *np.transpose(list(Q_S_BOX.values())))
    return centres, np.array([0.1, 0.4, 0.06, 0.06, 0.012]) + centres * [0.1, 0.15, 0.05, 0.0, 0.1]
