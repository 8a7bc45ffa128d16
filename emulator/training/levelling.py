"""Dividing the galaxies' weights by a smooth fit of their mean, so that they say nothing of the halos."""

import numpy as np
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer, StandardScaler

from quadpk.emulator.kinds.gp import warp

_FITTED_ROWS, _BLOCK = 100_000, 200_000
_KNOTS, _MOST_CROSSED = 5, 8  # beyond this many parameters, their products are left out
_PRIOR_ROWS = 300.0  # the second fit's coefficients are shrunk as if by this many rows with a level weight
_HEAVIEST_FITTED = 30.0  # times the level: one rare, heavy row would bend it all over the box


def log_mean_weights(unit: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
    """ln E[w] at each row's parameters.

    A fit to ln w takes out whatever smooth factor the weights may carry. A fit to the mean then takes out the rest.
    """
    some, size = slice(_FITTED_ROWS), unit.shape[1]
    splines = SplineTransformer(_KNOTS, extrapolation="linear").fit(warp(unit[some]))
    products = PolynomialFeatures(2 if size <= _MOST_CROSSED else 1, include_bias=False).fit(unit[some])

    def terms(points: np.ndarray) -> np.ndarray:
        return np.hstack([splines.transform(warp(points)), products.transform(points)], dtype=float)

    scaler = StandardScaler().fit(terms(unit[some]))
    design, fitted = scaler.transform(terms(unit[some])), log_weights[some]
    counted = np.isfinite(fitted)
    first = Ridge(1e-3).fit(design[counted], fitted[counted])
    for _ in range(3):  # rows far outside the prior have logarithms that would swamp the fit
        level = first.predict(design)
        first.fit(design[counted], np.maximum(fitted, level - 2)[counted])
    second = PoissonRegressor(alpha=_PRIOR_ROWS / len(design), solver="newton-cholesky")
    second.fit(design, np.minimum(np.exp(fitted - first.predict(design)), _HEAVIEST_FITTED))
    designs = (scaler.transform(terms(unit[i : i + _BLOCK])) for i in range(0, len(unit), _BLOCK))
    return np.concatenate([first.predict(x) + np.log(second.predict(x)) for x in designs])
