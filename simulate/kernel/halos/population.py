"""Draw every halo in the cone from a halo model's tables, sixteen at a time.

The tables are power laws between their seventeen mass nodes, so the sixteen bins fill one `Lanes`
and a mass is drawn by inverting the cumulative count exactly.
"""

import math

import numpy as np
from scipy.special import ndtr

from quadpk.simulate.kernel.constants import (
    LOG_MASS_NODES,
    LOG_MASS_STEP,
    MASS_NODES_MSUN,
    REDSHIFT_NODES,
    REDSHIFT_STEP,
)
from quadpk.simulate.kernel.simd.elementary import arccos, cos_sin, exp, log, log1p, normal_quantile
from quadpk.simulate.kernel.simd.lanes import (
    LANE_INDEX,
    WIDTH,
    Lanes,
    Record,
    compiled,
    inlined,
    integer,
    load,
    look_up,
    maximum,
    minimum,
    polynomial,
    shuffler,
    single,
    sqrt,
    store,
    total,
    where,
)
from quadpk.simulate.kernel.simd.randomness import disc_lanes, poisson, seed_stream, uniform_lanes

from . import tnfw
from .clusters import count_clusters, draw_clusters

CONCENTRATION_SCATTER = 0.2  # in ln c
MAX_INFALL_DELAY = 6.0  # in redshift
INFALL_KNOTS = 5
# Beyond these a halo lenses as a bare 1/r cusp or as a point, whatever its c.
_LOG_C_LOW, _LOG_C_HIGH = math.log(1e-4), math.log(1e7)
_NODES = len(LOG_MASS_NODES)
_LIGHTEST = float(LOG_MASS_NODES[0])
_LAST_ROW = len(REDSHIFT_NODES) - 2
_BIN_MASS = np.exp(LOG_MASS_NODES[:-1]).astype(np.float32)
_ahead_1, _ahead_2, _ahead_4, _ahead_8 = (
    shuffler(np.minimum(np.arange(WIDTH) + n, WIDTH)) for n in (1, 2, 4, 8)
)
_BLOCK = 2048  # halos that stay in cache between loops

# While halos are being drawn, their rows hold these instead.
_MASS_POSITION, _LOG_C, _TIDAL_RATIO = tnfw.STRENGTH, tnfw.INVERSE_SCALE, tnfw.TAU
_PIVOT_R200, _PIVOT_STRENGTH, _C = tnfw.INVERSE_TAU, tnfw.LOG_TAU, tnfw.LOG_TAU

# A plane's field halos, or the subhalos. `heavier` is the expected count from each mass bin upward.
GROUP = np.dtype(
    [
        *[(name, "f4", WIDTH) for name in ("heavier", "growth_per_halo", "inverse_rise")],
        *[(name, "i8") for name in ("plane", "tidal", "count")],
        ("padding", "i8", 5),
    ]
)


def _infall_table() -> np.ndarray:
    """At each mass node, the truncated normal of the infall delay: mean, sd, and its CDF at both ends."""
    cubed = np.log(MASS_NODES_MSUN / 1e6) ** 3
    sd, tilt = 3.21509 - 1.0466e-3 * cubed, 0.30336 - 3.2777e-4 * cubed
    mean = -tilt * sd**2
    return np.array([mean, sd, ndtr(-mean / sd), ndtr((MAX_INFALL_DELAY - mean) / sd)], dtype=np.float32)


def _fit_truncation() -> np.ndarray:
    """r50/r200 as a polynomial in d ln M/d ln r − 1 at r200, in which it is smooth for every c."""

    def mass(c: np.ndarray) -> np.ndarray:
        return np.log1p(c) - c / (1 + c)

    c, ratio = np.exp(np.linspace(_LOG_C_LOW, _LOG_C_HIGH, 300)), np.full(300, 2.0)
    for _ in range(60):
        ratio = np.cbrt(4 * mass(ratio * c) / mass(c))
    return np.polynomial.polynomial.polyfit((c / (1 + c)) ** 2 / mass(c) - 1, ratio, 8)


