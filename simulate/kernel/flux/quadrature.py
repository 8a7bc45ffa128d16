"""Finite-source magnifications, by adaptive quadrature on the image plane.

An image's flux is all the light within its aperture that is nearer to it than to the other images
and to the lens's centre. That takes in the extra images that compact halos make, as a telescope does.

Tiles lie along the axes (u, v) of the image's stretch. Nine cover a smooth image. Rings of eight,
each three times wider, are added while light reaches the rim, or out to the aperture if a halo
could split the image. A tile is halved while the light it may hold, times how poorly its rays
resolve it, is above the tolerance.
"""

import math

import numpy as np

from quadpk.simulate.kernel.interface import CENTER_X, CENTER_Y
from quadpk.simulate.kernel.simd.elementary import exp
from quadpk.simulate.kernel.simd.inner_functions import compiled, inlined
from quadpk.simulate.kernel.simd.lanes import (
    WIDTH,
    Lanes,
    Record,
    lane,
    largest,
    load,
    maximum,
    minimum,
    single,
    smallest,
    sqrt,
    store,
    total,
    where,
)
from quadpk.simulate.kernel.tracing import rays
from quadpk.simulate.kernel.tracing.rays import jacobian
from quadpk.simulate.kernel.tracing.unknowns import Held

from .beam import (
    FOLDING_TOLERANCE,
    NEAR_TOLERANCE,
    anchor_deflectors,
    offset,
    rows_on,
    select_deflectors,
    shoot,
)
from .tiles import CUSP_ERROR, WEIGHTS, along_both_axes, judge, nodes

MAX_TILES = 8192  # for one image; tiles are refined breadth first, so running out is graceful
BATCH = 16
_TILE_HALF_WIDTH = 1.4  # in source σ
_MIN_STRETCH, _MAX_STRETCH = 1e-4, 40.0
_NEAR_CRITICAL_STRETCH = 15.0  # past it, any halo may split an image

# Shares of an image's flux.
_TILE_TOLERANCE = 1e-2  # compared with a pessimistic bound
_RIM_TOLERANCE = 3e-3
_STRAY_TOLERANCE = 5e-3
# The tolerance grows once tiles × near deflectors passes this. That bounds the time for one image,
# and costs accuracy only where halos shatter it, and scatter its flux by tens of percent.
_EFFORT_SCALE = 1.2e4

# The middle halos are sampled at Gauss-Hermite nodes, so the interpolation's error averages out over the source.
_probe_nodes = np.polynomial.hermite_e.hermegauss(4)[0]
_PROBE_U, _PROBE_V = along_both_axes(_probe_nodes)
_to_powers = np.linalg.inv(np.vander(_probe_nodes, increasing=True))
_PROBE_TO_POWERS = np.kron(_to_powers, _to_powers).T.astype(np.float32).copy()
_PROBE_REACH = 4.5
_ATTEMPTS = 3

# One image while it is being integrated. (u, v) are measured from its central ray.
FRAME = np.dtype(
    [
        ("bicubic", "f4", (2, WIDTH)),  # the middle halos' shift on the source plane
        ("borders", "f4", (4, 3)),  # unit normal and distance
        *[
            (name, "f4")
            for name in ("cos", "sin", "along", "across", "aperture", "inside", "probe_u", "probe_v")
        ],
        *[(name, "f4") for name in ("centre_u", "centre_v", "miss_x", "miss_y", "rim_u", "rim_v")],
        *[(name, "f8") for name in ("sigma", "share", "tolerance", "mu", "rim_light", "stray_light")],
        *[(name, "f8") for name in ("sixth_moment_u", "sixth_moment_v")],
        *[(name, "i8") for name in ("image", "count", "done")],
    ]
)


@inlined
def _limited(stretch: float) -> float:
    return min(max(stretch, _MIN_STRETCH), _MAX_STRETCH)


@inlined
def principal_axes(bundle: np.ndarray, image: int) -> tuple[float, float, float]:
    """The angle of an image's long axis, and its stretch along and across it."""
    a, b, c, d = jacobian(bundle, image)
    xx, xy, yy = a * a + c * c, a * b + c * d, b * b + d * d
    squeeze = math.sqrt(0.5 * (xx + yy) + math.sqrt(0.25 * (xx - yy) ** 2 + xy * xy))
    along = squeeze / (abs(a * d - b * c) + 1e-30)
    return 0.5 * math.atan2(-2 * xy, yy - xx), _limited(along), _limited(1 / squeeze)


