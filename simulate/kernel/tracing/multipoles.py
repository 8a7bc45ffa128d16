"""The m = 1, 3 and 4 multipoles of Paugnat & Gilman 2025, as a Fourier series on the sky.

Each has κ = G(φ)/2r. With z = exp(iφ) from the major axis, and e the ellipticity, G is the real part of
a multiple of z^m (1 − e/z²)^((m − 1)/2) (1 − e z²)^(−(m + 1)/2). The potential is r·F(φ) with F + F″ = G,
so F's coefficients are G's over 1 − n². The n = 1 term resonates, and gives r ln r instead.
"""

import math

import numpy as np

from quadpk.simulate.kernel.interface import (
    E1,
    E2,
    MULTIPOLE_ORDERS,
    MULTIPOLE_TERMS,
    POSITION_ANGLE,
    Multipoles,
)
from quadpk.simulate.kernel.simd.elementary import log
from quadpk.simulate.kernel.simd.inner_functions import compiled, inlined
from quadpk.simulate.kernel.simd.lanes import Lanes, Record, like, maximum, sqrt

VALUE, CHANGE_ACROSS = range(2)  # the rows of `draw.multipole_series`
_RESONANCE = MULTIPOLE_TERMS  # its last column
_STEP = 1e-4
_LEAST_TERM, _NEGLIGIBLE = 1e-9, 3e-7
_ROUNDEST = 0.999  # past it, the constant deflections' closed forms cancel
_RECIPROCALS = 1 / np.arange(1, 2 * MULTIPOLE_TERMS)


@inlined
def times(ax: Lanes, ay: Lanes, bx: Lanes, by: Lanes) -> tuple[Lanes, Lanes]:
    return ax * bx - ay * by, ax * by + ay * bx


@compiled
def major_axis(draw: Record, e1: float, e2: float) -> float:
    """Odd multipoles tell its two ends apart. This is the angle of the one that is nearer to the start's."""
    start = draw.starts[0, POSITION_ANGLE]
    return start + (0.5 * math.atan2(e2, e1) - start + np.pi / 2) % np.pi - np.pi / 2


@compiled
def _constant_deflection(m: int, q: float) -> float:
    """The cos φ term of F. It moves no image, and is chosen as lenstronomy chooses it."""
    ellipticity, flattening, ln2 = (1 - q) / (1 + q), 1 - q**2, math.log(2)
    logarithm = math.log((1 + q) ** 2 / 2) - ellipticity
    if m == 1:
        return (ellipticity + ln2 * (1 + q) / 2 - q * logarithm - flattening * (1 + ln2 / 4)) / (
            2 * flattening
        )
    offset = (1 + q) ** 2 * (ln2 - 2 * (1 - q) * (1 + ln2 / 4)) + flattening**2 / 4
    return (q * (3 + q**2) * logarithm - (1 + 3 * q**2) * ellipticity - offset) / (2 * flattening**2)


@inlined
def _add_density(series: np.ndarray, m: int, amplitude: complex, e: float) -> int:
    """Add one order's G, by its two binomial series. Returns how many terms it reaches."""
    outer, terms, least = 1.0, 2, _LEAST_TERM / abs(amplitude)
    for j in range(MULTIPOLE_TERMS // 2):
        term, n, i = outer, m - 2 * j, 0
        while abs(term) > least and n < MULTIPOLE_TERMS:
            series[abs(n)] += term * (amplitude if n >= 0 else amplitude.conjugate())
            terms = max(terms, abs(n) + 1)
            term, n, i = term * e * (0.5 * (m + 1) + i) * _RECIPROCALS[i], n + 2, i + 1
        outer *= e * (j - 0.5 * (m - 1)) * _RECIPROCALS[j]
        if abs(outer) < least:
            break
    return terms


@compiled
def _fill(series: np.ndarray, draw: Record, e1: float, e2: float) -> int:
    """F's coefficients in units of θ_E, and how many of them count."""
    e, axis = min(math.hypot(e1, e2), 0.9), major_axis(draw, e1, e2)
    q, is_elliptical = (1 - e) / (1 + e), draw.multipoles == Multipoles.ELLIPTICAL.value
    series[:] = 0
    terms, constant, flat = 2, 0j, min(q, _ROUNDEST)
    for k, m in enumerate(MULTIPOLE_ORDERS):
        if draw.multipole_amplitudes[k] == 0:
            continue
        phase = m * (draw.multipole_angles[k] - (0.0 if draw.multipole_follows_axis[k] else axis))
        a = draw.multipole_amplitudes[k] * math.sqrt(q) * complex(math.cos(phase), -math.sin(phase))
        amplitude = a * (2 / (1 + q) if is_elliptical else 1 / q)
        terms = max(terms, _add_density(series, m, amplitude, e * is_elliptical))
        if is_elliptical and m < 4:
            across = (2 - m) * _constant_deflection(m, 1 / flat) / flat
            constant += complex(a.real * _constant_deflection(m, flat), a.imag * across)
    while terms > 2 and abs(series[terms - 1].real) + abs(series[terms - 1].imag) < _NEGLIGIBLE:
        terms -= 1
    back = turn = complex(math.cos(axis), -math.sin(axis))
    series[0], series[_RESONANCE], series[1] = series[0].real, 0.5 * series[1] * back, constant * back
    for n in range(2, min(terms + 4, MULTIPOLE_TERMS)):
        turn *= back
        series[n] *= turn * (1 / (1 - n * n))
    return terms


@compiled
def expand(draw: Record, model: np.ndarray) -> None:
    """Bring `draw`'s series to the ellipticity of `model`, with their change across the line of solutions."""
    e1, e2, at, series = model[E1], model[E2], draw.multipoles_expanded_at, draw.multipole_series
    if draw.multipoles == Multipoles.ALIGNED.value or (draw.multipole_terms and at[0] == e1 and at[1] == e2):
        return
    at[0], at[1], draw.multipole_terms = e1, e2, _fill(series[VALUE], draw, e1, e2)
    _fill(series[CHANGE_ACROSS], draw, e1 + _STEP * draw.across[0], e2 + _STEP * draw.across[1])
    for n in range(MULTIPOLE_TERMS + 1):
        series[CHANGE_ACROSS, n] = (series[CHANGE_ACROSS, n] - series[VALUE, n]) * (1 / _STEP)


@compiled
def multipole_kick(x: Lanes, y: Lanes, theta_e: Lanes, series: np.ndarray, terms: int) -> tuple[Lanes, Lanes]:
    """F along the radius and F′ across it, in the precision of `x`."""
    r2 = maximum(x * x + y * y, 1e-20)
    inverse_r = 1 / sqrt(r2)
    wx, wy = x * inverse_r, y * inverse_r
    sum_x = sum_y = slope_x = slope_y = like(0, x)
    for n in range(terms - 1, -1, -1):
        slope_x, slope_y = slope_x * wx - slope_y * wy + sum_x, slope_x * wy + slope_y * wx + sum_y
        sum_x, sum_y = times(sum_x, sum_y, wx, wy)
        sum_x, sum_y = sum_x + series[n].real, sum_y + series[n].imag
    resonance_x, resonance_y = times(
        like(series[_RESONANCE].real, x), like(series[_RESONANCE].imag, x), wx, wy
    )
    log_r = 0.5 * log(r2 / (theta_e * theta_e))
    radial = sum_x + resonance_x * (1 + log_r)
    tangential = -(slope_x * wy + slope_y * wx) - resonance_y * log_r
    return times(wx * theta_e, wy * theta_e, radial, tangential)
