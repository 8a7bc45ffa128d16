"""A fitted Gaussian process, evaluated in JAX."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp

from quadpk.arrays import Array


def warp(unit: Array) -> Array:
    """Stretch the low end of each parameter, where the likelihood changes fastest."""
    return (unit + 0.05) ** 0.5


def _covariance(arrays: Mapping[str, Array], others: Array, point: Array) -> Array:
    """Matérn 5/2."""
    squared = sum(((others[:, i] - point[i]) / arrays["gp_lengths"][i]) ** 2 for i in range(len(point)))
    distance = jnp.sqrt(5 * squared + 1e-12)
    return arrays["gp_variance"] * (1 + distance + distance**2 / 3) * jnp.exp(-distance)


def _covariances(arrays: Mapping[str, Array], others: Array, points: Array) -> Array:
    return jax.vmap(lambda point: _covariance(arrays, others, point))(points)


def mean(arrays: Mapping[str, Array], unit: Array) -> Array:
    return (
        arrays["gp_mean"]
        + (_covariance(arrays, arrays["gp_points"], warp(unit)) * arrays["gp_coefficients"]).sum()
    )


def whitening(arrays: Mapping[str, Array]) -> Array:
    """The inverse Cholesky factor of the process's own noisy points. `variance` needs it as `gp_whitening`."""
    among = _covariances(arrays, arrays["gp_points"], arrays["gp_points"]) + jnp.diag(arrays["gp_noise"])
    return jax.scipy.linalg.solve_triangular(jnp.linalg.cholesky(among), jnp.eye(len(among)), lower=True)


def variance(arrays: Mapping[str, Array], units: Array, signs: Array) -> Array:
    """Of the sum of `mean` at `units`, times `signs`, about the truth, from the bank's sampling noise."""
    points = warp(units)
    explained = arrays["gp_whitening"] @ (signs @ _covariances(arrays, arrays["gp_points"], points))
    return jnp.maximum(signs @ _covariances(arrays, points, points) @ signs - explained @ explained, 0)
