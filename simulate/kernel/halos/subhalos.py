"""What a subhalo's history does to it: its concentration is set at infall.

The paper's subhalos are then truncated by their distance from the host's centre. `stripping` has the default.
Each function takes at most a block of halos, whose intermediate values fit in `work`.
"""

import math

import numpy as np

from quadpk.simulate.kernel.constants import REDSHIFT_STEP
from quadpk.simulate.kernel.simd.elementary import arccos, cos_sin, exp, log, normal_quantile
from quadpk.simulate.kernel.simd.inner_functions import compiled, inlined
from quadpk.simulate.kernel.simd.lanes import (
    WIDTH,
    Lanes,
    Record,
    load,
    maximum,
    minimum,
    single,
    sqrt,
    store,
)
from quadpk.simulate.kernel.simd.randomness import uniform_lanes

from .drawn import INFALL_DELAY, LOG_MEDIAN_CONCENTRATION, MASS_NODE, TRUNCATION, X, Y
from .tables import LAST_ROW, NODES, row_at_mass

INFALL_KNOTS = 5
_MEAN, _SD, _CDF_AT_START, _CDF_AT_END = range(4)  # the rows of `draw.infall`
_KNOTS = np.polynomial.chebyshev.chebpts1(INFALL_KNOTS)
_KNOTS_TO_POWERS = np.linalg.inv(np.vander(_KNOTS, increasing=True))


@inlined
def infall_delay(draw: Record, node: Lanes, quantile: Lanes) -> Lanes:
    low, high = row_at_mass(draw.infall, _CDF_AT_START, node), row_at_mass(draw.infall, _CDF_AT_END, node)
    deviate = normal_quantile(low + (high - low) * quantile)
    delay = row_at_mass(draw.infall, _MEAN, node) + row_at_mass(draw.infall, _SD, node) * deviate
    return maximum(delay, 0) if draw.is_tidal else delay


@compiled
def draw_infall(stream: Record, draw: Record, drawn: np.ndarray, first: int, end: int) -> None:
    for start in range(first, end, WIDTH):
        store(
            drawn[INFALL_DELAY],
            start,
            infall_delay(draw, load(drawn[MASS_NODE], start), uniform_lanes(stream)),
        )


@inlined
def _infall_span(draw: Record) -> tuple[float, float]:
    """Its middle and half-width in ln(1 + z)."""
    earliest, latest = math.log1p(draw.z_lens + draw.longest_infall_delay), math.log1p(draw.z_lens)
    return 0.5 * (earliest + latest), 0.5 * (earliest - latest)


@compiled
def fit_infall_quartic(quartic: np.ndarray, draw: Record, log_c: np.ndarray) -> None:
    """Over the infall redshifts, the table of concentrations is read as a quartic."""
    middle, half = _infall_span(draw)
    quartic[:] = 0
    for knot in range(INFALL_KNOTS):
        position = (middle + half * _KNOTS[knot]) / REDSHIFT_STEP
        row = min(int(position), LAST_ROW)
        for node in range(NODES):
            value = log_c[row, node] + (position - row) * (log_c[row + 1, node] - log_c[row, node])
            for power in range(INFALL_KNOTS):
                quartic[power, node] += _KNOTS_TO_POWERS[power, knot] * value


@compiled
def set_infall_medians(quartic: np.ndarray, draw: Record, drawn: np.ndarray, first: int, end: int) -> None:
    middle, half = _infall_span(draw)
    for start in range(first, end, WIDTH):
        node, delay = load(drawn[MASS_NODE], start), load(drawn[INFALL_DELAY], start)
        when, median = minimum((log(1 + draw.z_lens + delay) - middle) * (1 / half), 1), single(0)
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
