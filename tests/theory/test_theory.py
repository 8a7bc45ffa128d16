import jax
import jax.numpy as jnp
import numpy as np
import pytest
from colossus.halo.concentration import concentration
from colossus.lss import bias, mass_function, peaks
from numpy.testing import assert_allclose

from quadpk import QuadpkError, map_spectrum
from quadpk.theory import halos, spectrum
from quadpk.theory.cosmology import PLANCK18
from quadpk.theory.mapping import HaloMap
from quadpk.theory.settings import MapSettings
from quadpk.theory.variance import TopHat

MASSES = np.geomspace(1e6, 1e10, 9)
TOP_HAT = TopHat(MASSES)
H = PLANCK18.h


@pytest.fixture(params=[np, jnp], ids=["numpy", "jax"])
def variance(request):
    return TOP_HAT.variance(request.param.ones(len(TOP_HAT.k_per_mpc)))


def test_background_matches_colossus(planck18):
    z = np.array([0.01, 0.45, 2.0, 6.0])
    assert_allclose(PLANCK18.comoving_distance_mpc(z), planck18.comovingDistance(0.0, z) / H, rtol=1e-5)
    assert_allclose(PLANCK18.critical_density_msun_mpc3(z), 1e9 * H**2 * planck18.rho_c(z), rtol=1e-4)
    assert_allclose(PLANCK18.growth(z), planck18.growthFactor(z), rtol=1e-3)


def test_sigma_matches_colossus(planck18, variance):
    assert_allclose(variance.sigma, planck18.sigma(peaks.lagrangianR(MASSES * H), 0.0), rtol=2e-3)


@pytest.mark.parametrize("z", [0.0, 1.0, 3.0])
@pytest.mark.parametrize(
    ("ours", "theirs", "definition"),
    [
        ("sheth-tormen", "sheth99", "fof"),
        ("bhattacharya", "bhattacharya11", "fof"),
        ("rodriguez-puebla", "rodriguezpuebla16", "vir"),
    ],
)
def test_mass_functions_match_colossus(planck18, variance, ours, theirs, definition, z):
    expected = H**3 * mass_function.massFunction(MASSES * H, z, mdef=definition, model=theirs, q_out="dndlnM")
    assert_allclose(np.exp(halos.log_mass_function(TOP_HAT, variance, z, ours)), expected, rtol=0.01)


@pytest.mark.parametrize("z", [0.0, 1.0, 3.0])
def test_concentration_matches_colossus(planck18, variance, z):
    expected = concentration(MASSES * H, "200c", z, model="diemer19")
    assert_allclose(np.exp(halos.log_concentration(PLANCK18, variance, z)), expected, rtol=0.01)


def test_clustering_matches_colossus(planck18):
    sigma = TopHat(np.array([10**13.2])).variance().sigma
    assert_allclose(
        halos.halo_bias(PLANCK18, sigma, 0.45), bias.haloBias(10**13.2 * H, 0.45, "200c"), rtol=0.005
    )
    r = np.linspace(0.5, 68, 4000)
    expected = np.trapezoid(planck18.correlationFunction(r * H, 0.45), r) / 67.5
    assert_allclose(halos.mean_correlation(PLANCK18, np.array([68.0]), 0.45), expected, rtol=0.01)


def mapped(q_p, pivot, **offsets):
    halo_map = HaloMap(MapSettings(halo_theory="gilman2022"))
    delta_los, beta, log10_c8, delta_alpha = halo_map(
        np.exp(spectrum.log_power_ratio(np.array(q_p), halo_map.k_per_mpc, pivot)), **offsets
    )
    return delta_los, delta_alpha, 10**log10_c8, beta


def test_lcdm_maps_to_itself_whatever_the_amplitude_offset():
    for offset in (0.0, 1.0):
        assert_allclose(
            mapped(spectrum.LCDM, 1.0, amplitude_offset=offset), (1, 0, 18.6, 0.82), rtol=0.006, atol=1e-9
        )


@pytest.mark.parametrize(
    ("running", "galacticus", "window_betas"),
    [
        ((0.06, 0.005), (1.719, -0.0236, 289.2, 4.46), (5.53, 3.83)),
        ((-0.06, -0.01), (0.1386, 0.3128, 3.68, -0.074), (-0.037, -0.117)),
    ],
)
def test_map_matches_the_authors_galacticus_fits(running, galacticus, window_betas):
    q_p = (spectrum.LCDM_N_S, *running)
    delta_los, delta_alpha, c8, beta = mapped(q_p, 0.05)
    assert delta_los == pytest.approx(galacticus[0], rel=0.03)
    assert delta_alpha == pytest.approx(galacticus[1], abs=0.002)
    assert c8 == pytest.approx(galacticus[2], rel=0.05)
    assert beta == pytest.approx(galacticus[3], rel=0.07)
    assert [mapped(q_p, 0.05, slope_offset=v)[3] for v in (-1, 1)] == pytest.approx(
        window_betas, rel=0.07, abs=0.03
    )


@pytest.mark.parametrize(("k_max", "c8"), [(1e3, 166), (1e4, 207), (1e5, 2575)])
def test_strong_running_depends_on_k_max_as_stated(k_max, c8):
    assert 10 ** map_spectrum(1.0, 0.15, 0.012, k_max=k_max, halo_theory="gilman2022")[
        "log10_c8"
    ] == pytest.approx(c8, rel=0.015)


@pytest.mark.parametrize(
    ("fit", "theory"),
    [(fit, "gilman2022") for fit in ("sheth-tormen", "bhattacharya", "rodriguez-puebla")]
    + [("sheth-tormen", "benson-ludlow")],
)
def test_map_gradients_match_finite_differences(fit, theory):
    halo_map = HaloMap(MapSettings(mass_function=fit, halo_theory=theory))

    def q_s(x):
        ratio = x.__array_namespace__().exp(spectrum.log_power_ratio(x[:3], halo_map.k_per_mpc, 1.0))
        return halo_map(ratio, x[3], x[4])

    point, steps = np.array([1.1, 0.05, -0.004, 0.3, 0.6]), np.diag([1e-5, 1e-6, 1e-7, 1e-4, 1e-4])
    differences = np.array([(q_s(point + step) - q_s(point - step)) / (2 * step.sum()) for step in steps]).T
    with jax.enable_x64():
        assert_allclose(jax.jit(jax.jacrev(q_s))(jnp.array(point)), differences, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("pivot", spectrum.PRIOR_HALF_WIDTHS)
@pytest.mark.parametrize("theory", ["gilman2022", "benson-ludlow"])
def test_float32_map_holds_at_every_corner_of_the_prior(pivot, theory):
    halo_map = HaloMap(MapSettings(halo_theory=theory))
    corners = (
        spectrum.LCDM + (2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1) * spectrum.PRIOR_HALF_WIDTHS[pivot]
    )
    ratios = np.exp(spectrum.log_power_ratio(corners, halo_map.k_per_mpc, pivot))
    expected = [halo_map(ratio) for ratio in ratios]
    assert np.isfinite(expected).all()
    assert_allclose(jax.jit(jax.vmap(halo_map))(ratios), expected, rtol=2e-3, atol=2e-4)


def test_unknown_mass_function_is_refused():
    with pytest.raises(QuadpkError, match="sheth-tormen"):
        map_spectrum(mass_function="sheth_tormen")
