"""Tidal stripping, after the JWST lensed quasar survey (arXiv:2511.07513; Du et al. 2024 and 2025).

A subhalo keeps the mass that lay within y scale radii at infall, where its mean density was 𝒟 times
200 ρ_crit. 𝒟 is nearly log-normal, by a fit to that survey's table. The remnant is the infall NFW,
truncated at τ scale radii and with its density scaled by f_t. Both follow from y alone.
"""

import math
from functools import partial

import numpy as np

from quadpk.simulate.kernel.constants import OMEGA_M
from quadpk.simulate.kernel.simd.elementary import exp, log, normal_quantile, piecewise
from quadpk.simulate.kernel.simd.inner_functions import compiled, inlined
from quadpk.simulate.kernel.simd.lanes import (
    LANE_INDEX,
    WIDTH,
    Lanes,
    Record,
    load,
    maximum,
    minimum,
    single,
    store,
)
from quadpk.simulate.kernel.simd.randomness import uniform_lanes

from .concentrations import scattered
from .drawn import (
    CONCENTRATION,
    INFALL_DELAY,
    INVERSE_NFW_MASS,
    LOG_MEDIAN_CONCENTRATION,
    MASS_NODE,
    POINT_STRENGTH,
    R200,
    TRUNCATION,
)
from .subhalos import infall_delay, set_infall_medians
from .tnfw import nfw_mass

LOG_LEAST_CONCENTRATION = math.log(1.2)
_LN10, _LOG_FITTED_C = math.log(10), (math.log(2), math.log(384))
_LOG_UNSTRIPPED_MASS, _TRACK_D, _TRACK_E = math.log(2.45846), 0.75826635, 0.23376409
_LOG_Y = np.linspace(-11, 17, 20_000)  # from a bound fraction of 10⁻¹⁰ to the largest concentration
_MASS = np.log1p(np.exp(_LOG_Y)) - 1 / (1 + np.exp(-_LOG_Y))


def _log_truncations() -> np.ndarray:
    """ln τ at `_LOG_Y`, such that the profile holds the bound mass."""
    x, tau = np.minimum(_MASS / np.exp(_LOG_UNSTRIPPED_MASS), 1) ** _TRACK_E, np.geomspace(1e-6, 1e9, 20_000)
    held = (tau / (tau**2 + 1)) ** 2 * ((tau**2 - 1) * np.log(tau) + np.pi * tau - tau**2 - 1)
    return np.interp(np.log(_MASS * (1 + _TRACK_D * x**2) / ((1 + _TRACK_D) * x)), np.log(held), np.log(tau))


_log_y_at_density = piecewise(lambda x: np.interp(-x, 3 * _LOG_Y - np.log(_MASS), _LOG_Y), -48, 10, 4)
_log_tau_at_log_y = piecewise(partial(np.interp, xp=_LOG_Y, fp=_log_truncations()), -11, 17, 4)

# Quadrature for the mean bound fraction. Recent infall gives most of it, so the delay's nodes crowd there.
_nodes, _weights = np.polynomial.legendre.leggauss(5)
_DELAY_QUANTILES, _DELAY_WEIGHTS = ((_nodes + 1) / 2) ** 2, _weights * (_nodes + 1) / 2
_C_DEVIATES, _C_WEIGHTS = np.array([-1.0, 1.0]), np.array([0.5, 0.5])
_ORBIT_DEVIATES, _weights = np.polynomial.hermite_e.hermegauss(5)
_ORBIT_WEIGHTS = _weights / _weights.sum()


@inlined
def _log_bound_radius(draw: Record, delay: Lanes, log_c: Lanes, inverse_mass: Lanes, g: Lanes) -> Lanes:
    """ln y, for a normal deviate `g` that stands for the orbit."""
    u = log(1 + minimum(delay, 7) * (1 / 1.5))
    ell = minimum(maximum(log_c, _LOG_FITTED_C[0]), _LOG_FITTED_C[1]) * (1 / _LN10) - 1
    log10_density = (
        1.228
        + u * (1.486 - 0.590 * (draw.log_host_concentration - math.log(5)) + 0.149 * u)
        + ell * (0.411 - 0.212 * u + 0.348 * ell)
        - g * (0.342 + 0.264 * u + 0.049 * g - 0.053 * ell)
    )
    return minimum(_log_y_at_density(_LN10 * log10_density - log(inverse_mass) - 3 * log_c), log_c)


@compiled
def strip(stream: Record, work: np.ndarray, draw: Record, drawn: np.ndarray, first: int, end: int) -> None:
    """Give at most a block of subhalos their radius at infall, their truncation and their density."""
    for start in range(first, end, WIDTH):
        store(work, start - first, normal_quantile(uniform_lanes(stream)))
    for start in range(first, end, WIDTH):
        delay, log_c = load(drawn[INFALL_DELAY], start), log(load(drawn[CONCENTRATION], start))
        inverse_mass, g = load(drawn[INVERSE_NFW_MASS], start), load(work, start - first)
        store(work, start - first, _log_bound_radius(draw, delay, log_c, inverse_mass, g))
    for start in range(first, end, WIDTH):
        tau = exp(_log_tau_at_log_y(load(work, start - first)))
        store(drawn[TRUNCATION], start, tau / load(drawn[CONCENTRATION], start))
        store(work, start - first, nfw_mass(exp(load(work, start - first))))
    for start in range(first, end, WIDTH):
        x = exp(_TRACK_E * minimum(log(load(work, start - first)) - _LOG_UNSTRIPPED_MASS, 0))
        density = (1 + _TRACK_D) * x / (1 + _TRACK_D * x * x)
        store(drawn[POINT_STRENGTH], start, load(drawn[POINT_STRENGTH], start) * density)
    critical_now = OMEGA_M * (1 + draw.z_lens) ** 3 + 1 - OMEGA_M
    for start in range(first, end, WIDTH):
        stretch = 1 + draw.z_lens + load(drawn[INFALL_DELAY], start)
        critical = (OMEGA_M * stretch * stretch * stretch + (1 - OMEGA_M)) * (1 / critical_now)
        store(drawn[R200], start, load(drawn[R200], start) * exp(log(critical) * (-1 / 3)))


@compiled
def mean_bound_fraction(quartic: np.ndarray, draw: Record, drawn: np.ndarray) -> Lanes:
    """At the middle of each mass bin. The first sixteen columns of `drawn` are overwritten."""
    mean, node = single(0), load(LANE_INDEX, 0) + 0.5
    store(drawn[MASS_NODE], 0, node)
    for i in range(len(_DELAY_QUANTILES)):
        delay = infall_delay(draw, node, single(_DELAY_QUANTILES[i]))
        store(drawn[INFALL_DELAY], 0, delay)
        set_infall_medians(quartic, draw, drawn, np.int64(0), np.int64(WIDTH))
        median = load(drawn[LOG_MEDIAN_CONCENTRATION], 0)
        for j in range(len(_C_DEVIATES)):
            log_c = scattered(draw, median, single(_C_DEVIATES[j]), LOG_LEAST_CONCENTRATION)
            inverse_mass = 1 / nfw_mass(exp(log_c))
            for k in range(len(_ORBIT_DEVIATES)):
                y = exp(_log_bound_radius(draw, delay, log_c, inverse_mass, single(_ORBIT_DEVIATES[k])))
                mean += nfw_mass(y) * inverse_mass * (_DELAY_WEIGHTS[i] * _C_WEIGHTS[j] * _ORBIT_WEIGHTS[k])
    return mean
