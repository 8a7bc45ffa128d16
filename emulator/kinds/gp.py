"""A fitted Gaussian process, evaluated in JAX."""

import jax
import jax.numpy as jnp

from quadpk.arrays import Array

from .parts import Process


def warp(unit: Array) -> Array:
    """Stretch the low end of each parameter, where the likelihood changes fastest."""
    return (unit + 0.05) ** 0.5


def _covariance(process: Process, others: Array, point: Array) -> Array:
    """Matérn 5/2."""
    squared = sum(((others[:, i] - point[i]) / process.lengths[i]) ** 2 for i in range(len(point)))
    distance = jnp.sqrt(5 * squared + 1e-12)
    return process.variance * (1 + distance + distance**2 / 3) * jnp.exp(-distance)


def _covariances(process: Process, others: Array, points: Array) -> Array:
    return jax.vmap(lambda point: _covariance(process, others, point))(points)


def mean(process: Process, unit: Array) -> Array:
    return process.mean + (_covariance(process, process.points, warp(unit)) * process.coefficients).sum()


def whitening(process: Process) -> Array:
    """The inverse Cholesky factor of the process's own noisy points, which `variance` needs."""
    among = _covariances(process, process.points, process.points) + jnp.diag(process.noise)
    return jax.scipy.linalg.solve_triangular(jnp.linalg.cholesky(among), jnp.eye(len(among)), lower=True)


def variance(process: Process, whitened: Array, units: Array, signs: Array) -> Array:
    """Of the sum of `mean` at `units`, times `signs`, about the truth, from the bank's sampling noise."""
    points = warp(units)
    explained = whitened @ (signs @ _covariances(process, process.points, points))
    return jnp.maximum(signs @ _covariances(process, points, points) @ signs - explained @ explained, 0)
