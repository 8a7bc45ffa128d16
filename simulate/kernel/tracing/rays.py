"""Exact multi-plane ray tracing of the four images, through every halo.

Each ray has one quad of the lanes, and meets four halos at a time. Beside it runs its linear
response: a nearby ray is labelled by four constants, its offset and slope before any lens, and its
offset on a plane is that plane's `row_x` and `row_y` times those constants. The rows' four numbers
also fill the ray's quad. The response is symplectic, so the same rows say how an extra kick on a
plane changes the constants (`absorb_kick`). The solve and the flux integrals both rest on that.
"""

import numpy as np

from quadpk.simulate.kernel.halos import tnfw
from quadpk.simulate.kernel.interface import GAMMA1, GAMMA2
from quadpk.simulate.kernel.simd.inner_functions import compiled, inlined
from quadpk.simulate.kernel.simd.lanes import (
    WIDTH,
    Lanes,
    Record,
    double,
    lane,
    load,
    load_into_each_quad,
    load_one_per_quad,
    quad_sum,
    shuffler,
    single,
    store,
    sum_over_quads,
    true_lanes,
)

from .macromodel import DIFFERENCE_STEP, nonlinear_kick, series_length, shear_kick
from .multipoles import expand

# Rows of a float64 array of lanes: the bundle as it leaves the main plane's halos, then at the source.
AT_MAIN, AT_SOURCE = 0, 8 * WIDTH
X, Y, ROW_X, ROW_Y = 0, WIDTH, 2 * WIDTH, 3 * WIDTH
BUNDLE_SIZE = 12 * WIDTH
BLOCK = 256  # halos
_STALE_HESSIAN = 3e-6  # for one plane; over them all, about 0.03% of a tenfold magnification

UNIT = np.tile(np.eye(4), 4)  # row k is one in lane k of each quad
_QUAD_START = np.arange(WIDTH) & ~3
first_of_quad, second_of_quad, third_of_quad = (shuffler(_QUAD_START + k) for k in range(3))
_swap_pairs = shuffler(np.arange(WIDTH) ^ 2)
_SIGNS = np.tile([-1.0, -1.0, 1.0, 1.0], 4)


@inlined
def absorb_kick(row: Lanes) -> Lanes:
    """The change in a ray's constants from a unit kick along the direction of `row`, on its plane."""
    return _swap_pairs(row) * load(_SIGNS, 0)


@inlined
def about_mean(value: Lanes) -> Lanes:
    return value - 0.25 * sum_over_quads(value)


@inlined
def source_scatter(bundle: np.ndarray) -> float:
    """The rms distance of the four rays from their mean on the source plane."""
    dx, dy = about_mean(load(bundle, AT_SOURCE + X)), about_mean(load(bundle, AT_SOURCE + Y))
    return (0.25 * lane(sum_over_quads(dx * dx + dy * dy), 0)) ** 0.5


@inlined
def jacobian(bundle: np.ndarray, image: int) -> tuple[float, float, float, float]:
    """∂β/∂θ of one image, by rows."""
    x, y = AT_SOURCE + ROW_X + 4 * image, AT_SOURCE + ROW_Y + 4 * image
    return bundle[x], bundle[x + 1], bundle[y], bundle[y + 1]


@inlined
def from_halos(halos: np.ndarray, first: int, x: Lanes, y: Lanes) -> tuple[Lanes, Lanes]:
    """Each ray's offset from each of four halos."""
    return x - load_into_each_quad(halos[tnfw.X], first), y - load_into_each_quad(halos[tnfw.Y], first)


