"""Least squares for the macromodel, against a background linearised about the four traced rays."""

import math

import numpy as np

from quadpk.simulate.kernel.interface import CENTER_X, CENTER_Y, GAMMA1, GAMMA2, MACROMODEL, THETA_E
from quadpk.simulate.kernel.simd.inner_functions import compiled, inlined
from quadpk.simulate.kernel.simd.lanes import WIDTH, Lanes, Record, copy, double, load, quad_sum, store

from . import rays
from .macromodel import DIFFERENCE_STEP, galaxy_kick, galaxy_shape, series_length, shear_kick
from .multipoles import CHANGE_ACROSS, expand, multipole_kick
from .rays import UNIT, about_mean, absorb_kick, first_of_quad
from .unknowns import UNKNOWNS, nudged, take_step

_MAX_STEPS = 60
_TARGET_SCATTER = 1e-6
_STALLED_GAIN = 1e-4

FIT = np.dtype(
    [
        ("response", "f8", (4, WIDTH)),  # of the source position to a kick on the main plane, by rows
        ("constant", "f8", (2, WIDTH)),  # the source position, less the main deflector's share
        ("columns", "f8", (2, 2, WIDTH)),  # for x and y: residuals, then their derivatives
        ("gram", "f8", (8, 8)),
        ("factor", "f8", (8, 8)),
        ("step", "f8", 8),
        ("trial", "f8", len(MACROMODEL)),
    ]
)


@inlined
def _moved_source(fit: Record, kick_x: Lanes, kick_y: Lanes) -> tuple[Lanes, Lanes]:
    return (
        load(fit.response, 0) * kick_x + load(fit.response, WIDTH) * kick_y,
        load(fit.response, 2 * WIDTH) * kick_x + load(fit.response, 3 * WIDTH) * kick_y,
    )


@compiled
def _differences(fit: Record, bundle: np.ndarray, draw: Record, model: np.ndarray) -> tuple[Lanes, Lanes]:
    """The main deflector's share of the source position, with its derivatives left in `fit.columns`.

    The lanes of two quads hold the model itself, a step in each unknown, and one in ln(a held shear).
    """
    expand(draw, model)
    x, y = load(bundle, rays.AT_MAIN + rays.X), load(bundle, rays.AT_MAIN + rays.Y)
    a, b = DIFFERENCE_STEP * load(UNIT, 0), DIFFERENCE_STEP * load(UNIT, WIDTH)
    c, d = DIFFERENCE_STEP * load(UNIT, 2 * WIDTH), DIFFERENCE_STEP * load(UNIT, 3 * WIDTH)
    dx, dy, theta_e = x - model[CENTER_X], y - model[CENTER_Y], model[THETA_E]
    shape, terms = galaxy_shape(model), series_length(model)

    shear_x, shear_y = shear_kick(draw, x, y, double(model[GAMMA1]), double(model[GAMMA2]))
    kick_x, kick_y = galaxy_kick(dx - c, dy - d, theta_e + b, shape, draw, terms, double(0))
    first_x, first_y = _moved_source(fit, kick_x + shear_x, kick_y + shear_y)
    shape, (shear_x, shear_y) = nudged(draw, model, shape, x, y, (a, b, c, d))
    kick_x, kick_y = galaxy_kick(dx, dy, double(theta_e), shape, draw, terms, double(0))
    if draw.multipole_terms:
        change = draw.multipole_series[CHANGE_ACROSS]
        wave_x, wave_y = multipole_kick(dx, dy, double(theta_e), change, draw.multipole_terms)
        kick_x, kick_y = kick_x + c * wave_x, kick_y + c * wave_y
    second_x, second_y = _moved_source(fit, kick_x + shear_x, kick_y + shear_y)

    share_x, share_y = first_of_quad(first_x), first_of_quad(first_y)
    residual_x, residual_y = (share_x + load(fit.constant, 0)) * a, (share_y + load(fit.constant, WIDTH)) * a
    for k, column in enumerate(
        (
            first_x - share_x + residual_x,
            second_x - share_x,
            first_y - share_y + residual_y,
            second_y - share_y,
        )
    ):
        store(fit.columns, k * WIDTH, about_mean(column) * (1 / DIFFERENCE_STEP))
    return share_x, share_y


