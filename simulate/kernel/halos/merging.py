"""Light halos that are far from all four rays are drawn fewer and heavier.

Within a *core* radius of a ray, every halo is drawn. Beyond it the share that is drawn falls as 1/d², until
it meets a floor that fills the cone. Each halo then stands for as many as were left out around it, so the
mean mass is unchanged everywhere, and the sheets still cancel it. The core is so wide that no such halo
shears its ray by more than `MERGED_SHEAR`. The noise that they add grows as the root of that.

How many are drawn depends on no ray, so a row still follows its galaxy smoothly, as annealing needs.
"""

import numpy as np

from quadpk.simulate.kernel.constants import KERNEL_LOG_MASSES
from quadpk.simulate.kernel.simd.elementary import exp, log
from quadpk.simulate.kernel.simd.inner_functions import inlined
from quadpk.simulate.kernel.simd.lanes import (
    WIDTH,
    Lanes,
    Record,
    integer,
    load,
    look_up,
    maximum,
    single,
    sqrt,
    store,
    where,
)
from quadpk.simulate.kernel.simd.randomness import uniform_lanes

MERGED_SHEAR = 1.5e-4
_WANDER_ARCSEC = 0.07  # how far heavy halos move a ray from its smooth path
_HIGHEST_FLOOR = 0.2  # above it, merging saves too little
_MIDDLE_MASS = np.exp((KERNEL_LOG_MASSES[:, 1:] + KERNEL_LOG_MASSES[:, :-1]) / 2).astype(
    np.float32, order="C"
)


@inlined
def plan_merging(draw: Record, group: Record, plane: Record, bound_share: Lanes) -> Lanes:
    """Set each mass bin's floor, and how many more are drawn about the rays. Returns the share that is drawn."""
    # A few subhalos keep far more than the mean share of their mass.
    shear_at_1_arcsec = load(_MIDDLE_MASS, draw.is_tidal * WIDTH) * sqrt(bound_share)
    shear_at_1_arcsec *= plane.pivot_strength * plane.lever
    beam = _WANDER_ARCSEC + draw.widest_beam * min(plane.lever + 0.1, 1.0)
    floor = (shear_at_1_arcsec * (1 / MERGED_SHEAR) + beam * beam) * (4 / plane.cone_radius**2)
    merges = floor < _HIGHEST_FLOOR
    floor, near_over_floor = where(merges, floor, 1), where(merges, 1 - log(floor), 0)
    store(group.floor, 0, floor)
    store(group.near_over_floor, 0, near_over_floor)
    return floor * (1 + near_over_floor)


@inlined
def place_merged(
    stream: Record, group: Record, plane: Record, mass_bins: Lanes, area: Lanes, cos: Lanes, sin: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """From points on the unit disc: x, y, and how many halos each stands for, which may be none."""
    floor, near = look_up(load(group.floor, 0), mass_bins), look_up(load(group.near_over_floor, 0), mass_bins)
    cone_squared, is_near = single(plane.cone_radius**2), uniform_lanes(stream) * (1 + near) < near
    core_squared, pick = 0.25 * cone_squared * floor, uniform_lanes(stream) * (WIDTH - 1e-5)
    ray, spread = integer(pick), area * near
    from_ray = core_squared * where(spread < 1, spread, exp(spread - 1))
    radius = sqrt(where(is_near, from_ray, cone_squared * area))
    x = where(is_near, look_up(load(plane.x, 0), ray), plane.axis_x) + radius * cos
    y = where(is_near, look_up(load(plane.y, 0), ray), plane.axis_y) + radius * sin

    share = single(0)
    for image in range(4):
        dx, dy = x - plane.x[4 * image], y - plane.y[4 * image]
        squared = dx * dx + dy * dy
        share += where(squared < 0.25 * cone_squared, core_squared / maximum(squared, core_squared), 0)
    share = where(near > 0, floor + share, 1)
    dx, dy = x - plane.axis_x, y - plane.axis_y
    # Where the rays' shares add up to over one, the surplus is dropped.
    is_kept = (dx * dx + dy * dy <= cone_squared) & ((pick - single(ray)) * share < 1)
    return x, y, where(is_kept, maximum(1 / share, 1), 0)
