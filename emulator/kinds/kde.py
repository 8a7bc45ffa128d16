"""The estimator of Gilman et al. 2022: rejection ABC, then a Gaussian KDE on 20 bins an axis.

It is a baseline. Its kernel is about 0.15 of the box wide, so it is much smoother than the truth.
"""

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp, ndtr, ndtri

from quadpk.arrays import Array
from quadpk.errors import QuadpkError
from quadpk.lenses.measurement import Measurement

from .parts import Kde

BINS = 20
NOISE_DRAWS = 10
KEPT = 3500
KEPT_SHARE = 0.0025  # of a bank too small for KEPT
PAPER_WIDTH = 0.9 * 1.05
_MASS_POINTS = 64


def importance_weights(log_proposal: np.ndarray) -> np.ndarray:
    importance = np.exp(-log_proposal.astype(float))
    return importance / importance.mean()


def accept(
    measurement: Measurement,
    log_mu: np.ndarray,
    solved: np.ndarray,
    importance: np.ndarray,
    seed: int,
    drawn: int,
) -> tuple[np.ndarray, float]:
    """How often each row is kept, and the mean tolerance, for a bank of `drawn` realizations.

    `importance` has mean 1 and undoes the proposal, so the tolerance is that of a uniform bank.
    """
    rng, log_ratios = np.random.default_rng(seed), measurement.log_ratios(log_mu)
    wanted, times_kept, tolerances = min(KEPT, KEPT_SHARE * drawn), np.zeros(len(solved)), []
    for _ in range(NOISE_DRAWS):
        distance = np.linalg.norm(measurement.noisy_ratios(log_ratios, rng) - measurement.ratios, axis=1)
        nearest = np.flatnonzero(solved)[np.argsort(distance[solved])]
        kept = nearest[: np.searchsorted(np.cumsum(importance[nearest]), wanted - 1e-6) + 1]
        times_kept[kept] += 1
        tolerances.append(distance[kept[-1]])
    return times_kept, float(np.mean(tolerances))


def smooth(unit: np.ndarray, masses: np.ndarray, width: float = PAPER_WIDTH) -> Kde:
    """The KDE of rows `unit`, each counted `masses` times. `width` scales the kernel's covariance."""
    unit, masses, size = unit[masses > 0], masses[masses > 0], unit.shape[1]
    if len(unit) <= 2 * size:
        raise QuadpkError(
            f"The KDE keeps only {len(unit)} different rows. Simulate at least 20,000 realizations."
        )
    bins, bin_of = np.unique(np.minimum(unit * BINS, BINS - 1).astype(np.uint8), axis=0, return_inverse=True)
    covariance = (
        np.atleast_2d(np.cov(unit.T, aweights=masses)) * width * (NOISE_DRAWS * KEPT) ** (-1 / (size + 4))
    )
    factor = np.linalg.cholesky(covariance)
    return Kde(bins, np.log(np.bincount(bin_of, masses) / masses.sum()), factor, np.linalg.inv(factor))


def log_density(kde: Kde, unit: Array) -> Array:
    """In the unit box, where a flat likelihood gives zero."""
    whitening, size = kde.whitening, len(unit)
    offsets = [(kde.bins[:, i] + 0.5) / BINS - unit[i] for i in range(size)]
    squared = sum(sum(whitening[i, j] * offsets[j] for j in range(i + 1)) ** 2 for i in range(size))
    log_peak = jnp.log(jnp.diag(whitening) / np.sqrt(2 * np.pi)).sum()
    return logsumexp(kde.log_masses - 0.5 * squared) + log_peak - jnp.log(_mass_inside(kde.factor, unit))


def _mass_inside(factor: Array, unit: Array) -> Array:
    """Of the kernel about `unit`, by Genz's sequential conditioning, which is smooth in `unit`."""
    from scipy.stats import qmc  # slow to import, and only the KDE needs it here

    uniforms, mass = qmc.Sobol(len(unit), rng=0).random(_MASS_POINTS).T, jnp.ones(_MASS_POINTS)
    deviates: list[Array] = []
    for i, u in enumerate(uniforms):
        centre = unit[i] + sum(factor[i, j] * deviate for j, deviate in enumerate(deviates))
        low, high = ndtr(-centre / factor[i, i]), ndtr((1 - centre) / factor[i, i])
        mass *= high - low
        deviates.append(ndtri(jnp.clip(low + u * (high - low), 1e-6, 1 - 1e-6)))
    return mass.mean()
