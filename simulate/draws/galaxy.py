"""The main galaxy, as the kernel takes it."""

import numpy as np

from quadpk.lenses.lens import Lens
from quadpk.simulate.kernel.interface import MACROMODEL, SERIES_TERMS


def epl_series(gamma: np.ndarray) -> np.ndarray:
    """Taylor coefficients of ₂F₁(1, t/2; 2 − t/2; ·) with t = γ − 1, a row for each γ."""
    twice_n, shallowness = 2 * np.arange(SERIES_TERMS), 3 - gamma[:, None]
    ratios = (twice_n - shallowness) / (twice_n + shallowness)
    ratios[:, 0] = 1
    return np.cumprod(ratios, axis=1)


def solved_columns(lens: Lens, draws: np.ndarray, results: np.ndarray) -> dict[str, np.ndarray]:
    """As lenstronomy defines it."""
    columns = dict(zip(MACROMODEL, results["macromodel"].T))
    if lens.macromodel.axis_ratio:
        shear, angle = columns["e1"] + 1j * columns["e2"], columns["shear_angle"]
        columns["e1"], columns["e2"] = draws["ellipticity"] * [np.cos(2 * angle), np.sin(2 * angle)]
        columns |= {
            "shear_angle": np.angle(shear) / 2,
            "shear": abs(shear),
            "position_angle": angle % (2 * np.pi),
        }
    return columns | {"shear_angle": columns["shear_angle"] % np.pi}
