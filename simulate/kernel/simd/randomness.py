"""One realization's random numbers: sixteen xoshiro128++ generators (Blackman & Vigna 2021) side by side."""

import math

import numpy as np

from .elementary import cos_sin
from .inner_functions import compiled, inlined
from .lanes import WIDTH, Lanes, Record, load, look_up, single, store, where

STATE_WORDS = 4 * WIDTH
STREAM = np.dtype([("state", "i4", STATE_WORDS), ("spare", "f4", WIDTH), ("spare_count", "i8")], align=True)


@compiled
def seed_stream(stream: Record, words: np.ndarray) -> None:
    for i in range(STATE_WORDS):
        stream.state[i] = words[i]
    stream.spare_count = 0


@inlined
def uniform_lanes(stream: Record) -> Lanes:
    """In (0, 1], in steps of 2⁻³¹ near zero, where rare events are mapped."""
    state = stream.state
    a, b, c, d = load(state, 0), load(state, WIDTH), load(state, 2 * WIDTH), load(state, 3 * WIDTH)
    mixed = a + d
    output = ((mixed << 7) | (mixed >> 25)) + a
    c, d = c ^ a, d ^ b
    store(state, 0, a ^ d)
    store(state, WIDTH, b ^ c)
    store(state, 2 * WIDTH, c ^ (b << 9))
    store(state, 3 * WIDTH, (d << 11) | (d >> 21))
    return single(output >> 1) * 2.0**-31 + 2.0**-32


@inlined
def disc_lanes(
    stream: Record, shifts: np.ndarray, batch: int, mass_bins: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """The squared radius, cosine and sine of points on the unit disc, uniform whatever the `shifts`, from 0 to 1."""
    first = batch % shifts.shape[1] * WIDTH
    area = uniform_lanes(stream) + look_up(load(shifts[0], first), mass_bins)
    angle = uniform_lanes(stream) - 0.5 + look_up(load(shifts[1], first), mass_bins)
    cos, sin = cos_sin(where(angle > 0.5, angle - 1, angle))
    return where(area > 1, area - 1, area), cos, sin


@inlined
def _uniform(stream: Record) -> float:
    if stream.spare_count == 0:
        store(stream.spare, 0, uniform_lanes(stream))
        stream.spare_count = WIDTH
    stream.spare_count -= 1
    return np.float64(stream.spare[stream.spare_count])


@compiled
def poisson(stream: Record, mean: float) -> int:
    """By multiplying uniforms for small means, else by transformed rejection (Hörmann 1993)."""
    if mean < 10:
        count, product, limit = 0, _uniform(stream), math.exp(-mean)
        while product > limit:
            count += 1
            product *= _uniform(stream)
        return count
    b = 0.931 + 2.53 * math.sqrt(mean)
    a = -0.059 + 0.02483 * b
    while True:
        u, v = _uniform(stream) - 0.5, _uniform(stream)
        edge = 0.5 - abs(u)
        if edge < 0.013 and v > edge:
            continue
        count = math.floor((2 * a / edge + b) * u + mean + 0.43)
        if edge >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return count
        hat = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / edge**2 + b)
        if count >= 0 and math.log(hat) <= count * math.log(mean) - mean - math.lgamma(count + 1.0):
            return count
