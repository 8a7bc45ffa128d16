"""A tile: a rectangle of 4 × 4 Gauss-Legendre rays, one to a lane, and how far it can be trusted."""

import math

import numpy as np
from numpy.polynomial import legendre

from quadpk.simulate.kernel.simd.inner_functions import inlined
from quadpk.simulate.kernel.simd.lanes import (
    LANE_INDEX,
    WIDTH,
    Lanes,
    integer,
    largest,
    load,
    look_up,
    quad_sum,
    shuffler,
    smallest,
    sum_over_quads,
    total,
    where,
)

_nodes, _weights = legendre.leggauss(4)


def along_both_axes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """u runs within each quad, and v from quad to quad."""
    return np.tile(values, 4).astype(np.float32), np.repeat(values, 4).astype(np.float32)


WEIGHTS = np.outer(_weights, _weights).ravel().astype(np.float32)
_NODE_U, _NODE_V = along_both_axes(_nodes)
_QUADRATIC_U, _QUADRATIC_V = along_both_axes(2.5 * _weights * legendre.legval(_nodes, [0, 0, 1]))
_CUBIC_U, _CUBIC_V = along_both_axes(3.5 * _weights * legendre.legval(_nodes, [0, 0, 0, 1]))
_INVERSE_GAP_U, _INVERSE_GAP_V = along_both_axes(np.append(1 / np.diff(_nodes), 0))
_next_u, _next_v = shuffler((np.arange(WIDTH) + 1) % WIDTH), shuffler((np.arange(WIDTH) + 4) % WIDTH)
_TO_EDGE = float(1 / _nodes[-1])
_GAUSSIAN_ERROR = 8e-6  # the rule's relative error on a Gaussian, over (half-width in σ)⁸
CUSP_ERROR = 0.03  # its error for each σ of cubic distortion, chosen against brute force


@inlined
def nodes(u: float, v: float, half_u: float, half_v: float) -> tuple[Lanes, Lanes]:
    return u + half_u * load(_NODE_U, 0), v + half_v * load(_NODE_V, 0)


@inlined
def _longest(x: Lanes, y: Lanes) -> float:
    return math.sqrt(largest(x * x + y * y))


@inlined
def _clearance(x: Lanes, y: Lanes) -> tuple[float, float]:
    """How near the source a smooth tile comes, and its depth, along the direction of its nearest ray."""
    squared = x * x + y * y
    closest = smallest(squared)
    index = integer(largest(where(squared <= closest, load(LANE_INDEX, 0), 0)))
    height = (x * look_up(x, index) + y * look_up(y, index)) * (1 / math.sqrt(closest + 1e-12))
    bend = abs(quad_sum(height * load(_QUADRATIC_U, 0))) + abs(sum_over_quads(height * load(_QUADRATIC_V, 0)))
    middle = 0.25 * total(height * load(WEIGHTS, 0))
    depth = (middle - smallest(height)) * _TO_EDGE + 0.3 * largest(bend)
    return middle - depth, depth


@inlined
def judge(x: Lanes, y: Lanes, hidden: float) -> tuple[float, float, float]:
    """From a tile's rays about the source, in σ: a bound on its mean brightness, and each axis's relative error.

    `hidden` is how far halos that lie between the rays could throw one.
    """
    span_u = _longest((_next_u(x) - x) * load(_INVERSE_GAP_U, 0), (_next_u(y) - y) * load(_INVERSE_GAP_U, 0))
    span_v = _longest((_next_v(x) - x) * load(_INVERSE_GAP_V, 0), (_next_v(y) - y) * load(_INVERSE_GAP_V, 0))
    rough_u = _longest(quad_sum(x * load(_CUBIC_U, 0)), quad_sum(y * load(_CUBIC_U, 0)))
    rough_v = _longest(sum_over_quads(x * load(_CUBIC_V, 0)), sum_over_quads(y * load(_CUBIC_V, 0)))
    clearance, depth = _clearance(x, y)
    clearance = max(clearance - rough_u - rough_v - hidden, 0.0)
    brightness = math.exp(-0.5 * clearance**2) / (1 + clearance * depth) if clearance < 8 else 0.0
    error_u, error_v = _GAUSSIAN_ERROR * np.float64(span_u) ** 8, _GAUSSIAN_ERROR * np.float64(span_v) ** 8
    return brightness, error_u + CUSP_ERROR * rough_u, error_v + CUSP_ERROR * rough_v
