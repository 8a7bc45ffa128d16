"""The neural density: for each member of an ensemble, P(solved) and a Gaussian mixture of log flux ratios.

The functions take the array library, torch, JAX or NumPy, as `xp`. Training and inference run the same lines.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from quadpk.arrays import Array
from quadpk.lenses.misreadings import FARTHEST_LOG_RATIO

from .parts import FIELDS, Network, NetworkShape

SHAPE = NetworkShape(4, (48, 48, 16), 24)  # the last layer is narrow: halos act through only a few summaries
_NARROWEST = 0.004


class Mixture(NamedTuple):
    """Arrays are (member, component, row). Components' weights sum to P(solved)."""

    log_unsolved: Array  # (member, row)
    log_weight: Array
    mean: tuple[Array, Array, Array]
    factor: tuple[tuple[Array, ...], ...]  # the rows of the covariance's lower Cholesky factor


def squash(log_ratios: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Pull in ratios more than twenty times from the usual, so that outliers cannot claim the mixture."""
    offset = log_ratios - centre
    beyond = np.maximum(abs(offset) - FARTHEST_LOG_RATIO, 0)
    return log_ratios + np.sign(offset) * (np.log1p(beyond) - beyond)


def log_sum_exp(xp: Any, values: Array, axis: int) -> Array:
    return {jnp: jax.nn, np: scipy.special}.get(xp, xp).logsumexp(values, axis)


def mixture(xp: Any, network: Network, unit: Array) -> Mixture:
    """`unit` is (parameter, row) or (member, parameter, row), scaled to 0 … 1 across the box."""
    # Roots too: what halos do changes fastest at the low end of each parameter.
    signal = xp.concatenate([unit, xp.sqrt(unit + 0.02)], -2)
    signal = (signal - network.input_mean[:, None]) / network.input_sd[:, None]
    depth = len(network.shape.hidden)
    for layer in range(depth + 1):
        signal = network.weights[layer] @ signal + network.biases[layer]
        if layer < depth - 1:
            signal = xp.tanh(signal)
        if layer == depth - 1:
            unsolved = (network.unsolved_weight @ signal + network.unsolved_bias)[:, 0]
    fields = xp.moveaxis(signal.reshape(signal.shape[0], FIELDS, network.shape.components, -1), 1, 0)
    logit, m0, m1, m2, s0, s1, s2, l10, l20, l21 = fields
    s0, s1, s2 = (xp.exp(s) + _NARROWEST for s in (s0, s1, s2))
    log_solved = -xp.logaddexp(unsolved, xp.zeros_like(unsolved))
    log_weight = logit + (log_solved - log_sum_exp(xp, logit, 1))[:, None]
    scale, centre = network.ratio_scale, network.ratio_centre
    return Mixture(
        unsolved + log_solved,
        log_weight,
        (centre[0] + scale[0] * m0, centre[1] + scale[1] * m1, centre[2] + scale[2] * m2),
        ((s0,), (l10 * s0, s1), (l20 * s0, l21 * s1, s2)),
    )


def log_kernel(xp: Any, factor: Any, r0: Array, r1: Array, r2: Array) -> Array:
    """ln of exp(−rᵀΣ⁻¹r/2)/√det Σ."""
    (s0,), (l10, s1), (l20, l21, s2) = factor
    z0 = r0 / s0
    z1 = (r1 - l10 * z0) / s1
    z2 = (r2 - l20 * z0 - l21 * z1) / s2
    return -0.5 * (z0 * z0 + z1 * z1 + z2 * z2) - xp.log(s0 * s1 * s2)


def log_outcome_density(xp: Any, model: Mixture, solved: Array, log_ratios: Array) -> Array:
    """(member, row): of being solved with `log_ratios`, which are (…, 3, row), or else of being unsolved."""
    residuals = (log_ratios[..., i : i + 1, :] - model.mean[i] for i in range(3))
    density = log_sum_exp(xp, model.log_weight + log_kernel(xp, model.factor, *residuals), 1)
    return xp.where(solved, density - 1.5 * float(np.log(2 * np.pi)), model.log_unsolved)


def draw_log_magnifications(network: Network, unit: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One draw of ln(μ/μ₁) for the four images at each row of `unit`, given that it is solved."""
    model, count = mixture(np, network, unit.T.astype(np.float32)), len(unit)
    scores = model.log_weight.reshape(-1, count)
    chosen = (scores + rng.gumbel(size=scores.shape)).argmax(axis=0), np.arange(count)
    deviates = rng.standard_normal((3, count))

    def pick(field: np.ndarray) -> np.ndarray:
        return field.reshape(-1, count)[chosen]

    ratios = [
        pick(mean) + sum(pick(x) * z for x, z in zip(row, deviates))
        for mean, row in zip(model.mean, model.factor)
    ]
    return np.column_stack([np.zeros(count), *ratios])