@inlined
def _sum_halos(scene: Record, plane: Record, x: Lanes, y: Lanes) -> None:
    """Set `plane.sums`. Keeps each halo's κ̄ at each ray, for `beam` to rank them."""
    halos, means, radials = scene.halos, scene.convergences, scene.work
    kick_x = kick_y = xx = xy = yy = flexion = single(0)
    for first in range(plane.first_halo, plane.end_halo, BLOCK):
        end = min(first + BLOCK, plane.end_halo)
        for i in range(first, end, 4):
            dx, dy = from_halos(halos, i, x, y)
            mean, radial = tnfw.mean_convergence(
                dx * dx + dy * dy,
                load_into_each_quad(halos[tnfw.INVERSE_SCALE], i),
                load_into_each_quad(halos[tnfw.TAU], i),
                load_into_each_quad(halos[tnfw.INVERSE_TAU], i),
                load_into_each_quad(halos[tnfw.LOG_TAU], i),
                load_into_each_quad(halos[tnfw.STRENGTH], i),
            )
            store(means, 4 * i, mean)
            store(radials, 4 * (i - first), radial)
        for i in range(first, end, 4):  # as one loop, the two are 12% slower
            (dx, dy), mean, radial = (
                from_halos(halos, i, x, y),
                load(means, 4 * i),
                load(radials, 4 * (i - first)),
            )
            one_xx, one_xy, one_yy = tnfw.hessian(dx, dy, mean, radial)
            kick_x, kick_y = kick_x + mean * dx, kick_y + mean * dy
            xx, xy, yy = xx + one_xx, xy + one_xy, yy + one_yy
            flexion = flexion + (radial * dx) * (radial * dx) + (radial * dy) * (radial * dy)
    store(plane.summed_at, 0, x)
    store(plane.summed_at, WIDTH, y)
    for k, value in enumerate((kick_x, kick_y, xx, xy, yy, flexion)):
        store(plane.sums, k * WIDTH, quad_sum(value))
    plane.is_summed = True


