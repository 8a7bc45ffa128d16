"""Weighted points on which a score averages over the nuisance terms."""

from collections.abc import Mapping
from itertools import product

import numpy as np
from scipy.special import ndtr

from quadpk.models.distributions import Prior
from quadpk.models.spaces import OFFSETS

_MOST_IN_PRODUCT = 3  # terms
_LATTICE_POINTS, _LATTICE_STEPS = 37, (1, 8, 27, 31, 26, 23)  # Korobov's, which fills six dimensions evenly
_SHARE_NODES = 5


def _legendre(count: int) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


def _quadrature(name: str) -> list[tuple[float, float]]:
    """Quantiles and their weights."""
    if name in OFFSETS:
        return list(zip(*_legendre(3 if name == "slope_offset" else 2)))
    deviates, weights = np.polynomial.hermite_e.hermegauss(3)
    return list(zip(ndtr(deviates), weights))


def halo_term_points(priors: Mapping[str, Prior]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each term's values, and ln of the points' weights."""
    if len(priors) <= _MOST_IN_PRODUCT:
        quantiles, factors = np.transpose(list(product(*map(_quadrature, priors))), (2, 1, 0))
        weights = factors.prod(axis=0)
    else:
        steps = np.outer(_LATTICE_STEPS[: len(priors)], np.arange(_LATTICE_POINTS) - _LATTICE_POINTS // 2)
        quantiles, weights = (steps / _LATTICE_POINTS + 0.5) % 1, np.ones(_LATTICE_POINTS)
    values = {name: prior.quantile(u) for (name, prior), u in zip(priors.items(), quantiles)}
    return values, np.log(weights / weights.sum())


def outlier_share_points(prior: Prior) -> tuple[np.ndarray, np.ndarray]:
    quantiles, weights = _legendre(_SHARE_NODES)
    return prior.quantile(quantiles), np.log(weights)
