"""The kernel's lens profiles against lenstronomy and closed forms."""

import numpy as np
import pytest
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.Util.param_util import phi_q2_ellipticity
from mpmath import mp
from numba import njit
from numpy.testing import assert_allclose

from quadpk.simulate.draws.galaxy import epl_series
from quadpk.simulate.draws.multipoles import set_multipoles
from quadpk.simulate.kernel.halos import tnfw
from quadpk.simulate.kernel.interface import DRAW, MACROMODEL, POSITION_ANGLE, THETA_E, Multipoles
from quadpk.simulate.kernel.simd.elementary import log
from quadpk.simulate.kernel.simd.lanes import double, load, single, store
from quadpk.simulate.kernel.tracing.macromodel import galaxy_kick, galaxy_shape, series_length
from quadpk.simulate.kernel.tracing.multipoles import expand


@njit(error_model="numpy")
def _convergences(squared, tau, mean, radial):
    t, one = single(tau), single(1)
    for i in range(0, len(squared), 16):
        one_mean, one_radial = tnfw.mean_convergence(
            load(squared, i), one, t, 1 / t, log(t), (t / (t * t + 1)) * (t / (t * t + 1))
        )
        store(mean, i, one_mean)
        store(radial, i, one_radial)


def convergences(x, tau):
    """κ̄ and κ for r_s = 1 and 4κ_s = 1."""
    squared = np.resize(np.square(x), len(x) + -len(x) % 16).astype(np.float32)
    mean, radial = np.empty_like(squared), np.empty_like(squared)
    _convergences(squared, tau, mean, radial)
    return mean[: len(x)], (mean + radial * np.maximum(squared, 1e-16) / 2)[: len(x)]


def exact_mean(x, tau):
    with mp.workdps(60):
        x, t = mp.mpf(x), mp.mpf(tau)
        f, s = mp.re(mp.acos(1 / x) / mp.sqrt(mp.mpc(x * x - 1))), mp.sqrt(t * t + x * x)
        mass = (
            (t * t - 1 + 2 * x * x) * abs(f)
            + t * mp.pi
            + (t * t - 1) * mp.log(t)
            + s * ((t - 1 / t) * mp.log(x / (s + t)) - mp.pi)
        )
        return float(mass * (t / (t * t + 1) / x) ** 2)


@pytest.mark.parametrize("tau", [1e-5, 0.01, 0.5, 1.0, 50.0, 1e6])
def test_float32_form_matches_the_closed_form_in_60_digits(tau):
    x = np.geomspace(max(1e-5 * min(tau, 1), 1e-8), 30 * tau, 64)
    assert_allclose(convergences(x, tau)[0], [exact_mean(value, tau) for value in x], rtol=1e-4)


@pytest.mark.parametrize("tau", [0.5, 1.0, 50.0])
def test_deflection_and_convergence_match_lenstronomy(tau):
    x, model = np.geomspace(0.01, 100, 48), LensModel(["TNFW"])
    kwargs = [{"Rs": 1.0, "alpha_Rs": 1 - np.log(2), "r_trunc": tau}]
    mean, local = convergences(x, tau)
    assert_allclose(mean * x, model.alpha(x, 0 * x, kwargs)[0], rtol=2e-4)
    assert_allclose(local / mean, model.kappa(x, 0 * x, kwargs) / mean, atol=2e-4)


def test_profile_is_finite_at_the_centre_and_continuous_at_the_scale_radius():
    mean, local = convergences(np.array([0, 1e-8, 1 - 1e-6, 1 - 1e-9, 1, 1 + 1e-9, 1 + 1e-6]), 10.0)
    assert np.isfinite([mean, local]).all()
    assert mean[0] == pytest.approx(exact_mean(1e-8, 10.0), rel=1e-5) == mean[1]
    assert_allclose(mean[2:], mean[4], rtol=2e-5)
    assert_allclose(local[2:], local[4], rtol=1e-4)


