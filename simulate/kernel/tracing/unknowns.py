"""Which of the macromodel's parameters are solved for, and how the others follow.

Four images give six equations. So either the shear or the ellipticity is *held* at its drawn size,
and only its angle is solved for. The other is solved for whole, with θ_E and the centre.
"""

import math
from enum import IntEnum

import numpy as np

from quadpk.simulate.kernel.interface import (
    CENTER_X,
    CENTER_Y,
    E1,
    E2,
    ELLIPTICITY,
    GAMMA1,
    GAMMA2,
    POSITION_ANGLE,
    SHEAR,
    SHEAR_ANGLE,
    THETA_E,
)
from quadpk.simulate.kernel.simd.lanes import Lanes, Record, compiled, double, inlined

from .macromodel import Shape, shear_kick


class Held(IntEnum):
    SHEAR = 0
    ELLIPTICITY = 1


# A row for each `Held`: θ_E, the centre, the free one's two components, and the held one's angle.
SOLVED_FOR = np.array(
    [
        [THETA_E, CENTER_X, CENTER_Y, E1, E2, SHEAR_ANGLE],
        [THETA_E, CENTER_X, CENTER_Y, GAMMA1, GAMMA2, POSITION_ANGLE],
    ]
)
UNKNOWNS = SOLVED_FOR.shape[1]
MAX_FREE_SIZE = 0.8  # as an ellipticity, an axis ratio of 0.11; the series needs all its terms there


@inlined
def _size_and_angle(first: float, second: float) -> tuple[float, float]:
    return math.sqrt(first * first + second * second), 0.5 * math.atan2(second, first)


@compiled
def set_held_components(draw: Record, model: np.ndarray) -> None:
    """From its size and angle."""
    if draw.held == Held.ELLIPTICITY.value:
        cos, sin, size = math.cos(model[POSITION_ANGLE]), math.sin(model[POSITION_ANGLE]), model[ELLIPTICITY]
        model[E1], model[E2] = size * (cos * cos - sin * sin), size * 2 * cos * sin
    else:
        angle, size = 2 * model[SHEAR_ANGLE], model[SHEAR]
        model[GAMMA1], model[GAMMA2] = size * math.cos(angle), size * math.sin(angle)


@inlined
def set_free_size_and_angle(draw: Record, model: np.ndarray) -> None:
    """No ray needs them, so they wait until the solve ends."""
    if draw.held == Held.ELLIPTICITY.value:
        model[SHEAR], model[SHEAR_ANGLE] = _size_and_angle(model[GAMMA1], model[GAMMA2])
    else:
        model[ELLIPTICITY], model[POSITION_ANGLE] = _size_and_angle(model[E1], model[E2])


@inlined
def take_step(draw: Record, model: np.ndarray, step: np.ndarray) -> bool:
    """Add `step` to the unknowns. Returns whether the model is still within its limits."""
    unknowns = SOLVED_FOR[draw.held]
    for i in range(UNKNOWNS):
        model[unknowns[i]] += step[i]
    set_held_components(draw, model)
    return model[THETA_E] > 0 and model[unknowns[3]] ** 2 + model[unknowns[4]] ** 2 < MAX_FREE_SIZE**2


@inlined
def _turned(x: Lanes, y: Lanes, angle: Lanes, growth: Lanes) -> tuple[Lanes, Lanes]:
    """A shear or an ellipticity, to first order."""
    return x * (1 + growth) - 2 * angle * y, y * (1 + growth) + 2 * angle * x


@inlined
def nudged(
    draw: Record, model: np.ndarray, shape: Shape, x: Lanes, y: Lanes, steps: tuple[Lanes, ...]
) -> tuple[Shape, tuple[Lanes, Lanes]]:
    """The shape, and the shear's kick at (x, y), after `steps` in the last three unknowns and in ln(held size)."""
    (e1, e2, cos, sin), (first, second, angle, growth) = shape, steps
    if draw.held == Held.ELLIPTICITY.value:
        e1, e2 = _turned(e1, e2, angle, growth)
        shear = shear_kick(x, y, model[GAMMA1] + first, model[GAMMA2] + second)
        return (e1, e2, cos - angle * sin, sin + angle * cos), shear
    shear_x, shear_y = shear_kick(x, y, double(model[GAMMA1]), double(model[GAMMA2]))
    return (e1 + first, e2 + second, cos, sin), _turned(shear_x, shear_y, angle, growth)
