"""Rays near an image, traced relative to its central ray.

The central ray's linear response already holds every halo's deflection and Hessian. What is left
is each deflector's departure from that, and halos fall into three tiers by how much it matters:

- *near* halos, and the galaxies, are evaluated at every ray;
- *middle* halos vary smoothly over the image, so `flux` samples them at sixteen rays and interpolates;
- the rest stay folded in the linear response.
"""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from quadpk.simulate.kernel.halos import tnfw
from quadpk.simulate.kernel.simd.inner_functions import compiled, inlined
from quadpk.simulate.kernel.simd.lanes import (
    WIDTH,
    Lanes,
    Record,
    double,
    lane,
    largest,
    load,
    load_one_per_quad,
    maximum,
    minimum,
    shuffler,
    single,
    store,
    true_lanes,
)
from quadpk.simulate.kernel.tracing.macromodel import nonlinear_kick, series_length
from quadpk.simulate.kernel.tracing.rays import from_halos

# These set the accuracy, and were chosen against the brute-force reference (benchmarks/accuracy.py).
FOLDING_TOLERANCE = 1.5e-5  # the flux error expected of a halo that stays folded
NEAR_TOLERANCE = 4e-4  # and of a middle halo
_IMAGE_FORMING_CONVERGENCE = 0.07  # a magnified κ̄ that gives a second image its square in flux
_BEAM_RADIUS = 2.2  # in σ of the image
# Past these, for one image, the tolerances are raised.
_MAX_NEAR = 1000
MAX_DEFLECTORS = 16384

_first_corner, _last_corner = shuffler([0] * WIDTH), shuffler([WIDTH - 1] * WIDTH)

Rows = tuple[tuple[float, ...], tuple[float, ...]]
DEFLECTOR = np.dtype(
    [
        ("plane", "i4"),
        ("halo", "i4"),  # −1 for a plane's galaxies
        *[(name, "f4") for name in ("dx", "dy", "xx", "xy", "yy")],
        ("reach", "f4"),  # how far a compact halo can throw a ray on the source plane; else zero
        ("steepness", "f4"),  # the same per arcsec from its centre
        ("is_near", "i4"),
        ("kick_x", "f8"),
        ("kick_y", "f8"),
    ],
    align=True,
)
IMAGE = np.dtype(
    [
        ("stretch", "f4", 4),  # how much larger than the source an image is, at most
        ("extent", "f4", 4),  # the size of source for which its deflectors are chosen
        ("folding_tolerance", "f4", 4),
        ("near_tolerance", "f4", 4),
        ("near_count", "i4", 4),
        ("count", "i4", 4),
    ]
)


@inlined
def _stretch_on(plane: Record, stretch: Lanes) -> Lanes:
    """Behind the lens the beam narrows to the source's own size."""
    return 1 + (stretch - 1) * min(plane.lever, 1.0)


@inlined
def _add(scene: Record, image: int, plane_index: int, halo: int, is_near: bool) -> None:
    images = scene.images[0]
    if images.count[image] < MAX_DEFLECTORS:
        deflector = scene.deflectors[image, images.count[image]]
        deflector.plane, deflector.halo, deflector.is_near = plane_index, halo, is_near
    images.count[image] += 1
    images.near_count[image] += is_near


@compiled
def select_deflectors(scene: Record, planes: np.ndarray) -> None:
    """List each image's near and middle deflectors, in plane order.

    Over a beam of size s, a halo's shear departs from a constant by about κ̄ (s/d)², and from the
    interpolation by κ̄ (s/d)⁶. The image's stretch magnifies what that does to the flux. A halo with
    a large magnified κ̄ is near at any distance, since it makes an image of its own.
    """
    images, halos = scene.images[0], scene.halos
    while True:
        images.count[:] = 0
        images.near_count[:] = 0
        for index in range(len(planes) - 1):
            plane = planes[index]
            stretch = _stretch_on(plane, load_one_per_quad(images.stretch, 0))
            size = stretch * load_one_per_quad(images.extent, 0)
            gain = stretch * plane.lever
            middle_term = gain * size * size / load_one_per_quad(images.folding_tolerance, 0)
            near_gain = gain / load_one_per_quad(images.near_tolerance, 0)
            image_term = near_gain * (NEAR_TOLERANCE / _IMAGE_FORMING_CONVERGENCE)
            x, y = load(plane.x, 0), load(plane.y, 0)
            for i in range(plane.first_halo, plane.end_halo, 4):
                dx, dy = from_halos(halos, i, x, y)
                squared, mean = dx * dx + dy * dy, load(scene.convergences, 4 * i)
                chosen = true_lanes(mean * (middle_term + image_term * squared) > squared)
                if chosen:
                    closeness = minimum(_BEAM_RADIUS**2 * size * size / squared, 1.5)
                    near = true_lanes(mean * (near_gain * closeness * closeness * closeness + image_term) > 1)
                    while chosen:
                        k = trailing_zeros(chosen)
                        _add(scene, k >> 2, index, i + (k & 3), near >> k & 1 == 1)
                        chosen &= chosen - 1
            if plane.is_main or plane.satellites:
                for image in range(4):
                    _add(scene, image, index, -1, True)
        overflowed = False
        for image in range(4):
            if images.count[image] > MAX_DEFLECTORS:
                images.folding_tolerance[image] *= 2 * images.count[image] / MAX_DEFLECTORS
                overflowed = True
            if images.near_count[image] > _MAX_NEAR:
                images.near_tolerance[image] *= 3
                overflowed = True
        if not overflowed:
            return


