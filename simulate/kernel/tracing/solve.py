"""The solve rule: which macromodel a realization gets, and whether it counts as solved."""

import math

import numpy as np

from quadpk.simulate.kernel.interface import Outcome
from quadpk.simulate.kernel.simd.inner_functions import compiled, inlined
from quadpk.simulate.kernel.simd.lanes import Record, copy

from . import rays
from .least_squares import linearise, minimise
from .rays import jacobian, retrace, source_scatter, trace
from .unknowns import set_free_size_and_angle, set_held_components

EXACT_SCATTER_ARCSEC = 1e-5
_MAX_TRACES = 16
_COLD_DAMPING, _WARM_DAMPING = 1e-2, 1e-4


@inlined
def take_start(draw: Record, model: np.ndarray, start: int) -> None:
    copy(model, draw.starts[start])
    set_held_components(draw, model)


@compiled
def _descend(scene: Record, planes: np.ndarray, draw: Record, model: np.ndarray) -> float:
    """Alternate linearised fits and exact traces from `model`, with which the bundle has been traced.

    Returns the scatter, and leaves the bundle traced with the final model.
    """
    bundle, trial = scene.bundle, scene.models[0]
    scatter, needs_fit = source_scatter(bundle), True
    for _ in range(_MAX_TRACES):
        if needs_fit:
            if scatter < EXACT_SCATTER_ARCSEC:
                return scatter
            linearise(scene.fit[0], bundle, draw, model)
            copy(trial, model)
            if minimise(scene.fit[0], bundle, draw, trial, _WARM_DAMPING) > 0.99 * scatter:
                return scatter
        else:  # the step outran the linearisation
            for i in range(len(model)):
                trial[i] = 0.5 * (trial[i] + model[i])
            set_held_components(draw, trial)
        retrace(scene, planes, draw, trial)
        needs_fit = source_scatter(bundle) < scatter
        if needs_fit:
            scatter = source_scatter(bundle)
            copy(model, trial)
    if not needs_fit:
        retrace(scene, planes, draw, model)
    return scatter


@compiled
def _try_starts(scene: Record, planes: np.ndarray, draw: Record, model: np.ndarray, scatter: float) -> float:
    """Replace `model` by the first start that reaches an exact solve, else by the best if that is better."""
    bundle, traced, candidate = scene.bundle, scene.models[1], scene.models[2]
    copy(traced, model)
    for start in range(draw.start_count):
        if scatter < EXACT_SCATTER_ARCSEC:
            break
        linearise(scene.fit[0], bundle, draw, traced)
        take_start(draw, candidate, start)
        if minimise(scene.fit[0], bundle, draw, candidate, _COLD_DAMPING) > 0.9 * scatter:
            continue
        retrace(scene, planes, draw, candidate)
        reached = _descend(scene, planes, draw, candidate)
        copy(traced, candidate)
        if reached < scatter:
            scatter = reached
            copy(model, candidate)
    if source_scatter(bundle) != scatter:
        retrace(scene, planes, draw, model)
    return scatter


@compiled
def solve_macromodel(scene: Record, planes: np.ndarray, draw: Record, model: np.ndarray, warm: bool) -> float:
    """Solve for `model` in place, from itself first if `warm`. Returns the rms source-plane scatter."""
    trace(scene, planes, draw, model, draw.image_x, draw.image_y)
    scatter = _try_starts(
        scene, planes, draw, model, _descend(scene, planes, draw, model) if warm else np.inf
    )
    set_free_size_and_angle(draw, model)
    return scatter


@compiled
def find_images(scene: Record, planes: np.ndarray, draw: Record, result: Record) -> int:
    """After an inexact solve, move the rays to the true images of the mean source by Newton's method."""
    bundle, x, y = scene.bundle, result.image_x, result.image_y
    for _ in range(_MAX_TRACES):
        worst_miss = farthest = 0.0
        for image in range(4):
            miss_x = result.source_x - bundle[rays.AT_SOURCE + rays.X + 4 * image]
            miss_y = result.source_y - bundle[rays.AT_SOURCE + rays.Y + 4 * image]
            worst_miss = max(worst_miss, math.hypot(miss_x, miss_y))
            moved = math.hypot(x[image] - draw.image_x[image], y[image] - draw.image_y[image])
            farthest = max(farthest, moved / draw.position_tolerance[image])
        if worst_miss < EXACT_SCATTER_ARCSEC:
            return Outcome.WITHIN_TOLERANCE.value if farthest <= 1 else Outcome.IMAGE_DISPLACED.value
        if farthest > 1.5:
            return Outcome.IMAGE_DISPLACED.value
        for image in range(4):
            miss_x = result.source_x - bundle[rays.AT_SOURCE + rays.X + 4 * image]
            miss_y = result.source_y - bundle[rays.AT_SOURCE + rays.Y + 4 * image]
            a, b, c, d = jacobian(bundle, image)
            dx, dy = (d * miss_x - b * miss_y) / (a * d - b * c), (a * miss_y - c * miss_x) / (a * d - b * c)
            shrink = min(1.0, 0.8 * draw.position_tolerance[image] / (math.hypot(dx, dy) + 1e-30))
            x[image] += shrink * dx
            y[image] += shrink * dy
        trace(scene, planes, draw, result.macromodel, x, y)
    return Outcome.IMAGE_LOST.value