@inlined
def _beyond_border(frame: Record, u: Lanes, v: Lanes) -> Lanes:
    beyond = sqrt(u * u + v * v) - frame.aperture
    for k in range(4):
        beyond = maximum(beyond, u * frame.borders[k, 0] + v * frame.borders[k, 1] - frame.borders[k, 2])
    return beyond


@inlined
def _may_cross_border(frame: Record, u: float, v: float, half_u: float, half_v: float) -> bool:
    return math.sqrt((abs(u) + half_u) ** 2 + (abs(v) + half_v) ** 2) > frame.inside


@compiled
def _push(tiles: np.ndarray, frame: Record, u: float, v: float, half_u: float, half_v: float) -> None:
    if _may_cross_border(frame, u, v, half_u, half_v):
        beyond = _beyond_border(frame, *nodes(u, v, half_u, half_v))
        if smallest(beyond) > 0.1 * (largest(beyond) - smallest(beyond)):
            return
    i = frame.count
    tiles[i, 0], tiles[i, 1], tiles[i, 2], tiles[i, 3] = u, v, half_u, half_v
    frame.count += half_u > 0 and half_v > 0


@inlined
def _push_ring(tiles: np.ndarray, frame: Record, limit: float) -> None:
    inner_u, inner_v = frame.rim_u, frame.rim_v
    frame.rim_u, frame.rim_v = max(min(3 * inner_u, limit), inner_u), max(min(3 * inner_v, limit), inner_v)
    for i in range(-1, 2):
        for j in range(-1, 2):
            if i or j:
                half_u = 0.5 * (frame.rim_u - inner_u) if i else inner_u
                half_v = 0.5 * (frame.rim_v - inner_v) if j else inner_v
                u, v = (
                    frame.centre_u + i * (frame.rim_u - half_u),
                    frame.centre_v + j * (frame.rim_v - half_v),
                )
                _push(tiles, frame, u, v, half_u, half_v)


@inlined
def _aim(constants: np.ndarray, tile: int, frame: Record, u: Lanes, v: Lanes) -> None:
    x, y = u * frame.cos - v * frame.sin, u * frame.sin + v * frame.cos
    for k, constant in enumerate((x, y, single(0), single(0))):
        store(constants, (4 * tile + k) * WIDTH, constant)


@inlined
def _in_frame(frame: Record, x: float, y: float) -> tuple[float, float]:
    return x * frame.cos + y * frame.sin, y * frame.cos - x * frame.sin


@inlined
def _face_image(scene: Record, draw: Record, result: Record, image: int) -> None:
    frame = scene.frame[0]
    angle, frame.along, frame.across = principal_axes(scene.bundle, image)
    frame.image, frame.cos, frame.sin = image, math.cos(angle), math.sin(angle)
    frame.inside = frame.aperture = draw.aperture
    for k in range(4):  # the image's own place holds the border with the lens's centre
        dx = (result.macromodel[CENTER_X] if k == image else result.image_x[k]) - result.image_x[image]
        dy = (result.macromodel[CENTER_Y] if k == image else result.image_y[k]) - result.image_y[image]
        distance = math.sqrt(dx * dx + dy * dy)
        frame.borders[k, 0], frame.borders[k, 1] = _in_frame(frame, dx / distance, dy / distance)
        frame.borders[k, 2], frame.inside = distance / 2, min(frame.inside, distance / 2)
    smooth_mu = scene.smooth_stretches[image, 0] * scene.smooth_stretches[image, 1]
    frame.tolerance = _TILE_TOLERANCE * min(max(frame.along * frame.across, 0.2 * smooth_mu), smooth_mu)


@inlined
def _face_source(scene: Record, draw: Record, result: Record, source: int) -> None:
    """Centre the tiles where the linear response puts this component's image."""
    frame, bundle, sigma = scene.frame[0], scene.bundle, draw.source_sigma[source]
    frame.miss_x = bundle[rays.AT_SOURCE + rays.X + 4 * frame.image] - result.source_x
    frame.miss_y = (
        bundle[rays.AT_SOURCE + rays.Y + 4 * frame.image] - result.source_y - draw.source_offset_y[source]
    )
    a, b, c, d = jacobian(bundle, frame.image)
    x, y = b * frame.miss_y - d * frame.miss_x, c * frame.miss_x - a * frame.miss_y
    determinant = math.copysign(
        max(abs(a * d - b * c), 2 * math.sqrt(x * x + y * y) / draw.aperture), a * d - b * c
    )
    frame.centre_u, frame.centre_v = _in_frame(frame, x / determinant, y / determinant)
    frame.rim_u, frame.rim_v = _TILE_HALF_WIDTH * sigma * frame.along, _TILE_HALF_WIDTH * sigma * frame.across
    frame.sigma, frame.share, frame.count, frame.done = sigma, draw.source_share[source], 0, 0


