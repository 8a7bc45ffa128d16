"""The main galaxy, as the kernel takes it."""

import numpy as np

from quadpk.simulate.kernel.interface import SERIES_TERMS


def epl_series(gamma: np.ndarray) -> np.ndarray:
    """Taylor coefficients of ₂F₁(1, t/2; 2 − t/2; ·) with t = γ − 1, a row for each γ."""
    twice_n, shallowness = 2 * np.arange(SERIES_TERMS), 3 - gamma[:, None]
    ratios = (twice_n - shallowness) / (twice_n + shallowness)
    ratios[:, 0] = 1
    return np.cumprod(ratios, axis=1)