@compiled
def anchor_deflectors(scene: Record, planes: np.ndarray, draw: Record, model: np.ndarray, image: int) -> bool:
    """Record what the linear response already holds of each. Returns whether any could split the image."""
    images, halos, splits = scene.images[0], scene.halos, False
    near_count = 0
    for index, near in enumerate(scene.deflectors[image, : images.count[image]]):
        scene.near_indices[near_count] = index
        near_count += near.is_near
        plane, halo = planes[near.plane], near.halo
        x, y = plane.x[4 * image], plane.y[4 * image]
        near.reach = 0
        if halo < 0:
            kick_x, kick_y = nonlinear_kick(
                double(x), double(y), plane, draw, model, series_length(model), single(0)
            )
            near.dx, near.dy, near.kick_x, near.kick_y = x, y, lane(kick_x, 0), lane(kick_y, 0)
            near.xx, near.xy = plane.smooth_xx[4 * image], plane.smooth_xy[4 * image]
            near.yy = plane.smooth_yy[4 * image]
            continue
        near.dx, near.dy = x - halos[tnfw.X, halo], y - halos[tnfw.Y, halo]
        mean, radial = tnfw.mean_convergence(single(near.dx**2 + near.dy**2), *tnfw.profile(halos, halo))
        xx, xy, yy = tnfw.hessian(single(near.dx), single(near.dy), mean, radial)
        near.xx, near.xy, near.yy = lane(xx, 0), lane(xy, 0), lane(yy, 0)
        near.kick_x, near.kick_y = lane(mean, 0) * near.dx, lane(mean, 0) * near.dy
        if not near.is_near:
            continue
        stretch = _stretch_on(plane, images.stretch[image])
        near.steepness = tnfw.steepest_throw(halos, halo, plane.lever)
        if near.steepness * stretch > 1:
            near.reach = tnfw.farthest_throw(halos, halo, plane.lever)
            splits |= math.hypot(near.dx, near.dy) < 1.5 * stretch * (near.reach + 4 * images.extent[image])
    return splits


@inlined
def rows_on(plane: Record, image: int) -> Rows:
    x, y, i = plane.row_x, plane.row_y, 4 * image
    return (x[i], x[i + 1], x[i + 2], x[i + 3]), (y[i], y[i + 1], y[i + 2], y[i + 3])


@inlined
def offset(rows: Rows, constants: np.ndarray, tile: int) -> tuple[Lanes, Lanes]:
    """Where a tile's rays cross the plane that has `rows`, relative to the central ray."""
    (x, y), start = rows, 4 * tile * WIDTH
    a, b = load(constants, start), load(constants, start + WIDTH)
    c, d = load(constants, start + 2 * WIDTH), load(constants, start + 3 * WIDTH)
    return (x[0] * a + x[1] * b) + (x[2] * c + x[3] * d), (y[0] * a + y[1] * b) + (y[2] * c + y[3] * d)