@compiled
def _probe_middle_halos(scene: Record, planes: np.ndarray, draw: Record, model: np.ndarray) -> None:
    frame, constants = scene.frame[0], scene.constants
    for tile in range(2):
        _aim(constants, tile, frame, frame.probe_u * load(_PROBE_U, 0), frame.probe_v * load(_PROBE_V, 0))
    shoot(scene, planes, draw, model, frame.image, np.int64(2), np.bool_(True))
    all_x, all_y = offset(rows_on(planes[-1], frame.image), constants, 0)
    near_x, near_y = offset(rows_on(planes[-1], frame.image), constants, 1)
    for axis, shift in enumerate((all_x - near_x, all_y - near_y)):
        powers = single(0)
        for k in range(WIDTH):
            powers += lane(shift, k) * load(_PROBE_TO_POWERS, k * WIDTH)
        store(frame.bicubic, axis * WIDTH, powers)


@inlined
def _prepare_deflectors(
    scene: Record, planes: np.ndarray, draw: Record, model: np.ndarray, image: int
) -> bool:
    """Returns whether any could split the image.

    The middle halos' shift is zero at the central ray. Where its interpolation is a source's width out even there,
    the image would be lost, so more halos become near ones. The paper's galaxy keeps the rows that its banks have.
    """
    frame, tries = scene.frame[0], 1 + 2 * (draw.held == Held.ALONG_LINE.value)
    while True:
        splits, tries = anchor_deflectors(scene, planes, draw, model, image), tries - 1
        _probe_middle_halos(scene, planes, draw, model)
        if not (tries and math.hypot(frame.bicubic[0, 0], frame.bicubic[1, 0]) > draw.source_sigma[0]):
            return splits
        scene.images[0].near_tolerance[image] *= 0.01
        select_deflectors(scene, planes)


@inlined
def _middle_shift(frame: Record, axis: int, u: Lanes, v: Lanes) -> Lanes:
    u = minimum(maximum(u * (1 / frame.probe_u), -_PROBE_REACH), _PROBE_REACH)
    v = minimum(maximum(v * (1 / frame.probe_v), -_PROBE_REACH), _PROBE_REACH)
    shift, c = single(0), frame.bicubic[axis]
    for k in (12, 8, 4, 0):
        shift = shift * v + (c[k] + u * (c[k + 1] + u * (c[k + 2] + u * c[k + 3])))
    return shift


@inlined
def _accept_or_halve(scene: Record, source_plane: Record, tile: int) -> None:
    frame, tiles = scene.frame[0], scene.tiles
    i, sigma = frame.done + tile, frame.sigma
    middle_u, middle_v, half_u, half_v = tiles[i, 0], tiles[i, 1], tiles[i, 2], tiles[i, 3]
    u, v = nodes(middle_u, middle_v, half_u, half_v)
    x, y = offset(rows_on(source_plane, frame.image), scene.constants, tile)
    x = (x + _middle_shift(frame, 0, u, v) + frame.miss_x) * (1 / sigma)
    y = (y + _middle_shift(frame, 1, u, v) + frame.miss_y) * (1 / sigma)
    light, weight = (
        exp(-0.5 * (x * x + y * y)) * load(WEIGHTS, 0),
        frame.share * half_u * half_v / (2 * np.pi * sigma**2),
    )
    brightness, error_u, error_v = judge(x, y, scene.hidden[tile] / sigma)
    unseen = 0.5 * CUSP_ERROR * scene.hidden[tile] / sigma
    if _may_cross_border(frame, middle_u, middle_v, half_u, half_v):
        beyond = _beyond_border(frame, u, v)
        light = where(beyond < 0, light, 0)
        unseen += 0.05 * (largest(beyond) > 0.1 * (smallest(beyond) - largest(beyond)))

    error = 4 * weight * brightness * min(error_u + error_v + unseen, 1.0)
    effort = frame.count * (10 + scene.images[0].near_count[frame.image]) / _EFFORT_SCALE
    if error > frame.tolerance * (1 + effort * effort) and frame.count + 2 < MAX_TILES:
        halve_u = half_u > half_v if unseen > error_u + error_v else error_u > error_v
        du, dv = (0.5 * half_u, 0.0) if halve_u else (0.0, 0.5 * half_v)
        _push(tiles, frame, middle_u - du, middle_v - dv, half_u - du, half_v - dv)
        _push(tiles, frame, middle_u + du, middle_v + dv, half_u - du, half_v - dv)
    else:
        frame.mu += weight * total(light)
        frame.sixth_moment_u += weight * total(light * (u * u * u) * (u * u * u))
        frame.sixth_moment_v += weight * total(light * (v * v * v) * (v * v * v))
        stray = (abs(u) > 3 * frame.probe_u) | (abs(v) > 3 * frame.probe_v)
        frame.stray_light += weight * total(where(stray, light, 0))
        on_rim = (abs(u - frame.centre_u) > 0.9 * frame.rim_u) | (abs(v - frame.centre_v) > 0.9 * frame.rim_v)
        frame.rim_light += weight * total(where(on_rim, light, 0))