_INFALL = _infall_table()
_KNOTS = np.polynomial.chebyshev.chebpts1(INFALL_KNOTS)
_KNOTS_TO_POWERS = np.linalg.inv(np.vander(_KNOTS, increasing=True))
_truncation_over_r200 = polynomial(_fit_truncation())


@inlined
def _between_rows(table: np.ndarray, position: float) -> tuple[Lanes, Lanes]:
    """A (redshift, mass) table at one redshift: its value at each bin's start, and its rise over the bin."""
    row = min(int(position), _LAST_ROW)
    start, share = row * _NODES, position - row
    left = load(table, start) * (1 - share) + load(table, start + _NODES) * share
    return left, load(table, start + 1) * (1 - share) + load(table, start + _NODES + 1) * share - left


@inlined
def _growth(rise: Lanes) -> tuple[Lanes, Lanes]:
    rise = where(abs(rise) < 1e-3, 1e-3, rise)  # a flat bin is 0/0
    return 1 / rise, exp(rise) - 1


@inlined
def _tabulate(group: Record, density: Lanes, rise: Lanes) -> float:
    """From dN/d ln m at each bin's start, and its logarithm's rise. Returns the expected mass, in pivots."""
    inverse_rise, growth = _growth(rise)
    inverse_mass_rise, mass_growth = _growth(rise + LOG_MASS_STEP)
    heavier = counts = density * LOG_MASS_STEP * growth * inverse_rise
    heavier += _ahead_1(heavier)
    heavier += _ahead_2(heavier)
    heavier += _ahead_4(heavier)
    store(group.heavier, 0, heavier + _ahead_8(heavier))
    store(group.growth_per_halo, 0, growth / maximum(counts, 1e-30))
    store(group.inverse_rise, 0, inverse_rise)
    return LOG_MASS_STEP * total(density * load(_BIN_MASS, 0) * mass_growth * inverse_mass_rise)


@inlined
def _draw_masses(stream: Record, group: Record, halos: np.ndarray, first: int, end: int) -> None:
    heavier = load(group.heavier, 0)
    for start in range(first, end, WIDTH):
        rank = uniform_lanes(stream) * group.heavier[0]
        index = integer(where(rank < group.heavier[8], single(8), 0))
        for stride in (4, 2, 1):
            index = where(rank < look_up(heavier, index + stride), index + stride, index)
        within = (look_up(heavier, index) - rank) * look_up(load(group.growth_per_halo, 0), index)
        share = log1p(maximum(within, -0.999999)) * look_up(load(group.inverse_rise, 0), index)
        store(halos[_MASS_POSITION], start, single(index) + minimum(share, 0.99999))


@inlined
def _along_mass(left: Lanes, rise: Lanes, position: Lanes) -> Lanes:
    index = integer(position)
    return look_up(left, index) + (position - single(index)) * look_up(rise, index)


@inlined
def _table_row(table: np.ndarray, row: int, position: Lanes) -> Lanes:
    left = load(table, row * _NODES)
    return _along_mass(left, load(table, row * _NODES + 1) - left, position)