@inlined
def _leave_plane(scene: Record, rows: Rows, tiles: int) -> None:
    """`rays.absorb_kick` of the summed kicks, with a ray in each lane."""
    (x, y), constants = rows, scene.constants
    for a in range(0, 4 * tiles * WIDTH, 4 * WIDTH):
        b, c, d = a + WIDTH, a + 2 * WIDTH, a + 3 * WIDTH
        kick_x, kick_y = load(scene.work, c), load(scene.work, d)
        store(constants, a, load(constants, a) - x[2] * kick_x - y[2] * kick_y)
        store(constants, b, load(constants, b) - x[3] * kick_x - y[3] * kick_y)
        store(constants, c, load(constants, c) + x[0] * kick_x + y[0] * kick_y)
        store(constants, d, load(constants, d) + x[1] * kick_x + y[1] * kick_y)


@inlined
def _reach_plane(scene: Record, rows: Rows, tiles: int) -> None:
    """`scene.work` gets each tile's x and y on the plane, and room to sum its kicks."""
    for tile in range(tiles):
        x, y = offset(rows, scene.constants, tile)
        for k, value in enumerate((x, y, single(0), single(0))):
            store(scene.work, (4 * tile + k) * WIDTH, value)


@inlined
def _position(work: np.ndarray, tile: int) -> tuple[Lanes, Lanes]:
    return load(work, 4 * tile * WIDTH), load(work, (4 * tile + 1) * WIDTH)


@inlined
def _add_kick(work: np.ndarray, tile: int, kick_x: Lanes, kick_y: Lanes) -> None:
    for k, kick in enumerate((kick_x, kick_y)):
        start = (4 * tile + 2 + k) * WIDTH
        store(work, start, load(work, start) + kick)


@inlined
def _pass_halo(scene: Record, near: Record, tiles: int) -> None:
    work, means = scene.work, scene.tile_convergences
    dx, dy, reach = single(near.dx), single(near.dy), near.reach
    for tile in range(tiles):  # three short loops overlap their iterations better than one long one
        x, y = _position(work, tile)
        squared = (x + dx) * (x + dx) + (y + dy) * (y + dy)
        store(means, tile * WIDTH, squared)
        if reach > 0 and true_lanes(squared < 0.25 * maximum(_first_corner(squared), _last_corner(squared))):
            scene.hidden[tile] += min(reach, near.steepness * math.sqrt(largest(squared)))
    profile = tnfw.profile(scene.halos, near.halo)
    for tile in range(tiles):
        store(means, tile * WIDTH, tnfw.mean_convergence(load(means, tile * WIDTH), *profile)[0])
    anchor_x, anchor_y = single(near.kick_x), single(near.kick_y)
    for tile in range(tiles):
        (x, y), mean = _position(work, tile), load(means, tile * WIDTH)
        kick_x = mean * (x + dx) - (anchor_x + near.xx * x + near.xy * y)
        kick_y = mean * (y + dy) - (anchor_y + near.xy * x + near.yy * y)
        _add_kick(work, tile, kick_x, kick_y)


@inlined
def _pass_galaxies(
    work: np.ndarray, near: Record, plane: Record, draw: Record, model: np.ndarray, tiles: int
) -> None:
    terms = series_length(model)
    for tile in range(tiles):
        offset_x, offset_y = _position(work, tile)
        x, y = double(offset_x), double(offset_y)
        all_x, all_y = nonlinear_kick(x + near.dx, y + near.dy, plane, draw, model, terms, single(0))
        kick_x = all_x - near.kick_x - near.xx * x - near.xy * y
        kick_y = all_y - near.kick_y - near.xy * x - near.yy * y
        _add_kick(work, tile, single(kick_x), single(kick_y))


@compiled
def shoot(
    scene: Record, planes: np.ndarray, draw: Record, model: np.ndarray, image: int, tiles: int, probing: bool
) -> None:
    """Carry the first `tiles` tiles of `scene.constants` past the near deflectors.

    When `probing`, the first tile passes the middle halos too.
    `scene.hidden` gets the reach of compact halos that lie between a tile's rays.
    """
    scene.hidden[:tiles] = 0
    current = -1
    for i in range(scene.images[0].count[image] if probing else scene.images[0].near_count[image]):
        near = scene.deflectors[image, i if probing else scene.near_indices[i]]
        if near.plane != current:
            if current >= 0:
                _leave_plane(scene, rows_on(planes[current], image), tiles)
            current = near.plane
            _reach_plane(scene, rows_on(planes[current], image), tiles)
        if near.halo >= 0:
            _pass_halo(scene, near, tiles if near.is_near else 1)
        else:
            _pass_galaxies(scene.work, near, planes[current], draw, model, tiles)
    _leave_plane(scene, rows_on(planes[current], image), tiles)