@pytest.mark.parametrize("tau", [0.01, 0.5, 1.0, 50.0])
def test_truncated_profile_is_positive_and_holds_its_total_mass(tau):
    x = np.geomspace(1e-4, 100 * max(tau, 1), 160)
    mean, local = convergences(x, tau)
    assert (local > -1e-4 * mean).all()  # zero, to rounding, far outside r_t
    total = (tau / (tau**2 + 1)) ** 2 * ((tau**2 - 1) * np.log(tau) + tau * np.pi - (tau**2 + 1))
    assert mean[-1] * x[-1] ** 2 == pytest.approx(total, rel=1e-3)


def macromodel(**values):
    return np.array([values.get(name, 0.0) for name in MACROMODEL])


@njit(error_model="numpy")
def _galaxy(x, y, draws, model):
    expand(draws[0], model)
    shape, terms = galaxy_shape(model), series_length(model)
    kick = galaxy_kick(load(x, 0), load(y, 0), double(model[THETA_E]), shape, draws[0], terms, double(0))
    store(x, 0, kick[0])
    store(y, 0, kick[1])
    return x, y


@pytest.mark.parametrize(("q", "gamma"), [(0.45, 1.9), (0.45, 2.2), (0.99, 2.0), (0.12, 2.05)])
def test_power_law_and_multipole_match_lenstronomy(q, gamma):
    x, y = np.random.default_rng(0).uniform(-2, 2, (2, 16))
    draws, (e1, e2) = np.zeros(1, DRAW), phi_q2_ellipticity(0.7, q)
    draws["gamma"], draws["aligned_m4_arcsec"], draws["series"] = gamma, 0.01, epl_series(np.array([gamma]))
    kwargs = [{"theta_E": 1.3, "gamma": gamma, "e1": e1, "e2": e2}, {"m": 4, "a_m": 0.01, "phi_m": 0.7}]
    expected = LensModel(["EPL", "MULTIPOLE"]).alpha(x, y, kwargs)
    assert_allclose(_galaxy(x, y, draws, macromodel(theta_e=1.3, e1=e1, e2=e2)), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("elliptical", "q", "axis"), [(True, 0.45, 0.0), (True, 0.3, 2.2), (True, 0.98, -0.8), (False, 0.45, 4.0)]
)
def test_three_multipoles_match_lenstronomy(elliptical, q, axis):
    """In the frame of the major axis: lenstronomy 1.14 does not turn its elliptical multipoles with the galaxy."""
    x, y = np.random.default_rng(0).uniform(-2, 2, (2, 16))
    values = {
        "a1": 0.01,
        "a3": -0.012,
        "a4": 0.02,
        "delta_phi_1": 2.0,
        "delta_phi_3": 0.3,
        "delta_phi_4": -0.25,
    }
    draws, ellipticity = np.zeros(1, DRAW), (1 - q) / (1 + q)
    draws["gamma"], draws["series"] = 2.1, epl_series(np.array([2.1]))
    set_multipoles({name: np.array([x]) for name, x in values.items()}, values, draws)
    draws["multipoles"] = Multipoles.ELLIPTICAL if elliptical else Multipoles.CIRCULAR
    draws["starts"][:, 0, POSITION_ANGLE] = axis
    kwargs = {"theta_E": 1.3, "gamma": 2.1, "e1": ellipticity, "e2": 0.0}
    kwargs |= {f"a{m}_a": values[f"a{m}"] for m in (1, 3, 4)}
    kwargs |= {f"delta_phi_m{m}": values[f"delta_phi_{m}"] for m in (1, 3, 4)}
    z = (x + 1j * y) * np.exp(-1j * axis)
    along, across = LensModel(["EPL_MULTIPOLE_M1M3M4" + "_ELL" * elliptical]).alpha(z.real, z.imag, [kwargs])
    e1, e2 = phi_q2_ellipticity(axis, q)
    ours = _galaxy(x, y, draws, macromodel(theta_e=1.3, e1=e1, e2=e2, position_angle=axis))
    assert_allclose(ours[0] + 1j * ours[1], (along + 1j * across) * np.exp(1j * axis), atol=1e-6)