@inlined
def _dot(fit: Record, i: int, j: int) -> float:
    result = 0.0
    for axis in range(2):
        for ray in range(4):
            left = fit.columns[axis, i >> 2, 4 * ray + (i & 3)]
            result += left * fit.columns[axis, j >> 2, 4 * ray + (j & 3)]
    return result


@inlined
def _normal_equations(fit: Record) -> None:
    for i in range(UNKNOWNS + 1):
        for j in range(i + 1):
            fit.gram[i, j] = _dot(fit, i, j)
    # Where no exact solution exists, the curvature of the held shear's circle is what holds the minimum.
    fit.gram[UNKNOWNS, UNKNOWNS] += max(-4 * _dot(fit, 0, UNKNOWNS + 1), 0.0)


@inlined
def _damped_step(fit: Record, damping: float) -> float:
    """Solve by LDLᵀ into `fit.step`, and return the fall in cost that it predicts."""
    lower, step = fit.factor, fit.step
    for i in range(UNKNOWNS):
        for j in range(i + 1):
            value = fit.gram[i + 1, j + 1]
            for k in range(j):
                value -= lower[k, i] * lower[j, k]
            if j < i:
                lower[j, i], lower[i, j] = value, value * lower[j, j]
            else:
                lower[i, i] = 1 / (value + damping)
        value = -fit.gram[i + 1, 0]
        for k in range(i):
            value -= lower[i, k] * step[k]
        step[i] = value
    predicted = 0.0
    for i in range(UNKNOWNS - 1, -1, -1):
        value = step[i] * lower[i, i]
        for k in range(i + 1, UNKNOWNS):
            value -= lower[k, i] * step[k]
        step[i] = value
        predicted += value * (damping * value - fit.gram[i + 1, 0])
    return predicted


@compiled
def linearise(fit: Record, bundle: np.ndarray, draw: Record, traced_model: np.ndarray) -> None:
    """Make the linear background exact for `traced_model`, with which `bundle` was traced."""
    for row in range(2):
        source_row = load(bundle, rays.AT_SOURCE + rays.ROW_X + row * WIDTH)
        for column in range(2):
            change = absorb_kick(load(bundle, rays.AT_MAIN + rays.ROW_X + column * WIDTH))
            store(fit.response, (2 * row + column) * WIDTH, quad_sum(source_row * change))
    share_x, share_y = _differences(fit, bundle, draw, traced_model)
    store(fit.constant, 0, load(bundle, rays.AT_SOURCE + rays.X) - share_x)
    store(fit.constant, WIDTH, load(bundle, rays.AT_SOURCE + rays.Y) - share_y)


@compiled
def minimise(fit: Record, bundle: np.ndarray, draw: Record, model: np.ndarray, damping: float) -> float:
    """Levenberg-Marquardt on `model`, in place. Returns the rms scatter that the linear background predicts."""
    _differences(fit, bundle, draw, model)
    _normal_equations(fit)
    cost, trial, penalty = fit.gram[0, 0], fit.trial[:], 2.0
    for _ in range(_MAX_STEPS):
        if cost < 4 * _TARGET_SCATTER**2:
            break
        predicted = _damped_step(fit, damping)
        if predicted < _STALLED_GAIN * cost and damping < cost:
            break
        copy(trial, model)
        gain = 0.0
        if take_step(draw, trial, fit.step):
            _differences(fit, bundle, draw, trial)
            gain = cost - _dot(fit, 0, 0)
        if gain > 0:
            copy(model, trial)
            _normal_equations(fit)
            cost, penalty = fit.gram[0, 0], 2.0
            damping *= max(0.1, 1 - (2 * gain / predicted - 1) ** 3)  # after Nielsen 1999
        else:
            damping, penalty = damping * penalty, 2 * penalty
            if penalty > 1e3:
                break
    return (cost / 4) ** 0.5


@inlined
def log_jacobian(fit: Record) -> float:
    """ln |det ∂F/∂u| of the model that was last linearised, up to a constant, from the pivots of JᵀJ."""
    _normal_equations(fit)
    _damped_step(fit, 0.0)
    inverse = 1.0
    for i in range(UNKNOWNS):
        inverse *= fit.factor[i, i]
    return -0.5 * math.log(inverse)
