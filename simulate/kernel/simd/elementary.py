"""Elementary functions of lanes, accurate to a few parts in 10⁷. Polynomials are fitted on import."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfinv

from .inner_functions import inlined
from .lanes import (
    WIDTH,
    Lanes,
    bits,
    from_bits,
    integer,
    like,
    load,
    look_up,
    maximum,
    minimum,
    nearest,
    polynomial,
    single,
    sqrt,
    true_lanes,
    where,
)


def approximation(function: Callable[[Any], Any], low: float, high: float, degree: int) -> Any:
    """The lanes polynomial that equals `function` at the Chebyshev points of [low, high]."""
    return polynomial(Chebyshev.interpolate(function, degree, [low, high]).convert(kind=Polynomial).coef)


_LN2 = np.log(2)
_ROOT_HALF_BITS = int(np.float32(0.5**0.5).view(np.int32))
_ONE_BITS, _EXPONENT_BITS = 127 << 23, -(1 << 23)
_log1p_tail = approximation(lambda f: (np.log1p(f) - f) / f**2, 0.5**0.5 - 1, 2**0.5 - 1, 7)
_exp2_tail = approximation(lambda f: np.expm1(_LN2 * f) / f, -0.5, 0.5, 5)
_sine_of_turns = approximation(lambda s: np.sin(2 * np.pi * np.sqrt(s)) / np.sqrt(s), 0, 1 / 16, 4)
_arccos_over_root = approximation(lambda y: np.arccos(y) / np.sqrt(1 - y), 0, 1, 7)


def _quantile_ratio(w: Any) -> Any:
    x = np.sqrt(-np.expm1(-w))
    return np.sqrt(2) * erfinv(x) / x


_central_quantile = approximation(lambda w: _quantile_ratio(w + 2.5), -2.5, 2.5, 7)
_tail_quantile = approximation(lambda root: _quantile_ratio((root + 3) ** 2), 5**0.5 - 3, 1.1, 7)


@inlined
def _log_of_sum(x: Lanes, whole: Lanes, offset: float) -> Lanes:
    """ln(whole), where whole = x + offset and may have been rounded."""
    exponent = (bits(single(whole)) - _ROOT_HALF_BITS) & _EXPONENT_BITS
    scale = like(from_bits(_ONE_BITS - exponent), x)
    f = x * scale + (scale - 1 if offset else like(-1, x))
    return (like(exponent, x) * (_LN2 / 2**23) + f) + f * f * _log1p_tail(f)


@inlined
def log(x: Lanes) -> Lanes:
    return _log_of_sum(x, x, 0.0)


@inlined
def log1p(x: Lanes) -> Lanes:
    return _log_of_sum(x, x + 1, 1.0)


@inlined
def exp(x: Lanes) -> Lanes:
    """Held within the range of float32."""
    power = minimum(maximum(x * (1 / _LN2), -120), 120)
    whole = nearest(power)
    f = power - whole
    return like(from_bits((integer(whole) + 127) << 23), x) * (1 + f * _exp2_tail(f))


@inlined
def cos_sin(turns: Lanes) -> tuple[Lanes, Lanes]:
    """Of the angle 2π·turns, for |turns| ≤ ½."""
    rest = 0.25 - abs(turns)
    folded = where(rest < 0, where(turns < 0, -0.5 - turns, 0.5 - turns), turns)
    return rest * _sine_of_turns(rest * rest), folded * _sine_of_turns(folded * folded)


@inlined
def arccos(y: Lanes) -> Lanes:
    """For 0 ≤ y ≤ 1."""
    return sqrt(1 - y) * _arccos_over_root(y)


@inlined
def normal_quantile(probability: Lanes) -> Lanes:
    """In the form of Giles 2012. The tails end at 5.3σ."""
    w = -log(maximum(4 * probability * (1 - probability), 2e-7))
    ratio = _central_quantile(w - 2.5)
    if true_lanes(w > 5):
        ratio = where(w > 5, _tail_quantile(sqrt(w) - 3), ratio)
    return ratio * (2 * probability - 1)


def piecewise(function: Callable[[Any], Any], low: float, high: float, degree: int) -> Any:
    """`function` as sixteen polynomials on equal parts of [low, high]. Beyond those it keeps its end values."""
    width = (high - low) / WIDTH

    def part(index: int) -> np.ndarray:
        fitted = Chebyshev.interpolate(lambda x: function(low + width * (index + x)), degree, [0, 1])
        return fitted.convert(kind=Polynomial).coef

    table = np.column_stack([part(index) for index in range(WIDTH)]).astype(np.float32, order="C")

    @inlined
    def evaluate(x: Lanes) -> Lanes:
        position = minimum(maximum((x - low) * (1 / width), 0), WIDTH - 1e-4)
        index, value = integer(position), single(0)
        for power in range(degree, -1, -1):
            value = value * (position - single(index)) + look_up(load(table, power * WIDTH), index)
        return value

    return evaluate
