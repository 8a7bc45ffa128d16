"""Quantile functions: every prior is drawn by transforming one uniform number."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri


def uniform(u: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    return bounds[0] + u * (bounds[1] - bounds[0])


def normal(u: np.ndarray, mean: ArrayLike, sd: ArrayLike) -> np.ndarray:
    return mean + sd * ndtri(u)


def truncated_normal(
    u: np.ndarray,
    mean: np.ndarray | float,
    sd: np.ndarray | float,
    low: np.ndarray | float,
    high: np.ndarray | float,
) -> np.ndarray:
    below, within = ndtr((low - mean) / sd), ndtr((high - mean) / sd)
    return np.clip(normal(below + u * (within - below), mean, sd), low, high)


def piecewise_linear(u: np.ndarray, points: ArrayLike, density: ArrayLike) -> np.ndarray:
    points, density = np.asarray(points), np.asarray(density)
    fine = np.interp(np.linspace(0, len(points) - 1, 16 * len(points) - 15), np.arange(len(points)), points)
    cumulative = np.cumsum(np.interp((fine[1:] + fine[:-1]) / 2, points, density) * np.diff(fine))
    return np.interp(u * cumulative[-1], np.append(0, cumulative), fine)
