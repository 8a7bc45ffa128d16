"""Where in the box a bank's halo parameters are drawn.

The power spectra that the prior allows map to a thin sheet of the q_s box. The focused proposal
spends most rows on Gaussians strung along that sheet, and the rest on the whole box. Each row
stores its density, so any estimator can undo the choice.

The lean proposal suits a large sample, which rules out high power many times over. It spends few
rows there or in the rest of the box, where they are also the slowest to simulate.

The deep proposal suits a lens whose fluxes need halos. At low power hardly any row fits it, yet
that is where it sets the lower limit, so half of the rows go there.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr

from quadpk.arrays import Bounds
from quadpk.theory import spectrum
from quadpk.theory.mapping import HaloMap

from .distributions import truncated_normal
from .halo_model import Q_S_BOX

_SHEET_SHARES = {"focused": 0.75, "lean": 0.92, "deep": 0.92}
_KERNELS = 96
_LEAN_KEEPS_ONE_IN = 4  # of the spectra with over three times ΛCDM's power at 25/Mpc
_DEEP_COPIES = (5, 2, 1)  # of those more than 0.5 dex below it, those within, and those above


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


def make_proposal(parameters: Bounds, kind: str) -> Proposal:
    """Over `parameters`, which are those of a halo model that are not held fixed."""
    low, high = np.reshape(list(parameters.values()), (-1, 2)).T
    if kind == "uniform" or not parameters:
        return Proposal(low, high, low[None], np.ones((1, len(low))), 0.0)
    columns = [list(Q_S_BOX).index(name) for name in parameters]
    centres, widths = _sheet(kind)
    return Proposal(low, high, centres[:, columns], widths[:, columns], _SHEET_SHARES[kind])


@cache
def _sheet(kind: str) -> tuple[np.ndarray, np.ndarray]:
    """q_s at an even spread of prior draws, which mostly lean to its corners, whose intervals are reported too."""
    spread = np.arange(0.5, _KERNELS)[:, None] * np.sqrt([2, 3, 5, 7, 11]) % 1  # a Kronecker sequence
    steps = np.cos(np.pi * spread[:, :3]) if kind != "lean" else 1 - 2 * spread[:, :3]
    q_p = spectrum.LCDM - steps * spectrum.PRIOR_HALF_WIDTHS[1.0]
    log_power, copies = spectrum.log_power_ratio(q_p, [25.0], 1.0)[:, 0], np.ones(_KERNELS, int)
    if kind == "lean":
        copies[(log_power > np.log(3)) & (np.cumsum(log_power > np.log(3)) % _LEAN_KEEPS_ONE_IN > 0)] = 0
    if kind == "deep":
        copies = np.take(_DEEP_COPIES, np.digitize(log_power / np.log(10), [-0.5, 0.5]))
    q_p, spread = q_p.repeat(copies, axis=0), spread.repeat(copies, axis=0)
    halo_map = HaloMap()
    ratios = np.exp(spectrum.log_power_ratio(q_p, halo_map.k_per_mpc, 1.0))
    mapped = halo_map(ratios, 2 * spread[:, 3] - 1, spread[:, 4])
    centres = np.clip(np.column_stack([mapped, 0.045 * mapped[:, 0]]), *np.transpose(list(Q_S_BOX.values())))
    return centres, np.array([0.1, 0.4, 0.06, 0.06, 0.012]) + centres * [0.1, 0.15, 0.05, 0.0, 0.1]
