"""The neural density's likelihood: its mixture integrated against the measurement's `error_nodes`."""

import jax
import jax.numpy as jnp
import numpy as np

from quadpk.arrays import Array

from .density import log_kernel, mixture
from .parts import FIELDS, ErrorNodes, Network


def _terms(network: Network, nodes: ErrorNodes, unit: Array) -> Array:
    """ln of each (node, member × component) pair's share of the mean weight."""
    model = mixture(jnp, network, unit[:, None])
    stack = jnp.stack([model.log_weight, *model.mean, *sum(model.factor, ())]).reshape(FIELDS, 1, -1)
    stack = jnp.broadcast_to(stack, (FIELDS, len(nodes.centre), stack.shape[2]))
    # Without the barrier, forecasts take twice as long. Unlike slices, `unstack` has a cheap gradient.
    log_weight, *fields = jnp.unstack(jax.lax.optimization_barrier(stack))
    mean, factor = fields[:3], (fields[3:4], fields[4:6], fields[6:])
    a, centre = jnp.moveaxis(nodes.whitening, 0, -1)[..., None], nodes.centre.T[..., None]
    residuals = (sum(a[i, k] * mean[k] for k in range(3)) - centre[i] for i in range(3))
    b = [[sum(a[i, k] * factor[k][j] for k in range(j, 3)) for j in range(3)] for i in range(3)]

    def covariance(i: int, j: int) -> Array:  # of the whitened model plus the whitened error
        return sum(b[i][k] * b[j][k] for k in range(3)) + (i == j)

    s0 = jnp.sqrt(covariance(0, 0))
    l10, l20 = covariance(1, 0) / s0, covariance(2, 0) / s0
    s1 = jnp.sqrt(jnp.maximum(covariance(1, 1) - l10**2, 0.5))  # at least 1, but for rounding
    l21 = (covariance(2, 1) - l20 * l10) / s1
    s2 = jnp.sqrt(jnp.maximum(covariance(2, 2) - l20**2 - l21**2, 0.5))
    terms = log_kernel(jnp, ((s0,), (l10, s1), (l20, l21, s2)), *residuals)
    return terms + log_weight + nodes.log_height[:, None]


def log_mean_weight(network: Network, nodes: ErrorNodes, unit: Array) -> Array:
    """The ensemble's estimate of ln L at one point."""
    return jax.nn.logsumexp(_terms(network, nodes, unit)) - np.log(network.shape.members)


def ensemble_variance(network: Network, nodes: ErrorNodes, units: Array, signs: Array) -> Array:
    """Of the sum of `log_mean_weight` at `units`, times `signs`, from the spread of the members."""

    count, _, components = network.shape

    def members(unit: Array) -> Array:
        return jax.nn.logsumexp(_terms(network, nodes, unit).reshape(-1, count, components), (0, 2))

    return (signs @ jax.vmap(members)(units)).var(ddof=1) / count
