"""Globular clusters: point masses on the lens's plane, about each image."""

import math

import numpy as np

from quadpk.simulate.kernel.constants import PIVOT_MASS_MSUN
from quadpk.simulate.kernel.simd.elementary import exp, normal_quantile
from quadpk.simulate.kernel.simd.inner_functions import compiled
from quadpk.simulate.kernel.simd.lanes import LANE_INDEX, WIDTH, Record, integer, load, sqrt, store, where
from quadpk.simulate.kernel.simd.randomness import disc_lanes, poisson, uniform_lanes

from .drawn import POINT_STRENGTH, X, Y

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
    stream: Record, draw: Record, plane: Record, counts: np.ndarray, drawn: np.ndarray, first: int
) -> int:
    """Fill the columns of `drawn` from `first`, and return their end. Those just past it have no strength."""
    light_bins = integer(load(LANE_INDEX, 0)) & 3  # they shift with the lightest halos
    for image in range(4):
        end = first + counts[image]
        for start in range(first, end + 4, WIDTH):
            area, cos, sin = disc_lanes(stream, draw.shifts, image, light_bins)
            radius = draw.cluster_radius * sqrt(area)
            log10_mass = draw.cluster_log10_mass + draw.cluster_log10_mass_sd * normal_quantile(
                uniform_lanes(stream)
            )
            strength = plane.pivot_strength * exp(_LN10 * log10_mass - _LOG_PIVOT)
            store(drawn[X], start, draw.image_x[image] + radius * cos)
            store(drawn[Y], start, draw.image_y[image] + radius * sin)
            store(drawn[POINT_STRENGTH], start, where(load(LANE_INDEX, 0) < end - start, strength, 0))
        first = end
    return first
