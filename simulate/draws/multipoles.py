"""The priors of the m = 1, 3 and 4 multipoles: the JWST survey's, after Paugnat & Gilman 2025.

An amplitude's sign is random, so its angle from the major axis covers every orientation evenly. It can
then be drawn from +x instead, which keeps the solve smooth where a round galaxy's axis swings about.
"""

from collections.abc import Collection

import numpy as np

from quadpk.arrays import Columns
from quadpk.models.distributions import Prior
from quadpk.simulate.kernel.interface import MULTIPOLE_ORDERS

PRIORS = {
    "a1": Prior(mean=0, sd=0.005),
    "a3": Prior(mean=0, sd=0.005),
    "a4": Prior(mean=0, sd=0.01),
    "delta_phi_1": Prior(range=(-np.pi, np.pi)),
    "delta_phi_3": Prior(range=(-np.pi / 6, np.pi / 6)),
    "delta_phi_4": Prior(range=(-np.pi / 8, np.pi / 8)),
}
ALIGNED_ABOVE_A4 = 0.02  # so disky a galaxy has a disc, which lies along its major axis


def set_multipoles(columns: Columns, fixed: Collection[str], draws: np.ndarray) -> None:
    for k, m in enumerate(MULTIPOLE_ORDERS):
        draws["multipole_amplitudes"][:, k] = columns[f"a{m}"]
        draws["multipole_angles"][:, k] = columns[f"delta_phi_{m}"]
        draws["multipole_follows_axis"][:, k] = f"a{m}" in fixed or f"delta_phi_{m}" in fixed
    draws["multipole_angles"][columns["a4"] > ALIGNED_ABOVE_A4, -1] = 0
    draws["multipole_follows_axis"][:, -1] |= abs(columns["a4"]) > ALIGNED_ABOVE_A4


def from_major_axis(draws: np.ndarray, axis: np.ndarray) -> Columns:
    """The amplitudes, and their angles within the priors' ranges."""
    columns = {}
    for k, m in enumerate(MULTIPOLE_ORDERS):
        angle = draws["multipole_angles"][:, k] - np.where(draws["multipole_follows_axis"][:, k], 0, axis)
        period = 2 * PRIORS[f"delta_phi_{m}"].bounds[1]
        turns = np.round(angle / period)
        columns[f"a{m}"] = draws["multipole_amplitudes"][:, k] * np.cos(m * turns * period).round()
        columns[f"delta_phi_{m}"] = angle - turns * period
    return columns