@inlined
def _halo_sums(scene: Record, plane: Record, x: Lanes, y: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """Kick and Hessian of a plane's halos. The last sums serve if the rays have hardly moved since."""
    dx, dy = x - load(plane.summed_at, 0), y - load(plane.summed_at, WIDTH)
    hessian_change_squared = (dx * dx + dy * dy) * load(plane.sums, 5 * WIDTH) * plane.lever**2
    if not plane.is_summed or true_lanes(hessian_change_squared > _STALE_HESSIAN**2):
        _sum_halos(scene, plane, x, y)
        dx = dy = single(0)
    xx, xy, yy = load(plane.sums, 2 * WIDTH), load(plane.sums, 3 * WIDTH), load(plane.sums, 4 * WIDTH)
    kick_x, kick_y = load(plane.sums, 0) + xx * dx + xy * dy, load(plane.sums, WIDTH) + xy * dx + yy * dy
    return double(kick_x), double(kick_y), double(xx), double(xy), double(yy)


@inlined
def _galaxy_sums(
    plane: Record, draw: Record, macromodel: np.ndarray, x: Lanes, y: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """Kick and Hessian of a plane's galaxies and shear."""
    near_x, near_y = x + DIFFERENCE_STEP * load(UNIT, WIDTH), y + DIFFERENCE_STEP * load(UNIT, 2 * WIDTH)
    near_x, near_y = nonlinear_kick(
        near_x, near_y, plane, draw, macromodel, series_length(macromodel), double(0)
    )
    kick_x, kick_y = first_of_quad(near_x), first_of_quad(near_y)
    slope_x, slope_y = (near_x - kick_x) * (1 / DIFFERENCE_STEP), (near_y - kick_y) * (1 / DIFFERENCE_STEP)
    xx, xy, yy = second_of_quad(slope_x), third_of_quad(slope_x), third_of_quad(slope_y)
    store(plane.smooth_xx, 0, xx)
    store(plane.smooth_xy, 0, xy)
    store(plane.smooth_yy, 0, yy)
    gamma1, gamma2 = (macromodel[GAMMA1], macromodel[GAMMA2]) if plane.is_main else (0.0, 0.0)
    shear_x, shear_y = shear_kick(draw, x, y, double(gamma1), double(gamma2))
    return kick_x + shear_x, kick_y + shear_y, xx + gamma1, xy + gamma2, yy - gamma1


@inlined
def _launch(bundle: np.ndarray, planes: np.ndarray, image_x: np.ndarray, image_y: np.ndarray) -> None:
    """Put the bundle on the first plane. Slopes are measured about the main plane's lever, for precision."""
    ahead = planes[0].lever - 1
    store(bundle, X, load_one_per_quad(image_x, 0))
    store(bundle, Y, load_one_per_quad(image_y, 0))
    store(bundle, ROW_X, load(UNIT, 0) + ahead * load(UNIT, 2 * WIDTH))
    store(bundle, ROW_Y, load(UNIT, WIDTH) + ahead * load(UNIT, 3 * WIDTH))
    store(bundle, 4 * WIDTH + X, double(0))
    store(bundle, 4 * WIDTH + Y, double(0))
    store(bundle, 4 * WIDTH + ROW_X, load(UNIT, 2 * WIDTH))
    store(bundle, 4 * WIDTH + ROW_Y, load(UNIT, 3 * WIDTH))


@compiled
def _carry(
    scene: Record, planes: np.ndarray, draw: Record, macromodel: np.ndarray, just_launched: bool
) -> None:
    expand(draw, macromodel)
    bundle = scene.bundle
    x, y, row_x, row_y = load(bundle, X), load(bundle, Y), load(bundle, ROW_X), load(bundle, ROW_Y)
    slope_x, slope_y = load(bundle, 4 * WIDTH + X), load(bundle, 4 * WIDTH + Y)
    turn_x, turn_y = load(bundle, 4 * WIDTH + ROW_X), load(bundle, 4 * WIDTH + ROW_Y)
    first = 0
    while not (just_launched or planes[first].is_main):
        first += 1
    for i in range(first, len(planes)):
        plane = planes[i]
        store(plane.x, 0, x)
        store(plane.y, 0, y)
        store(plane.row_x, 0, row_x)
        store(plane.row_y, 0, row_y)
        if plane.volume_mpc3 > 0 and (just_launched or i > first):
            kick_x, kick_y, xx, xy, yy = _halo_sums(scene, plane, single(x), single(y))
            slope_x += kick_x - plane.sheet * (x - plane.axis_x)
            slope_y += kick_y - plane.sheet * (y - plane.axis_y)
            turn_x += (xx - plane.sheet) * row_x + xy * row_y
            turn_y += xy * row_x + (yy - plane.sheet) * row_y
        if plane.is_main:
            for k, value in enumerate((x, y, row_x, row_y, slope_x, slope_y, turn_x, turn_y)):
                store(bundle, AT_MAIN + k * WIDTH, value)
        if plane.is_main or plane.satellites:
            kick_x, kick_y, xx, xy, yy = _galaxy_sums(plane, draw, macromodel, x, y)
            slope_x, slope_y = slope_x + kick_x, slope_y + kick_y
            turn_x, turn_y = turn_x + xx * row_x + xy * row_y, turn_y + xy * row_x + yy * row_y
        step = plane.lever - planes[min(i + 1, len(planes) - 1)].lever
        x, y, row_x, row_y = (
            x - step * slope_x,
            y - step * slope_y,
            row_x - step * turn_x,
            row_y - step * turn_y,
        )
    for k, value in enumerate((x, y, row_x, row_y)):
        store(bundle, AT_SOURCE + k * WIDTH, value)


@inlined
def trace(
    scene: Record, planes: np.ndarray, draw: Record, macromodel: np.ndarray, x: np.ndarray, y: np.ndarray
) -> None:
    """Carry the bundle from image positions (x, y) to the source."""
    _launch(scene.bundle, planes, x, y)
    _carry(scene, planes, draw, macromodel, np.bool_(True))


@inlined
def retrace(scene: Record, planes: np.ndarray, draw: Record, macromodel: np.ndarray) -> None:
    """The same rays, for another macromodel. Nothing up to the main plane's halos depends on it."""
    _carry(scene, planes, draw, macromodel, np.bool_(False))
