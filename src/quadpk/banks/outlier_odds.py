"""How far a lens's fluxes lie in a tail that the outlier term covers, from its bank alone."""

import numpy as np

from quadpk.lenses.measurement import Measurement, log_magnifications
from quadpk.lenses.weights import OUTLIER_SCATTER, USUAL_OUTLIER_SHARE, evenly_weighted, log_galaxy_weights

from .bank import Bank

_ROWS = 4000


def mean_weight(bank: Bank, weights: np.ndarray) -> float:
    """L over the whole bank, from its ABC weights."""
    return float(weights.sum() / np.exp(log_galaxy_weights(bank.read(bank.weighing_columns))).sum())


def outlier_likelihood(bank: Bank) -> float:
    """L_out, were the whole bank ΛCDM's. Beside so wide a scatter, the errors count as normal in the logarithm."""
    columns, measurement = bank.read(bank.weighing_columns), Measurement(bank.lens)
    log_weights = log_galaxy_weights(columns)
    log_ratios = measurement.log_ratios(
        log_magnifications(columns, bank.lens)[evenly_weighted(log_weights, _ROWS)]
    )
    size = len(measurement.ratios)
    covariance = OUTLIER_SCATTER**2 * (np.eye(size) + 1) + np.diag(measurement.relative_ratio_errors**2)
    offsets = log_ratios - np.log(measurement.ratios)
    density = np.exp(-0.5 * (offsets @ np.linalg.inv(covariance) * offsets).sum(axis=1)).mean()
    return float(density / np.sqrt(np.linalg.det(2 * np.pi * covariance)) / measurement.ratios.prod())


def outlier_odds(bank: Bank, weights: np.ndarray) -> float:
    """ε L_out over (1 − ε) L. Where few rows fit, L may be far too low, so it gets one more that fits perfectly."""
    measurement = Measurement(bank.lens)
    likelihood = mean_weight(bank, weights) + np.exp(
        measurement.log_density(np.log(measurement.ratios))
    ) / len(weights)
    return float(USUAL_OUTLIER_SHARE * outlier_likelihood(bank) / ((1 - USUAL_OUTLIER_SHARE) * likelihood))
