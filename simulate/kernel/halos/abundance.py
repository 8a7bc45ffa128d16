"""How many halos each plane has, and their masses, which are drawn by inverting the cumulative count exactly."""

import math

import numpy as np

from quadpk.simulate.kernel.constants import KERNEL_LOG_MASSES
from quadpk.simulate.kernel.simd.elementary import exp, log1p
from quadpk.simulate.kernel.simd.inner_functions import compiled, inlined
from quadpk.simulate.kernel.simd.lanes import (
    LANE_INDEX,
    WIDTH,
    Lanes,
    Record,
    integer,
    load,
    look_up,
    maximum,
    minimum,
    shuffler,
    single,
    store,
    total,
    where,
)
from quadpk.simulate.kernel.simd.randomness import poisson, uniform_lanes

from .drawn import MASS_NODE, MULTIPLICITY, POINT_STRENGTH, R200
from .merging import plan_merging
from .tables import LOG_MASS_STEPS, at_redshift

_LIGHTEST = float(KERNEL_LOG_MASSES[0, 0])
_BIN_MASS = np.exp(KERNEL_LOG_MASSES[:, :-1]).astype(np.float32, order="C")
_ahead_1, _ahead_2, _ahead_4, _ahead_8 = (
    shuffler(np.minimum(np.arange(WIDTH) + n, WIDTH)) for n in (1, 2, 4, 8)
)

# A plane's field halos, or the subhalos. `heavier` is the expected count from each mass bin upward,
# and `mass` the expected mass in each bin, in pivots.
GROUP = np.dtype(
    [
        *[(name, "f4", WIDTH) for name in ("heavier", "mass", "growth_per_halo", "inverse_rise")],
        *[(name, "f4", WIDTH) for name in ("floor", "near_over_floor")],  # see `merging`
        *[(name, "i8") for name in ("plane", "holds_subhalos", "count")],
        ("padding", "i8", 5),
    ]
)


@inlined
def _growth(rise: Lanes) -> tuple[Lanes, Lanes]:
    rise = where(abs(rise) < 1e-3, 1e-3, rise)  # a flat bin is 0/0
    return 1 / rise, exp(rise) - 1


@inlined
def _tabulate(group: Record, density: Lanes, rise: Lanes, drawn_share: Lanes, is_tidal: int) -> None:
    """From dN/d ln m at each bin's start, and its logarithm's rise."""
    step = LOG_MASS_STEPS[is_tidal]
    inverse_rise, growth = _growth(rise)
    inverse_mass_rise, mass_growth = _growth(rise + step)
    heavier = counts = density * step * growth * inverse_rise * drawn_share
    heavier += _ahead_1(heavier)
    heavier += _ahead_2(heavier)
    heavier += _ahead_4(heavier)
    store(group.heavier, 0, heavier + _ahead_8(heavier))
    store(group.growth_per_halo, 0, growth / maximum(counts, 1e-30))
    store(group.inverse_rise, 0, inverse_rise)
    store(group.mass, 0, step * density * load(_BIN_MASS, is_tidal * WIDTH) * mass_growth * inverse_mass_rise)


@inlined
def _add_sheet(group: Record, plane: Record, bound_share: Lanes) -> None:
    """Cancel the mass that is expected of `group`, of which each bin keeps `bound_share`."""
    plane.sheet += total(load(group.mass, 0) * bound_share) * plane.pivot_strength / plane.cone_radius**2


@compiled
def count_halos(
    scene: Record,
    stream: Record,
    draw: Record,
    planes: np.ndarray,
    log_field: np.ndarray,
    log_subhalos: np.ndarray,
    subhalos_bound_share: Lanes,
) -> int:
    """Set the sheets, and list the groups of halos with their sizes. Returns how many groups there are."""
    count = 0
    for index, plane in enumerate(planes):
        plane.sheet, plane.is_summed = 0.0, False
        for holds_subhalos in range((plane.volume_mpc3 > 0) + plane.is_main):
            if holds_subhalos:
                left = load(log_subhalos, 0)
                rise = load(log_subhalos, 1) - left
                size = (
                    np.pi * (plane.cone_radius * plane.kpc_per_arcsec) ** 2 * math.exp(draw.log_subhalo_scale)
                )
            else:
                left, rise = at_redshift(log_field, plane.table_position)
                size = plane.volume_mpc3 * (1 + draw.two_halo_boost * plane.is_main)
            group = scene.groups[count]
            group.plane, group.holds_subhalos, count = index, holds_subhalos, count + 1
            bound_share = subhalos_bound_share if holds_subhalos else single(1)
            drawn_share = plan_merging(draw, group, plane, bound_share) if draw.merges else single(1)
            _tabulate(group, exp(left) * size, rise, drawn_share, draw.is_tidal)
            _add_sheet(group, plane, bound_share)
    for group in scene.groups[:count]:
        group.count = poisson(stream, np.float64(group.heavier[0]))
    return count


@inlined
def draw_masses(stream: Record, group: Record, drawn: np.ndarray, first: int, end: int) -> None:
    heavier = load(group.heavier, 0)
    for start in range(first, end, WIDTH):
        rank = uniform_lanes(stream) * group.heavier[0]
        index = integer(where(rank < group.heavier[8], single(8), 0))
        for stride in (4, 2, 1):
            index = where(rank < look_up(heavier, index + stride), index + stride, index)
        within = (look_up(heavier, index) - rank) * look_up(load(group.growth_per_halo, 0), index)
        share = log1p(maximum(within, -0.999999)) * look_up(load(group.inverse_rise, 0), index)
        store(drawn[MASS_NODE], start, single(index) + minimum(share, 0.99999))


@inlined
def set_sizes(draw: Record, plane: Record, drawn: np.ndarray, first: int, end: int) -> None:
    """What the masses come to on this plane."""
    step = LOG_MASS_STEPS[draw.is_tidal]
    for start in range(first, end, WIDTH):
        size = exp(load(drawn[MASS_NODE], start) * (step / 3) + _LIGHTEST / 3)  # in the pivot's r200
        pivot_strength = where(load(LANE_INDEX, 0) < end - start, single(plane.pivot_strength), 0)
        store(drawn[R200], start, size * plane.pivot_r200)
        store(
            drawn[POINT_STRENGTH],
            start,
            size * size * size * pivot_strength * load(drawn[MULTIPLICITY], start),
        )
