"""A fitted Gaussian process, evaluated in JAX."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp

from ..theory.cosmology import Array


def warp(unit: Array) -> Array:
    """Stretch the low end of each parameter, where the likelihood changes fastest."""
    return (unit + 0.05) ** 0.5


def _covariance(arrays: Mapping[str, Array], point: Array) -> Array:
    """Matérn 5/2, with each of the process's own points."""
    squared = sum(
        ((arrays["gp_points"][:, i] - point[i]) / arrays["gp_lengths"][i]) ** 2 for i in range(len(point))
    )
    distance = jnp.sqrt(5 * squared + 1e-12)
    return arrays["gp_variance"] * (1 + distance + distance**2 / 3) * jnp.exp(-distance)


def mean(arrays: Mapping[str, Array], unit: Array) -> Array:
    return arrays["gp_mean"] + (_covariance(arrays, warp(unit)) * arrays["gp_coefficients"]).sum()


def variance(arrays: Mapping[str, Array], unit: Array) -> Array:
    """Of `mean` about the truth, from the bank's sampling noise."""
    among = jax.vmap(lambda point: _covariance(arrays, point))(arrays["gp_points"]) + jnp.diag(
        arrays["gp_noise"]
    )
    explained = jax.scipy.linalg.solve_triangular(
        jnp.linalg.cholesky(among), _covariance(arrays, warp(unit)), lower=True
    )
    return jnp.maximum(arrays["gp_variance"] - explained @ explained, 0)
