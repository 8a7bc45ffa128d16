import os
import subprocess
import sys

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import ndtri

from quadpk.simulate.kernel.simd import elementary
from quadpk.simulate.kernel.simd.lanes import load, store
from quadpk.simulate.kernel.simd.randomness import STATE_WORDS, STREAM, poisson, seed_stream, uniform_lanes


def apply(function, x):
    @njit
    def over(x, out):
        for i in range(0, len(x), 16):
            store(out, i, function(load(x, i)))
        return out

    return over(x, np.empty_like(x))


@pytest.mark.parametrize(
    ("function", "exact", "x", "tolerances"),
    [
        (elementary.log, np.log, np.geomspace(1e-30, 1e30, 1600), (3e-7, 1e-7)),
        (elementary.log1p, np.log1p, np.geomspace(1e-20, 1e10, 1600), (3e-7, 0)),
        (elementary.exp, np.exp, np.linspace(-20, 20, 1600), (2e-6, 0)),  # float32 rounding of x/ln 2
        (elementary.arccos, np.arccos, np.linspace(0, 1, 1600), (3e-7, 1e-7)),
        (
            elementary.normal_quantile,
            ndtri,
            np.r_[np.geomspace(1e-7, 0.5, 800), np.linspace(0.5, 0.9999, 800)],
            (1e-4, 1e-6),
        ),
    ],
    ids=["log", "log1p", "exp", "arccos", "normal_quantile"],
)
def test_elementary_functions(function, exact, x, tolerances):
    x = x.astype(np.float32)
    assert_allclose(apply(function, x), exact(x.astype(float)), *tolerances)


def test_cos_sin():
    turns = np.linspace(-0.5, 0.5, 1600)
    assert_allclose(
        apply(njit(lambda t: elementary.cos_sin(t)[0]), turns), np.cos(2 * np.pi * turns), atol=1e-7
    )
    assert_allclose(
        apply(njit(lambda t: elementary.cos_sin(t)[1]), turns), np.sin(2 * np.pi * turns), atol=1e-7
    )


@njit
def draw(stream, words, uniforms, mean, counts):
    seed_stream(stream[0], words)
    for i in range(0, len(uniforms), 16):
        store(uniforms, i, uniform_lanes(stream[0]))
    for i in range(len(counts)):
        counts[i] = poisson(stream[0], mean)
    return uniforms, counts


def test_first_lane_is_xoshiro128_plus_plus():
    words = np.zeros(STATE_WORDS, np.int32)
    words[::16] = 1, 2, 3, 4
    uniforms, _ = draw(np.zeros(1, STREAM), words, np.empty(80, np.float32), 1.0, np.empty(0))
    published = np.array([641, 1573767, 3222811527, 3517856514, 836907274])
    assert_allclose(uniforms[::16], (published | 1) / 2**32, rtol=2e-7)


@pytest.mark.parametrize("mean", [0.0, 0.3, 9.9, 10.0, 140.0, 2e6])
def test_poisson_counts(mean):
    words = np.random.default_rng(0).integers(-(2**31), 2**31, STATE_WORDS, np.int32)
    _, counts = draw(np.zeros(1, STREAM), words, np.empty(0, np.float32), mean, np.empty(100_000))
    values = np.unique(counts)
    assert (
        abs(
            np.searchsorted(np.sort(counts), values, "right") / len(counts) - stats.poisson.cdf(values, mean)
        ).max()
        < 0.006
    )
    assert counts.var() == pytest.approx(mean, rel=0.02)


LOOK_UP = """
import numpy as np, numba
from quadpk.simulate.kernel.simd.lanes import load, look_up, store
table, order = np.arange(16, dtype="f4") ** 2, np.random.default_rng(0).permutation(16).astype("i4")
out = np.zeros(16, "f4")
numba.njit(lambda t, i, o: store(o, 0, look_up(load(t, 0), load(i, 0))))(table, order, out)
assert (out == table[order]).all()
"""


@pytest.mark.parametrize("features", ["", "+avx,+avx2,+fma"])
def test_look_up_on_older_processors(features):
    import llvmlite.binding

    if features and not llvmlite.binding.get_host_cpu_features().get("avx2"):
        pytest.skip("this processor has no AVX2")
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    assert subprocess.run([sys.executable, "-c", LOOK_UP], env=environment).returncode == 0
