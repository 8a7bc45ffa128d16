"""The weights that make a bank's galaxies follow their prior, given the image positions."""

import numpy as np

from quadpk.arrays import Columns

LOG_WEIGHT = "log_weight"
# Of galaxies that the model misses: their further scatter in ln(flux), and their share in figures of one lens.
OUTLIER_SCATTER, USUAL_OUTLIER_SHARE = 0.3, 0.05


def log_galaxy_weights(columns: Columns) -> np.ndarray:
    """In a bank that has none, every row counts alike, solved or not."""
    return columns[LOG_WEIGHT].astype(float) if LOG_WEIGHT in columns else np.zeros(len(columns["solved"]))


def capping_factors(shares: np.ndarray) -> np.ndarray:
    """What holds each of N shares, whose mean is one, to √N (Ionides 2008). The bias fades as N grows."""
    return 1 / np.maximum(shares / np.sqrt(len(shares)), 1)


def evenly_weighted(log_weights: np.ndarray, count: int) -> np.ndarray:
    """`count` indices, in proportion to the weights and with no chance in them."""
    cumulative = np.cumsum(np.exp(log_weights.astype(float) - log_weights.max()))
    return np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])
