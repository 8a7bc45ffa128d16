"""Which of the macromodel's parameters are solved for, and how the others follow.

Four images give six equations, for θ_E, the centre and three of the four components of shear and ellipticity.
The paper's galaxy *holds* the shear's size. The weighted one holds the ellipticity's component along
the line on which its solutions lie, and solves for the component across it.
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
from quadpk.simulate.kernel.simd.inner_functions import compiled, inlined
from quadpk.simulate.kernel.simd.lanes import Lanes, Record, double

from .macromodel import Shape, shear_kick
from .multipoles import major_axis


class Held(IntEnum):
    SHEAR = 0
    ALONG_LINE = 1


UNKNOWNS = 6
MAX_FREE_SIZE = 0.8  # as an ellipticity, an axis ratio of 0.11; the series needs all its terms there


@compiled
def set_held_components(draw: Record, model: np.ndarray) -> None:
    """A held shear's, from its size and angle."""
    if draw.held == Held.SHEAR.value:
        angle, size = 2 * model[SHEAR_ANGLE], model[SHEAR]
        model[GAMMA1], model[GAMMA2] = size * math.cos(angle), size * math.sin(angle)


@inlined
def set_free_size_and_angle(draw: Record, model: np.ndarray) -> None:
    """No ray needs them, so they wait until the solve ends."""
    model[ELLIPTICITY] = math.hypot(model[E1], model[E2])
    model[POSITION_ANGLE] = major_axis(draw, model[E1], model[E2])
    if draw.held == Held.ALONG_LINE.value:
        model[SHEAR] = math.hypot(model[GAMMA1], model[GAMMA2])
        model[SHEAR_ANGLE] = 0.5 * math.atan2(model[GAMMA2], model[GAMMA1])


@inlined
def take_step(draw: Record, model: np.ndarray, step: np.ndarray) -> bool:
    """Add `step` to the unknowns. Returns whether the model is still within its limits."""
    model[THETA_E] += step[0]
    model[CENTER_X] += step[1]
    model[CENTER_Y] += step[2]
    if draw.held == Held.ALONG_LINE.value:
        model[GAMMA1] += step[3]
        model[GAMMA2] += step[4]
        model[E1] += step[5] * draw.across[0]
        model[E2] += step[5] * draw.across[1]
    else:
        model[E1] += step[3]
        model[E2] += step[4]
        model[SHEAR_ANGLE] += step[5]
        set_held_components(draw, model)
    return model[THETA_E] > 0 and model[E1] ** 2 + model[E2] ** 2 < MAX_FREE_SIZE**2


@inlined
def nudged(
    draw: Record, model: np.ndarray, shape: Shape, x: Lanes, y: Lanes, steps: tuple[Lanes, ...]
) -> tuple[Shape, tuple[Lanes, Lanes]]:
    """The shape, and the shear's kick at (x, y), after `steps` in the last three unknowns and in ln(held shear)."""
    (e1, e2), (first, second, third, growth) = shape, steps
    if draw.held == Held.ALONG_LINE.value:
        shear = shear_kick(draw, x, y, model[GAMMA1] + first, model[GAMMA2] + second)
        return (e1 + third * draw.across[0], e2 + third * draw.across[1]), shear
    x, y = shear_kick(draw, x, y, double(model[GAMMA1]), double(model[GAMMA2]))
    return (e1 + first, e2 + second), (x * (1 + growth) - 2 * third * y, y * (1 + growth) + 2 * third * x)
