"""Globular clusters: point masses on the lens's plane, about each image.

To the tracer each is a halo with r_t = r_s, a hundred times smaller than its Einstein radius. All
but 0.02% of its mass lies within that radius.
"""

import math

import numpy as np

from quadpk.simulate.kernel.constants import PIVOT_MASS_MSUN
from quadpk.simulate.kernel.simd.elementary import exp, normal_quantile
from quadpk.simulate.kernel.simd.lanes import (
    LANE_INDEX,
    WIDTH,
    Record,
    compiled,
    integer,
    load,
    single,
    sqrt,
    store,
    where,
)
from quadpk.simulate.kernel.simd.randomness import disc_lanes, poisson, uniform_lanes

from . import tnfw

SCALE_OVER_EINSTEIN_RADIUS = 0.01
_STRENGTH = 1 / (SCALE_OVER_EINSTEIN_RADIUS**2 * (np.pi - 2))
_LN10, _LOG_PIVOT = math.log(10), math.log(PIVOT_MASS_MSUN)


@compiled
def count_clusters(stream: Record, draw: Record, plane: Record, counts: np.ndarray) -> int:
    mean_mass_msun = math.exp(
        _LN10 * draw.cluster_log10_mass + 0.5 * (_LN10 * draw.cluster_log10_mass_sd) ** 2
    )
    area_kpc2 = np.pi * (draw.cluster_radius * plane.kpc_per_arcsec) ** 2
    total = 0
    for image in range(4):
        counts[image] = poisson(stream, draw.cluster_density_msun_kpc2 * area_kpc2 / mean_mass_msun)
        total += counts[image]
    return total


@compiled
def draw_clusters(
    stream: Record, draw: Record, plane: Record, counts: np.ndarray, halos: np.ndarray, first: int
) -> int:
    """Fill the columns of `halos` from `first`, and return their end. Those just past it have no strength."""
    light_bins = integer(load(LANE_INDEX, 0)) & 3  # they shift with the lightest halos
    for image in range(4):
        end = first + counts[image]
        for start in range(first, end + 4, WIDTH):
            radius, cos, sin = disc_lanes(stream, draw.shifts, image, light_bins)
            radius = draw.cluster_radius * radius
            log10_mass = draw.cluster_log10_mass + draw.cluster_log10_mass_sd * normal_quantile(
                uniform_lanes(stream)
            )
            einstein_radius = sqrt(plane.pivot_strength * exp(_LN10 * log10_mass - _LOG_PIVOT))
            store(halos[tnfw.X], start, draw.image_x[image] + radius * cos)
            store(halos[tnfw.Y], start, draw.image_y[image] + radius * sin)
            store(halos[tnfw.INVERSE_SCALE], start, 1 / (SCALE_OVER_EINSTEIN_RADIUS * einstein_radius))
            store(halos[tnfw.TAU], start, single(1))
            store(halos[tnfw.INVERSE_TAU], start, single(1))
            store(halos[tnfw.LOG_TAU], start, single(0))
            store(halos[tnfw.STRENGTH], start, where(load(LANE_INDEX, 0) < end - start, single(_STRENGTH), 0))
        first = end
    return first
