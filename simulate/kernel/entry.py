"""One realization from draw to fluxes, in compiled code."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from quadpk.lenses import lens
from quadpk.models import halo_model
from quadpk.simulate.compiling import cached_entry_point, compile_elsewhere
from quadpk.simulate.kernel.flux.beam import DEFLECTOR, IMAGE, MAX_DEFLECTORS
from quadpk.simulate.kernel.flux.quadrature import BATCH, FRAME, MAX_TILES, magnify, principal_axes
from quadpk.simulate.kernel.halos.population import GROUP, INFALL_KNOTS, populate
from quadpk.simulate.kernel.simd.lanes import WIDTH, Record, compiled, lane, load, sum_over_quads
from quadpk.simulate.kernel.simd.randomness import STREAM
from quadpk.simulate.kernel.tracing.least_squares import FIT
from quadpk.simulate.kernel.tracing.planes import PLANE, PLANE_SPACING, centre_cone, lay_planes
from quadpk.simulate.kernel.tracing.solve import EXACT_SCATTER_ARCSEC, copy, find_images, solve_macromodel

from .halos import tnfw
from .interface import DRAW, MACROMODEL, RESULT, Outcome
from .tracing import rays


class Scene(NamedTuple):
    """All the memory that a realization needs. It describes the last one run."""

    halos: np.ndarray
    convergences: np.ndarray
    planes: np.ndarray
    smooth_planes: np.ndarray
    bundle: np.ndarray
    groups: np.ndarray
    stream: np.ndarray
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


def _aligned(shape: Any, dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def new_scene(halo_capacity: int) -> Scene:
    planes = int(lens.MAX_SOURCE_REDSHIFT / PLANE_SPACING) + lens.MAX_SATELLITES + 3
    columns = (
        (halo_capacity + planes * WIDTH) // 1024 * 1024 + 1024 + 9 * WIDTH
    )  # keeps the rows out of each other's cache sets
    return Scene(
        halos=_aligned((tnfw.HALO_FIELDS, columns), np.float32),
        convergences=_aligned(4 * columns, np.float32),
        planes=_aligned(planes, PLANE),
        smooth_planes=_aligned(lens.MAX_SATELLITES + 2, PLANE),
        bundle=_aligned(rays.BUNDLE_SIZE, np.float64),
        groups=_aligned(planes, GROUP),
        stream=_aligned(1, STREAM),
        infall_quartic=np.zeros((INFALL_KNOTS, len(halo_model.MASS_NODES_MSUN)), np.float32),
        fit=_aligned(1, FIT),
        models=np.zeros((3, len(MACROMODEL))),
        smooth_stretches=np.zeros((4, 2)),
        images=_aligned(1, IMAGE),
        deflectors=_aligned((4, MAX_DEFLECTORS), DEFLECTOR),
        frame=_aligned(1, FRAME),
        tiles=np.zeros((MAX_TILES, 4)),
        constants=_aligned(4 * BATCH * WIDTH, np.float32),
        hidden=np.zeros(BATCH),
        work=_aligned(max(4 * BATCH * WIDTH, 4 * rays.BLOCK), np.float32),
        tile_convergences=_aligned(BATCH * WIDTH, np.float32),
        near_indices=np.zeros(MAX_DEFLECTORS, np.int32),
    )


@compiled
def solve_without_halos(scene: Record, distances: np.ndarray, draw: Record, result: Record) -> int:
    """Screen the starts. Returns how many of `scene.smooth_planes` this traced."""
    planes = scene.smooth_planes[: lay_planes(scene.smooth_planes, draw, distances, np.bool_(False))]
    copy(result.halo_free_macromodel, draw.starts[0])
    solve_macromodel(scene, planes, draw, result.halo_free_macromodel, np.bool_(False))
    for image in range(4):
        _, scene.smooth_stretches[image, 0], scene.smooth_stretches[image, 1] = principal_axes(
            scene.bundle, image
        )
    return len(planes)


@compiled
def solve_with_halos(scene: Record, planes: np.ndarray, draw: Record, result: Record) -> None:
    copy(result.macromodel, result.halo_free_macromodel)
    copy(result.image_x, draw.image_x)
    copy(result.image_y, draw.image_y)
    result.scatter = solve_macromodel(scene, planes, draw, result.macromodel, np.bool_(True))
    result.source_x = 0.25 * lane(sum_over_quads(load(scene.bundle, rays.AT_SOURCE + rays.X)), 0)
    result.source_y = 0.25 * lane(sum_over_quads(load(scene.bundle, rays.AT_SOURCE + rays.Y)), 0)
    exact = result.scatter < EXACT_SCATTER_ARCSEC
    result.outcome = Outcome.EXACT.value if exact else find_images(scene, planes, draw, result)
    offset = math.hypot(result.macromodel[1] - draw.centre[0], result.macromodel[2] - draw.centre[1])
    if result.outcome <= Outcome.WITHIN_TOLERANCE.value and offset > draw.centre_within:
        result.outcome = Outcome.CENTRE_DISPLACED.value


def _realize(
    scene: Record,
    distances: np.ndarray,
    draws: np.ndarray,
    log_field: np.ndarray,
    log_c: np.ndarray,
    log_subhalos: np.ndarray,
    results: np.ndarray,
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
        centre_cone(planes, scene.smooth_planes[: solve_without_halos(scene, distances, draw, result)])
        result.halo_count, had_room = populate(
            scene, draw, planes, log_field[row], log_c[row], log_subhalos[row], result.cluster_counts
        )
        if not had_room:
            return row
        solve_with_halos(scene, planes, draw, result)
        result.mu[:] = np.nan
        if result.outcome <= Outcome.WITHIN_TOLERANCE.value:
            magnify(scene, planes, draw, result)
    return len(draws)


realize = cached_entry_point(_realize)


def fill_cache() -> None:
    """Compile `realize`, by running it on no rows."""
    tables = [np.zeros((0,) * dimensions, np.float32) for dimensions in (3, 3, 2)]
    realize(new_scene(0), np.zeros((0, 0)), np.zeros(0, DRAW), *tables, np.zeros(0, RESULT))


@cache
def ensure_cached() -> None:
    compile_elsewhere(realize, fill_cache)
