"""Moves that keep a walker's prior, and the slice sampling that makes them keep a power of its ABC weight too."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

from quadpk.simulate.draws.priors import Priors

_MOST_TRIES = 10

Line = Callable[[np.ndarray, np.ndarray], np.ndarray]  # the chosen walkers, each that far along its own line


def slice_step(
    walkers: np.ndarray,
    log_weights: np.ndarray,
    power: float,
    line: Line,
    log_weights_of: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
) -> float:
    """Move both arrays in place (Neal 2003), and return the share of first tries that were accepted.

    Rows differ a hundredfold in how far they can move, and one that stays put ends with most of the weight.
    A slice shrinks to fit each.
    """
    floors = log_weights - rng.standard_exponential(len(walkers)) / power
    low = -rng.random(len(walkers))
    high, trying, misses = low + 1, np.arange(len(walkers)), np.zeros(len(walkers))
    while len(trying) and misses.max() < _MOST_TRIES:
        distances = rng.uniform(low[trying], high[trying])
        moved = line(trying, distances)
        proposed = log_weights_of(moved)
        accepted = proposed > floors[trying]
        walkers[trying[accepted]], log_weights[trying[accepted]] = moved[accepted], proposed[accepted]
        low[trying] = np.where(distances < 0, distances, low[trying])
        high[trying] = np.where(distances < 0, high[trying], distances)
        trying = trying[~accepted]
        misses[trying] += 1
    return float(np.mean(misses == 0))


def _reach(
    shape: tuple[int, int], scale: float, least_share: float, steepness: float, rng: np.random.Generator
) -> np.ndarray:
    """Each walker moves from a few of its coordinates to all of them. The fewer, the farther."""
    share, ranks = least_share ** rng.random((shape[0], 1)), rng.random(shape)
    return (ranks <= np.maximum(share, ranks.min(axis=1, keepdims=True))) * scale / share**steepness


def varying_galaxy(priors: Priors, walkers: np.ndarray, scale: float, rng: np.random.Generator) -> Line:
    """With its images and source. Ellipses in normal deviates leave the uniforms uniform (Murray et al. 2010)."""
    deviates = ndtri(walkers["uniforms"][:, priors.smooth_uniforms])
    reach, others = _reach(deviates.shape, scale, 0.3, 0.5, rng), rng.standard_normal(deviates.shape)

    def line(chosen: np.ndarray, distances: np.ndarray) -> np.ndarray:
        moved, angles = walkers[chosen], distances[:, None] * reach[chosen]
        turned = np.cos(angles) * deviates[chosen] + np.sin(angles) * others[chosen]
        moved["uniforms"][:, priors.smooth_uniforms] = ndtr(turned)
        return moved

    return line


def shifting_halos(
    mass_bins: np.ndarray, walkers: np.ndarray, scale: float, rng: np.random.Generator
) -> Line:
    """Those of the bins that are true in `mass_bins`."""
    directions = np.zeros(walkers["shifts"].shape)
    count, axes, sets, bins = directions[..., mass_bins].shape
    reach = np.minimum(_reach((count, sets * bins), scale, 0.1, 1.0, rng), 1).reshape(count, 1, sets, bins)
    directions[..., mass_bins] = reach * rng.standard_normal((count, axes, sets, bins))

    def line(chosen: np.ndarray, distances: np.ndarray) -> np.ndarray:
        moved = walkers[chosen]
        moved["shifts"] = (moved["shifts"] + distances[:, None, None, None] * directions[chosen]) % 1
        return moved

    return line