@inlined
def _place(stream: Record, draw: Record, plane: Record, halos: np.ndarray, first: int, end: int) -> None:
    """Also leaves the plane's scales for `_set_profiles`, which works on many planes at once."""
    for start in range(first, end, WIDTH):
        mass_bins = integer(load(halos[_MASS_POSITION], start))
        radius, cos, sin = disc_lanes(stream, draw.shifts, start // WIDTH, mass_bins)
        radius = plane.cone_radius * radius
        store(halos[tnfw.X], start, plane.axis_x + radius * cos)
        store(halos[tnfw.Y], start, plane.axis_y + radius * sin)
        store(halos[_PIVOT_R200], start, single(plane.pivot_r200))
        store(
            halos[_PIVOT_STRENGTH],
            start,
            where(load(LANE_INDEX, 0) < end - start, single(plane.pivot_strength), 0),
        )


@compiled
def _set_infall_concentrations(
    scene: Record, z_lens: float, log_c: np.ndarray, halos: np.ndarray, first: int, end: int
) -> None:
    """The median ln c. Over the infall redshifts, the table is read as a quartic."""
    earliest, latest = math.log1p(z_lens + MAX_INFALL_DELAY), math.log1p(z_lens)
    middle, half, quartic = 0.5 * (earliest + latest), 0.5 * (earliest - latest), scene.infall_quartic
    quartic[:] = 0
    for knot in range(INFALL_KNOTS):
        position = (middle + half * _KNOTS[knot]) / REDSHIFT_STEP
        row = min(int(position), _LAST_ROW)
        for node in range(_NODES):
            value = log_c[row, node] + (position - row) * (log_c[row + 1, node] - log_c[row, node])
            for power in range(INFALL_KNOTS):
                quartic[power, node] += _KNOTS_TO_POWERS[power, knot] * value
    for start in range(first, end, WIDTH):
        position = load(halos[_MASS_POSITION], start)
        low, high = _table_row(_INFALL, 2, position), _table_row(_INFALL, 3, position)
        store(halos[_LOG_C], start, low + (high - low) * uniform_lanes(scene.stream[0]))
    for start in range(first, end, WIDTH):
        store(halos[_LOG_C], start, normal_quantile(load(halos[_LOG_C], start)))
    for start in range(first, end, WIDTH):
        position, deviate = load(halos[_MASS_POSITION], start), load(halos[_LOG_C], start)
        delay = _table_row(_INFALL, 0, position) + _table_row(_INFALL, 1, position) * deviate
        when, median = (log(1 + z_lens + delay) - middle) * (1 / half), single(0)
        for power in range(INFALL_KNOTS - 1, -1, -1):
            median = median * when + _table_row(quartic, power, position)
        store(halos[_LOG_C], start, median)


@compiled
def _set_tidal_radii(
    stream: Record, draw: Record, plane: Record, halos: np.ndarray, first: int, end: int
) -> None:
    """r_t/r200. Both go as m^⅓, so the ratio depends on the orbit alone."""
    pivot_r200_kpc = plane.pivot_r200 * plane.kpc_per_arcsec
    at_50_kpc = 1.4 * 10 ** (1 / 3) / pivot_r200_kpc
    for start in range(first, end, WIDTH):
        x, y = load(halos[tnfw.X], start) - draw.centre[0], load(halos[tnfw.Y], start) - draw.centre[1]
        projected = (x * x + y * y) * plane.kpc_per_arcsec**2
        softened = projected + draw.host_core_kpc**2
        deepest = maximum(draw.host_r200_kpc**2 - projected, 0)
        cos, sin = cos_sin(
            arccos(sqrt(softened / (softened + deepest))) * uniform_lanes(stream) * (0.5 / np.pi)
        )
        store(halos[_TIDAL_RATIO], start, projected + softened * (sin * sin) / (cos * cos))
    for start in range(first, end, WIDTH):
        distance_squared = maximum(load(halos[_TIDAL_RATIO], start) * (1 / 50**2), 1e-8)
        store(halos[_TIDAL_RATIO], start, at_50_kpc * exp(log(distance_squared) * (1 / 3)))


@compiled
def _set_profiles(stream: Record, halos: np.ndarray, first: int, end: int, tidal: int) -> None:
    """Turn the draws into the fields that `tnfw` reads.

    Short loops let the processor overlap their iterations, which one long loop would not.
    """
    for start in range(first, end, WIDTH):
        log_c = load(halos[_LOG_C], start) + CONCENTRATION_SCATTER * normal_quantile(uniform_lanes(stream))
        store(halos[_LOG_C], start, minimum(maximum(log_c, _LOG_C_LOW), _LOG_C_HIGH))
    for start in range(first, end, WIDTH):
        c = exp(load(halos[_LOG_C], start))
        size = exp(load(halos[_MASS_POSITION], start) * (LOG_MASS_STEP / 3) + _LIGHTEST / 3)
        store(halos[tnfw.INVERSE_SCALE], start, c / (size * load(halos[_PIVOT_R200], start)))
        store(halos[tnfw.STRENGTH], start, size * size * size * load(halos[_PIVOT_STRENGTH], start))
        store(halos[_C], start, c)
    for start in range(first, end, WIDTH):
        c = load(halos[_C], start)
        inverse_mass = 1 / tnfw.nfw_mass(c)
        if tidal:
            tau = c * load(halos[_TIDAL_RATIO], start)
        else:
            tau = c * _truncation_over_r200(c * c * inverse_mass / ((1 + c) * (1 + c)) - 1)
        store(halos[tnfw.TAU], start, tau)
        store(halos[tnfw.STRENGTH], start, load(halos[tnfw.STRENGTH], start) * inverse_mass)
    for start in range(first, end, WIDTH):
        tau = load(halos[tnfw.TAU], start)
        factor = load(halos[tnfw.INVERSE_SCALE], start) * tau / (tau * tau + 1)
        store(halos[tnfw.STRENGTH], start, load(halos[tnfw.STRENGTH], start) * factor * factor)
        store(halos[tnfw.INVERSE_TAU], start, 1 / tau)
        store(halos[tnfw.LOG_TAU], start, log(tau))


@compiled
def _count_halos(
    scene: Record, draw: Record, planes: np.ndarray, log_field: np.ndarray, log_subhalos: np.ndarray
) -> int:
    """Set the sheets, and list the groups of halos with their sizes. Returns how many groups there are."""
    count = 0
    for index, plane in enumerate(planes):
        plane.sheet, plane.is_summed = 0.0, False
        for tidal in range((plane.volume_mpc3 > 0) + plane.is_main):
            if tidal:
                left = load(log_subhalos, 0)
                rise = load(log_subhalos, 1) - left
                size = (
                    np.pi * (plane.cone_radius * plane.kpc_per_arcsec) ** 2 * math.exp(draw.log_subhalo_scale)
                )
            else:
                left, rise = _between_rows(log_field, plane.table_position)
                size = plane.volume_mpc3 * (1 + draw.two_halo_boost * plane.is_main)
            group = scene.groups[count]
            group.plane, group.tidal, count = index, tidal, count + 1
            plane.sheet += (
                _tabulate(group, exp(left) * size, rise) * plane.pivot_strength / plane.cone_radius**2
            )
    for group in scene.groups[:count]:
        group.count = poisson(scene.stream[0], np.float64(group.heavier[0]))
    return count


@compiled
def populate(
    scene: Record,
    draw: Record,
    planes: np.ndarray,
    log_field: np.ndarray,
    log_c: np.ndarray,
    log_subhalos: np.ndarray,
    cluster_counts: np.ndarray,
) -> tuple[int, bool]:
    """Fill `scene.halos` and set the sheets. Returns the number of halos, and whether there was room for them."""
    stream, halos = scene.stream[0], scene.halos
    seed_stream(stream, draw.seed)
    groups = scene.groups[: _count_halos(scene, draw, planes, log_field, log_subhalos)]
    count = clusters = 0
    for group in groups:
        count += group.count
        if group.tidal and draw.cluster_radius > 0:
            clusters = count_clusters(stream, draw, planes[group.plane], cluster_counts)
    if count + clusters + (len(groups) + 3) * WIDTH > halos.shape[1]:
        return count + clusters, False

    first = finished = np.int64(0)
    for index, group in enumerate(groups):
        plane, end = planes[group.plane], first + group.count
        if not group.tidal:
            plane.first_halo = first
        for start in range(first, end, _BLOCK):
            stop = min(start + _BLOCK, end)
            _draw_masses(stream, group, halos, start, stop)
            _place(stream, draw, plane, halos, start, stop)
            if group.tidal:
                _set_infall_concentrations(scene, draw.z_lens, log_c, halos, start, stop)
                _set_tidal_radii(stream, draw, plane, halos, start, stop)
                _set_profiles(stream, halos, start, stop, group.tidal)
            else:
                left, rise = _between_rows(log_c, plane.table_position)
                for i in range(start, stop, WIDTH):
                    store(halos[_LOG_C], i, _along_mass(left, rise, load(halos[_MASS_POSITION], i)))
        if group.tidal and clusters:
            end = draw_clusters(stream, draw, plane, cluster_counts, halos, end)
        # Rays meet halos four at a time; the spare columns are halos of no strength.
        plane.end_halo = first = (end + 3) & ~3
        if group.tidal:
            finished = first
        elif index + 1 == len(groups) or groups[index + 1].tidal or first - finished > _BLOCK:
            _set_profiles(stream, halos, finished, first, group.tidal)
            finished = first
    return count, True
