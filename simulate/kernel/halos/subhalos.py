"""What a subhalo's history does to it: its concentration is set at infall, and its truncation by the tides.

Each function takes at most a block of halos, whose intermediate values fit in `work`.
"""

import math

import numpy as np
from scipy.special import ndtr

from quadpk.simulate.kernel.constants import MASS_NODES_MSUN, REDSHIFT_STEP
from quadpk.simulate.kernel.simd.elementary import arccos, cos_sin, exp, log, normal_quantile
from quadpk.simulate.kernel.simd.lanes import WIDTH, Record, compiled, load, maximum, single, sqrt, store
from quadpk.simulate.kernel.simd.randomness import uniform_lanes

from .drawn import INFALL_DELAY, LOG_MEDIAN_CONCENTRATION, MASS_NODE, TRUNCATION, X, Y
from .tables import LAST_ROW, NODES, row_at_mass

MAX_INFALL_DELAY = 6.0  # in redshift
INFALL_KNOTS = 5


def _infall_table() -> np.ndarray:
    """At each mass node, the truncated normal of the infall delay: mean, sd, and its CDF at both ends."""
    cubed = np.log(MASS_NODES_MSUN / 1e6) ** 3
    sd, tilt = 3.21509 - 1.0466e-3 * cubed, 0.30336 - 3.2777e-4 * cubed
    mean = -tilt * sd**2
    return np.array([mean, sd, ndtr(-mean / sd), ndtr((MAX_INFALL_DELAY - mean) / sd)], dtype=np.float32)


_MEAN, _SD, _CDF_AT_START, _CDF_AT_END = range(4)
_INFALL = _infall_table()
_KNOTS = np.polynomial.chebyshev.chebpts1(INFALL_KNOTS)
_KNOTS_TO_POWERS = np.linalg.inv(np.vander(_KNOTS, increasing=True))


@compiled
def draw_infall(stream: Record, work: np.ndarray, drawn: np.ndarray, first: int, end: int) -> None:
    for start in range(first, end, WIDTH):
        node = load(drawn[MASS_NODE], start)
        low, high = row_at_mass(_INFALL, _CDF_AT_START, node), row_at_mass(_INFALL, _CDF_AT_END, node)
        store(work, start - first, low + (high - low) * uniform_lanes(stream))
    for i in range(0, end - first, WIDTH):
        store(work, i, normal_quantile(load(work, i)))
    for start in range(first, end, WIDTH):
        node, deviate = load(drawn[MASS_NODE], start), load(work, start - first)
        delay = row_at_mass(_INFALL, _MEAN, node) + row_at_mass(_INFALL, _SD, node) * deviate
        store(drawn[INFALL_DELAY], start, delay)


@compiled
def set_infall_medians(
    quartic: np.ndarray, z_lens: float, log_c: np.ndarray, drawn: np.ndarray, first: int, end: int
) -> None:
    """Over the infall redshifts, the table of concentrations is read as a quartic."""
    earliest, latest = math.log1p(z_lens + MAX_INFALL_DELAY), math.log1p(z_lens)
    middle, half = 0.5 * (earliest + latest), 0.5 * (earliest - latest)
    quartic[:] = 0
    for knot in range(INFALL_KNOTS):
        position = (middle + half * _KNOTS[knot]) / REDSHIFT_STEP
        row = min(int(position), LAST_ROW)
        for node in range(NODES):
            value = log_c[row, node] + (position - row) * (log_c[row + 1, node] - log_c[row, node])
            for power in range(INFALL_KNOTS):
                quartic[power, node] += _KNOTS_TO_POWERS[power, knot] * value
    for start in range(first, end, WIDTH):
        node, delay = load(drawn[MASS_NODE], start), load(drawn[INFALL_DELAY], start)
        when, median = (log(1 + z_lens + delay) - middle) * (1 / half), single(0)
        for power in range(INFALL_KNOTS - 1, -1, -1):
            median = median * when + row_at_mass(quartic, power, node)
        store(drawn[LOG_MEDIAN_CONCENTRATION], start, median)


@compiled
def draw_tidal_radii(
    stream: Record, work: np.ndarray, draw: Record, plane: Record, drawn: np.ndarray, first: int, end: int
) -> None:
    """r_t/r200. Both go as m^⅓, so the ratio depends on the orbit alone."""
    pivot_r200_kpc = plane.pivot_r200 * plane.kpc_per_arcsec
    at_50_kpc = 1.4 * 10 ** (1 / 3) / pivot_r200_kpc
    for start in range(first, end, WIDTH):
        x, y = load(drawn[X], start) - draw.centre[0], load(drawn[Y], start) - draw.centre[1]
        projected = (x * x + y * y) * plane.kpc_per_arcsec**2
        softened = projected + draw.host_core_kpc**2
        deepest = maximum(draw.host_r200_kpc**2 - projected, 0)
        cos, sin = cos_sin(
            arccos(sqrt(softened / (softened + deepest))) * uniform_lanes(stream) * (0.5 / np.pi)
        )
        store(work, start - first, projected + softened * (sin * sin) / (cos * cos))
    for start in range(first, end, WIDTH):
        distance_squared = maximum(load(work, start - first) * (1 / 50**2), 1e-8)
        store(drawn[TRUNCATION], start, at_50_kpc * exp(log(distance_squared) * (1 / 3)))