@compiled
def _integrate(scene: Record, planes: np.ndarray, draw: Record, model: np.ndarray, splits: bool) -> None:
    """Add one source component's light to the frame's sums."""
    frame, tiles = scene.frame[0], scene.tiles
    limit, earlier_mu = np.float32(frame.aperture + abs(frame.centre_u) + abs(frame.centre_v)), frame.mu
    _push(
        tiles,
        frame,
        np.float64(frame.centre_u),
        np.float64(frame.centre_v),
        np.float64(frame.rim_u),
        np.float64(frame.rim_v),
    )
    while True:
        _push_ring(tiles, frame, limit)
        covered = not min(frame.rim_u, frame.rim_v) < limit
        if splits and not covered:
            continue
        frame.rim_light = 0.0
        while frame.done < frame.count:
            batch = min(BATCH, frame.count - frame.done)
            for tile in range(batch):
                i = frame.done + tile
                _aim(scene.constants, tile, frame, *nodes(tiles[i, 0], tiles[i, 1], tiles[i, 2], tiles[i, 3]))
            shoot(scene, planes, draw, model, frame.image, batch, np.bool_(False))
            for tile in range(batch):
                _accept_or_halve(scene, planes[-1], tile)
            frame.done += batch
        if (
            covered
            or frame.count + 9 > MAX_TILES
            or frame.rim_light < _RIM_TOLERANCE * (frame.mu - earlier_mu)
        ):
            return


@inlined
def _widen_probe(frame: Record, images: Record, draw: Record) -> bool:
    """If light lay beyond the probe, among other halos: along an arc, or in a second image."""
    # A Gaussian's σ from the sixth moment, since the interpolation's error is in the tails.
    size_u = (frame.sixth_moment_u / (15 * frame.mu + 1e-30)) ** (1 / 6)
    size_v = (frame.sixth_moment_v / (15 * frame.mu + 1e-30)) ** (1 / 6)
    too_wide = max(size_u / frame.probe_u, size_v / frame.probe_v) > 1.2
    if not (too_wide and frame.stray_light > _STRAY_TOLERANCE * frame.mu):
        return False
    frame.probe_u, frame.probe_v, image = max(size_u, size_v, frame.probe_u), size_v, frame.image
    images.stretch[image] = max(images.stretch[image], min(frame.probe_u / draw.source_sigma[0], frame.mu))
    images.extent[image] = frame.probe_u / images.stretch[image]
    return True


@compiled
def magnify(scene: Record, planes: np.ndarray, draw: Record, result: Record) -> None:
    """Set `result.mu`, for the rays that `scene` last traced."""
    images, frame = scene.images[0], scene.frame[0]
    for image in range(4):
        without_halos = min(scene.smooth_stretches[image, 0], 10.0)
        images.stretch[image] = max(principal_axes(scene.bundle, image)[1], without_halos)
        images.extent[image] = draw.source_sigma[0] + 0.4 * draw.source_offset_y[1]
        images.folding_tolerance[image], images.near_tolerance[image] = FOLDING_TOLERANCE, NEAR_TOLERANCE
    select_deflectors(scene, planes)
    for image in range(4):
        _face_image(scene, draw, result, image)
        frame.probe_u, frame.probe_v = images.stretch[image] * images.extent[image], 0
        for attempt in range(_ATTEMPTS):
            frame.probe_v = max(frame.probe_v, frame.across * images.extent[image], 0.3 * frame.probe_u)
            splits = _prepare_deflectors(scene, planes, draw, result.macromodel, image)
            splits |= images.stretch[image] > _NEAR_CRITICAL_STRETCH
            frame.mu = frame.stray_light = frame.sixth_moment_u = frame.sixth_moment_v = 0.0
            for source in range(draw.source_count):
                _face_source(scene, draw, result, source)
                _integrate(scene, planes, draw, result.macromodel, splits)
            result.mu[image] = frame.mu
            if attempt == _ATTEMPTS - 1 or not _widen_probe(frame, images, draw):
                break
            select_deflectors(scene, planes)
