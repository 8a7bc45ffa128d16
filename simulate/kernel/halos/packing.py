"""From drawn properties to the profiles that rays meet. Nothing here is random.

Each function packs columns `first` to `end` of `drawn`, into the columns of `halos` that lie `origin` further on.
"""

import numpy as np

from quadpk.simulate.kernel.simd.elementary import log
from quadpk.simulate.kernel.simd.inner_functions import compiled, inlined
from quadpk.simulate.kernel.simd.lanes import WIDTH, load, single, sqrt, store, where

from . import tnfw
from .drawn import CONCENTRATION, INVERSE_NFW_MASS, POINT_STRENGTH, R200, TRUNCATION, X, Y

# A point is a halo with r_t = r_s, so small that all but 0.02% of its mass lies within its Einstein radius.
_SCALE_OVER_EINSTEIN_RADIUS = 0.01
_STRENGTH_OF_POINT = 1 / (_SCALE_OVER_EINSTEIN_RADIUS**2 * (np.pi - 2))


@inlined
def _pack_places(drawn: np.ndarray, start: int, halos: np.ndarray, column: int) -> None:
    store(halos[tnfw.X], column, load(drawn[X], start))
    store(halos[tnfw.Y], column, load(drawn[Y], start))


@compiled
def pack_halos(drawn: np.ndarray, first: int, end: int, halos: np.ndarray, origin: int) -> None:
    for start in range(first, end, WIDTH):
        c, column = load(drawn[CONCENTRATION], start), origin + start
        inverse_scale, tau = c / load(drawn[R200], start), c * load(drawn[TRUNCATION], start)
        amplitude = load(drawn[POINT_STRENGTH], start) * load(drawn[INVERSE_NFW_MASS], start)
        factor = inverse_scale * tau / (tau * tau + 1)
        _pack_places(drawn, start, halos, column)
        store(halos[tnfw.INVERSE_SCALE], column, inverse_scale)
        store(halos[tnfw.TAU], column, tau)
        store(halos[tnfw.STRENGTH], column, amplitude * factor * factor)
    for column in range(origin + first, origin + end, WIDTH):
        tau = load(halos[tnfw.TAU], column)
        store(halos[tnfw.INVERSE_TAU], column, 1 / tau)
        store(halos[tnfw.LOG_TAU], column, log(tau))


@compiled
def pack_points(drawn: np.ndarray, first: int, end: int, halos: np.ndarray, origin: int) -> None:
    """On the main plane, where a point's strength is the square of its Einstein radius."""
    for start in range(first, end, WIDTH):
        strength, column = load(drawn[POINT_STRENGTH], start), origin + start
        einstein_radius = sqrt(where(strength > 0, strength, 1))
        _pack_places(drawn, start, halos, column)
        store(halos[tnfw.INVERSE_SCALE], column, 1 / (_SCALE_OVER_EINSTEIN_RADIUS * einstein_radius))
        store(halos[tnfw.TAU], column, single(1))
        store(halos[tnfw.INVERSE_TAU], column, single(1))
        store(halos[tnfw.LOG_TAU], column, single(0))
        store(halos[tnfw.STRENGTH], column, where(strength > 0, single(_STRENGTH_OF_POINT), 0))
