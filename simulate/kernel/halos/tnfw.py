"""The truncated NFW lens (Baltz, Marshall & Oguri 2009), rearranged to survive float32.

With x = r/r_s, τ = r_t/r_s, S = √(τ² + x²), L = ln[x/(S + τ)] and the NFW function F(x), the mass
projected within x is proportional to

    (τ² − 1) [F + ln τ + L·S/τ] + 2x²F − π(S − τ).

Below x = 1 the bracket is a difference of large logarithms. There it is written as
g + δ·L − ln(1 + δ/2), with δ = S/τ − 1 and g = F + ln(x/2), whose terms are all of order x².
"""

import math

import numpy as np

from quadpk.simulate.kernel.simd.elementary import approximation, log, log1p
from quadpk.simulate.kernel.simd.inner_functions import inlined
from quadpk.simulate.kernel.simd.lanes import (
    Lanes,
    maximum,
    minimum,
    polynomial,
    single,
    sqrt,
    true_lanes,
    where,
)

# A packed halo is one column of a float32 array with these rows. Angles are in arcsec.
X, Y, INVERSE_SCALE, TAU, INVERSE_TAU, LOG_TAU, STRENGTH = range(7)
HALO_FIELDS = 7

# Any Hessian serves as the point of a linearisation, and an enormous one would swamp float32 sums.
_HESSIAN_CAP = 100.0
_SMALLEST_DISTANCE_ARCSEC = 1e-8
_REACH_IN_EINSTEIN_RADII = 3.0  # a point mass this far from the source adds 1% of the unlensed flux


def _outer_target(y: np.ndarray) -> np.ndarray:
    """V(y), such that F = y² + y(1 − y²)V at y = 1/x."""
    return (np.arccos(y) / np.sqrt(1 - y**2) - y) / (1 - y**2)


def _fit_inner(terms: int = 5) -> np.ndarray:
    """P and Q, such that (F − 1)/(1 − x²) = −ln(x/2) − 1 + x²[P(x²) + Q(x²) ln x] for x < 1."""
    x = np.sin(np.linspace(0.01, 1.55, 300))
    root = np.sqrt(1 - x**2)
    target = ((np.arctanh(root) / root - 1) / root**2 + np.log(x / 2) + 1) / x**2
    powers = x[:, None] ** (2 * np.arange(terms))
    return np.linalg.lstsq(np.hstack([powers, powers * np.log(x)[:, None]]), target)[0].reshape(2, terms)


_outer_tail = approximation(lambda y: (_outer_target(y) - np.pi / 2) / y, 0, 1, 6)
_inner_plain, _inner_log = (polynomial(coefficients) for coefficients in _fit_inner())
_LN2 = np.log(2)


@inlined
def nfw_mass(c: Lanes) -> Lanes:
    """ln(1 + c) − c/(1 + c)."""
    s = c / (1 + c)
    return where(s < 0.05, s * s * (1 / 2 + s * (1 / 3 + s * (1 / 4 + s * (1 / 5)))), log1p(c) - s)


@inlined
def mean_convergence(
    distance_squared: Lanes,
    inverse_scale: Lanes,
    tau: Lanes,
    inverse_tau: Lanes,
    log_tau: Lanes,
    strength: Lanes,
) -> tuple[Lanes, Lanes]:
    """κ̄, and its derivative over the distance, 2(κ − κ̄)/r². `strength` is 4κ_s τ²/(τ² + 1)²."""
    x2 = maximum(distance_squared, _SMALLEST_DISTANCE_ARCSEC**2) * (inverse_scale * inverse_scale)
    x, s = sqrt(x2), sqrt(tau * tau + x2)
    y, inverse_sum = 1 / x, 1 / (s + tau)
    y2, ell, excess = y * y, log(x * inverse_sum), x2 * inverse_sum  # excess = S − τ
    v = np.pi / 2 + y * _outer_tail(y)
    f, surface = y2 + y * v * (1 - y2), y2 * (1 - y * v)  # surface = (1 − F)/(x² − 1)
    bracket = f + log_tau + ell * s * inverse_tau
    inside = x2 < 1
    if true_lanes(inside):
        delta = excess * inverse_tau
        log_half_sum = log1p(0.5 * delta)
        log_half_x = ell + log_tau + log_half_sum
        w = _inner_plain(x2) + _inner_log(x2) * (log_half_x + _LN2)
        surface = where(inside, x2 * w - log_half_x - 1, surface)
        f = where(inside, 1 + surface * (1 - x2), f)
        bracket = where(inside, x2 * (w - surface) + delta * ell - log_half_sum, bracket)
    tau2_less_one = tau * tau - 1
    mean = (tau2_less_one * bracket - np.pi * excess) * y2 + 2 * f
    local = (tau2_less_one + 2) * surface + 2 * f + (tau2_less_one * inverse_tau * ell - np.pi) / s
    radial = maximum((local - 2 * mean) * strength, -2 * _HESSIAN_CAP) * (
        y2 * (inverse_scale * inverse_scale)
    )
    return mean * strength, radial


@inlined
def hessian(dx: Lanes, dy: Lanes, mean: Lanes, radial: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """xx, xy and yy at offset (dx, dy), from the two results of `mean_convergence`."""
    isotropic = minimum(mean, _HESSIAN_CAP)
    return isotropic + radial * dx * dx, radial * dx * dy, isotropic + radial * dy * dy


@inlined
def profile(halos: np.ndarray, halo: int) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """One halo in every lane, as `mean_convergence` takes it."""
    return (
        single(halos[INVERSE_SCALE, halo]),
        single(halos[TAU, halo]),
        single(halos[INVERSE_TAU, halo]),
        single(halos[LOG_TAU, halo]),
        single(halos[STRENGTH, halo]),
    )


@inlined
def _four_kappa_s(halos: np.ndarray, halo: int, lever: float) -> float:
    return lever * halos[STRENGTH, halo] * (halos[TAU, halo] + halos[INVERSE_TAU, halo]) ** 2


@inlined
def steepest_throw(halos: np.ndarray, halo: int, lever: float) -> float:
    """How far it moves a ray on the source plane, for each arcsec from its centre: κ̄ at a hundredth of r_s."""
    return 2.5 * _four_kappa_s(halos, halo, lever)


@inlined
def farthest_throw(halos: np.ndarray, halo: int, lever: float) -> float:
    """How far it can move a ray that carries any light, in arcsec on the source plane."""
    four_kappa, tau, scale = (
        _four_kappa_s(halos, halo, lever),
        halos[TAU, halo],
        1 / halos[INVERSE_SCALE, halo],
    )
    einstein_radius = scale * math.sqrt(four_kappa * max(halos[LOG_TAU, halo], 1.0))
    return min(0.4 * four_kappa * scale * tau / (1 + tau), _REACH_IN_EINSTEIN_RADII * einstein_radius)
