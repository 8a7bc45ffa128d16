"""The smooth deflectors, in float64 lanes: a source of 1 pc is resolved by differences of their kicks.

The main deflector is lenstronomy's EPL (Tessore & Metcalf 2015), SHEAR and MULTIPOLE. It is written
in the complex ellipticity ε = e1 + i·e2, which needs no rotation and no trigonometry.
"""

import math

import numpy as np

from quadpk.simulate.kernel.interface import CENTER_X, CENTER_Y, E1, E2, SERIES_TERMS, THETA_E
from quadpk.simulate.kernel.simd.elementary import exp, log
from quadpk.simulate.kernel.simd.inner_functions import compiled, inlined
from quadpk.simulate.kernel.simd.lanes import Lanes, Record, double, like, maximum, sqrt

from .multipoles import VALUE, multipole_kick, times

DIFFERENCE_STEP = 1e-6
_LOG_SERIES_ERROR = math.log(3e-7)


Shape = tuple[Lanes, Lanes]  # e1 and e2


@inlined
def galaxy_shape(macromodel: np.ndarray) -> Shape:
    return double(macromodel[E1]), double(macromodel[E2])


@compiled
def series_length(macromodel: np.ndarray) -> int:
    log_ellipticity = 0.5 * math.log(macromodel[E1] ** 2 + macromodel[E2] ** 2 + 1e-6)
    return min(int(_LOG_SERIES_ERROR / log_ellipticity) + 1, SERIES_TERMS - 1)


@compiled
def galaxy_kick(
    x: Lanes, y: Lanes, theta_e: Lanes, shape: Shape, draw: Record, terms: int, precision: Lanes
) -> tuple[Lanes, Lanes]:
    """The power law and its multipoles, at (x, y) from their centre.

    The multipoles are in the type of `precision`. They are so weak that only derivatives need float64.
    """
    e1, e2 = shape
    ellipticity_squared = e1 * e1 + e2 * e2
    wx, wy = x - (e1 * x + e2 * y), y - (e2 * x - e1 * y)  # w = z − ε z̄
    inverse_w2 = 1 / maximum(wx * wx + wy * wy, 1e-20)
    zx, zy = times(-e1, e2, (wx * wx - wy * wy) * inverse_w2, 2 * wx * wy * inverse_w2)
    a, b = double(draw.series[terms]), double(draw.series[terms - 1])
    for n in range(terms - 2, -1, -1):  # a real polynomial at a complex point (Knuth, section 4.6.4)
        a, b = b + (zx + zx) * a, draw.series[n] - ellipticity_squared * a
    size = exp(log(theta_e * theta_e * (1 - ellipticity_squared) * inverse_w2) * (0.5 * (draw.gamma - 1)))
    kick_x, kick_y = times(wx * size, wy * size, zx * a + b, zy * a)
    if draw.multipole_terms:
        place = like(x, precision), like(y, precision), like(theta_e, precision)
        waves = multipole_kick(*place, draw.multipole_series[VALUE], draw.multipole_terms)
        return kick_x + double(waves[0]), kick_y + double(waves[1])

    inverse_r2 = 1 / maximum(x * x + y * y, 1e-20)
    cos2, sin2 = times(e1, -e2, (x * x - y * y) * inverse_r2, 2 * x * y * inverse_r2)  # × |ε|
    size = sqrt(inverse_r2) * (draw.aligned_m4_arcsec / -15) / maximum(ellipticity_squared, 1e-30)
    wave_x, wave_y = times(x * size, y * size, cos2 * cos2 - sin2 * sin2, -8 * cos2 * sin2)
    return kick_x + wave_x, kick_y + wave_y


@inlined
def shear_kick(draw: Record, x: Lanes, y: Lanes, gamma1: Lanes, gamma2: Lanes) -> tuple[Lanes, Lanes]:
    x, y = x - draw.shear_origin[0], y - draw.shear_origin[1]
    return gamma1 * x + gamma2 * y, gamma2 * x - gamma1 * y


@compiled
def nonlinear_kick(
    x: Lanes, y: Lanes, plane: Record, draw: Record, macromodel: np.ndarray, terms: int, precision: Lanes
) -> tuple[Lanes, Lanes]:
    """Of the galaxies on `plane`: all that is smooth there but shear and sheet."""
    kick_x = kick_y = double(0)
    if plane.is_main:
        dx, dy = x - macromodel[CENTER_X], y - macromodel[CENTER_Y]
        kick_x, kick_y = galaxy_kick(
            dx, dy, double(macromodel[THETA_E]), galaxy_shape(macromodel), draw, terms, precision
        )
    for satellite in range(draw.satellite_count):
        if plane.satellites >> satellite & 1:
            dx, dy = x - draw.satellite_x[satellite], y - draw.satellite_y[satellite]
            size = (draw.satellite_theta_e[satellite] / plane.lever) / sqrt(dx * dx + dy * dy + 1e-20)
            kick_x, kick_y = kick_x + size * dx, kick_y + size * dy
    return kick_x, kick_y
