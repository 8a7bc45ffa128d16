"""One realization from draw to fluxes, in compiled code."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from quadpk.simulate.kernel.flux.quadrature import magnify, principal_axes
from quadpk.simulate.kernel.halos.population import populate
from quadpk.simulate.kernel.simd.inner_functions import compiled
from quadpk.simulate.kernel.simd.lanes import Record, copy
from quadpk.simulate.kernel.tracing import rays
from quadpk.simulate.kernel.tracing.planes import centre_cone, lay_planes
from quadpk.simulate.kernel.tracing.solve import (
    EXACT_SCATTER_ARCSEC,
    find_images,
    solve_macromodel,
    take_start,
)
from quadpk.simulate.kernel.tracing.unknowns import Held
from quadpk.simulate.kernel.tracing.weighing import mean_ray, weigh

from .interface import CENTER_X, CENTER_Y, Outcome


class Scene(NamedTuple):
    """All the memory that a realization needs. It describes the last one run."""

    drawn: np.ndarray  # whole only if `realize` is told to keep it
    halos: np.ndarray
    convergences: np.ndarray
    planes: np.ndarray
    smooth_planes: np.ndarray
    bundle: np.ndarray
    spare_bundle: np.ndarray
    groups: np.ndarray
    streams: np.ndarray
    infall_quartic: np.ndarray
    fit: np.ndarray
    models: np.ndarray
    smooth_stretches: np.ndarray
    images: np.ndarray
    deflectors: np.ndarray
    frame: np.ndarray
    tiles: np.ndarray
    constants: np.ndarray
    hidden: np.ndarray
    work: np.ndarray
    tile_convergences: np.ndarray
    near_indices: np.ndarray


@compiled
def solve_without_halos(scene: Record, distances: np.ndarray, draw: Record, result: Record) -> int:
    """Screen the starts. Returns how many of `scene.smooth_planes` this traced."""
    planes = scene.smooth_planes[: lay_planes(scene.smooth_planes, draw, distances, np.bool_(False))]
    take_start(draw, result.halo_free_macromodel, 0)
    solve_macromodel(scene, planes, draw, result.halo_free_macromodel, np.bool_(False))
    for image in range(4):
        _, scene.smooth_stretches[image, 0], scene.smooth_stretches[image, 1] = principal_axes(
            scene.bundle, image
        )
    return len(planes)


@compiled
def solve_with_halos(scene: Record, planes: np.ndarray, draw: Record, result: Record) -> None:
    """The bundle must have been traced without them."""
    smooth_x, smooth_y = mean_ray(scene.bundle, rays.AT_MAIN)
    copy(result.macromodel, result.halo_free_macromodel)
    copy(result.image_x, draw.image_x)
    copy(result.image_y, draw.image_y)
    result.scatter = solve_macromodel(scene, planes, draw, result.macromodel, np.bool_(True))
    result.source_x, result.source_y = mean_ray(scene.bundle, rays.AT_SOURCE)
    x, y = mean_ray(scene.bundle, rays.AT_MAIN)
    result.seen_centre[0] = result.macromodel[CENTER_X] - (x - smooth_x)
    result.seen_centre[1] = result.macromodel[CENTER_Y] - (y - smooth_y)
    exact = result.scatter < EXACT_SCATTER_ARCSEC
    if draw.held == Held.ALONG_LINE.value:
        result.outcome = Outcome.EXACT.value if exact else Outcome.INEXACT.value
        return
    result.outcome = Outcome.EXACT.value if exact else find_images(scene, planes, draw, result)
    offset = math.hypot(
        result.macromodel[CENTER_X] - draw.centre[0], result.macromodel[CENTER_Y] - draw.centre[1]
    )
    if result.outcome <= Outcome.WITHIN_TOLERANCE.value and offset > draw.centre_within:
        result.outcome = Outcome.CENTRE_DISPLACED.value


@njit(nogil=True, error_model="numpy", _nrt=False)
def realize(
    scene: Record,
    distances: np.ndarray,
    draws: np.ndarray,
    log_field: np.ndarray,
    log_c: np.ndarray,
    log_subhalos: np.ndarray,
    results: np.ndarray,
    keeps_drawn: bool,
) -> int:
    """Fill `results` in order. Returns how many it filled: it stops at one with more halos than `scene` holds."""
    planes, laid_for = scene.planes, np.nan
    for row in range(len(draws)):
        draw, result = draws[row], results[row]
        if draw.z_lens != laid_for:
            planes, laid_for = (
                scene.planes[: lay_planes(scene.planes, draw, distances, np.bool_(True))],
                draw.z_lens,
            )
        smooth_planes = scene.smooth_planes[: solve_without_halos(scene, distances, draw, result)]
        centre_cone(planes, smooth_planes)
        if not populate(
            scene, draw, planes, log_field[row], log_c[row], log_subhalos[row], result, keeps_drawn
        ):
            return row
        solve_with_halos(scene, planes, draw, result)
        result.mu[:] = np.nan
        if result.outcome == Outcome.EXACT.value and draw.held == Held.ALONG_LINE.value:
            weigh(scene, smooth_planes, draw, result)
        if result.outcome <= Outcome.WITHIN_TOLERANCE.value:
            magnify(scene, planes, draw, result)
    return len(draws)
