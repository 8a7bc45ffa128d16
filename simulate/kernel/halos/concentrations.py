"""Concentrations, and the truncation that they give a field halo."""

import math

import numpy as np

from quadpk.simulate.kernel.simd.elementary import exp, normal_quantile
from quadpk.simulate.kernel.simd.inner_functions import compiled, inlined
from quadpk.simulate.kernel.simd.lanes import WIDTH, Lanes, Record, load, maximum, minimum, polynomial, store
from quadpk.simulate.kernel.simd.randomness import uniform_lanes

from .drawn import CONCENTRATION, INVERSE_NFW_MASS, LOG_MEDIAN_CONCENTRATION, MASS_NODE, TRUNCATION
from .tables import at_mass, at_redshift
from .tnfw import nfw_mass

# Beyond these a halo lenses as a bare 1/r cusp or as a point, whatever its c.
LOG_C_LOW, LOG_C_HIGH = math.log(1e-4), math.log(1e7)


def _fit_truncation() -> np.ndarray:
    """r50/r200 as a polynomial in d ln M/d ln r − 1 at r200, in which it is smooth for every c."""

    def mass(c: np.ndarray) -> np.ndarray:
        return np.log1p(c) - c / (1 + c)

    c, ratio = np.exp(np.linspace(LOG_C_LOW, LOG_C_HIGH, 300)), np.full(300, 2.0)
    for _ in range(60):
        ratio = np.cbrt(4 * mass(ratio * c) / mass(c))
    return np.polynomial.polynomial.polyfit((c / (1 + c)) ** 2 / mass(c) - 1, ratio, 8)


_r50_over_r200 = polynomial(_fit_truncation())


@inlined
def set_field_medians(plane: Record, log_c: np.ndarray, drawn: np.ndarray, first: int, end: int) -> None:
    left, rise = at_redshift(log_c, plane.table_position)
    for start in range(first, end, WIDTH):
        store(drawn[LOG_MEDIAN_CONCENTRATION], start, at_mass(left, rise, load(drawn[MASS_NODE], start)))


@inlined
def scattered(draw: Record, log_median: Lanes, deviate: Lanes, log_least: float) -> Lanes:
    return minimum(maximum(log_median + draw.concentration_scatter * deviate, log_least), LOG_C_HIGH)


@compiled
def draw_concentrations(
    stream: Record, work: np.ndarray, draw: Record, log_least: float, drawn: np.ndarray, first: int, end: int
) -> None:
    """About their medians, for at most a block of halos."""
    for start in range(first, end, WIDTH):
        median = load(drawn[LOG_MEDIAN_CONCENTRATION], start)
        store(work, start - first, scattered(draw, median, normal_quantile(uniform_lanes(stream)), log_least))
    for start in range(first, end, WIDTH):
        store(drawn[CONCENTRATION], start, exp(load(work, start - first)))
    for start in range(first, end, WIDTH):
        store(drawn[INVERSE_NFW_MASS], start, 1 / nfw_mass(load(drawn[CONCENTRATION], start)))


@compiled
def truncate_at_r50(drawn: np.ndarray, first: int, end: int) -> None:
    for start in range(first, end, WIDTH):
        c, inverse_mass = load(drawn[CONCENTRATION], start), load(drawn[INVERSE_NFW_MASS], start)
        store(drawn[TRUNCATION], start, _r50_over_r200(c * c * inverse_mass / ((1 + c) * (1 + c)) - 1))
