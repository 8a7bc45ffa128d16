"""The halos that the kernel draws, compared with lenstronomy and colossus."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from colossus.halo.concentration import concentration
from colossus.lss import mass_function, peaks
from conftest import LCDM, NO_HALOS, changed, default_physics
from lenstronomy.Cosmo.lens_cosmo import LensCosmo
from lenstronomy.LensModel.Profiles.tnfw import TNFW
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from quadpk import load_lens
from quadpk.models.halo_model import LOG_MASS_NODES, HaloTables
from quadpk.physics import Physics
from quadpk.simulate.distances import distance_table
from quadpk.simulate.kernel.halos.drawn import BLOCK
from quadpk.simulate.realization import realization
from quadpk.simulate.simulator import Simulator
from quadpk.theory.cosmology import PLANCK18, Cosmology

H = PLANCK18.h
MASSES = np.geomspace(1e6, 1e10, 200)
LENS = changed("HE0435", log10_host_mass={"mean": 13.2, "sd": 0})


def lens_cosmo(z, z_source, h0=100 * H):
    return LensCosmo(z, z_source, FlatLambdaCDM(h0, 0.3111, Tcmb0=2.7255, Neff=3.046))


def in_lenstronomy(plane, z_source, h0):
    """M200, c and r_t/r_s of a plane's halos, as lenstronomy reads their profiles."""
    cosmo, grid = (
        lens_cosmo(plane.z, z_source, h0),
        np.geomspace(0.1, 1e4, 4000),
    )  # its own grid of c is too short
    density, scale_mpc, *_ = cosmo.nfw_angle2physical(plane.halos[:, 2], plane.halos[:, 4])
    c = np.interp(density, cosmo.nfw_param.rho0_c(grid, plane.z) * cosmo.h**2, grid)
    return cosmo.nfw_param.M200(scale_mpc, density, c), c, plane.halos[:, 3] / plane.halos[:, 2]


def drawn(planes):
    """M200, c, r_t/r_s and the redshift of infall."""
    return np.hstack(
        [[x.mass_msun, x.concentration, x.halos[:, 3] / x.halos[:, 2], x.z_infall] for x in planes]
    )


def plane_at(row, z):
    return min(row.planes, key=lambda plane: abs(plane.z - z))


def sigma_ratio(planck18, mass):
    return planck18.sigma(peaks.lagrangianR(mass * H), 0.0) / planck18.sigma(peaks.lagrangianR(1e8 * H), 0.0)


def one_mass(values):
    """Field halos within 1% of 10⁸ M☉, with a median c of 15."""
    subhalos = Physics().halos().tables(values).subhalos
    return HaloTables(np.maximum(8 - 300 * abs(LOG_MASS_NODES), -60), np.log(15), subhalos)


@pytest.mark.parametrize("h0", [50.0, 100.0])
@pytest.mark.parametrize("z", [0.5, 2.0])
def test_halos_have_lenstronomys_mass_and_concentration_for_any_h0(h0, z):
    simulator = Simulator(
        load_lens("B1422"), Physics(fixed=NO_HALOS), replace(Physics().halos(), halos=one_mass)
    )
    simulator.distances = distance_table(Cosmology(h0_km_s_mpc=h0), 3.62)
    planes = [plane_at(realization(simulator, row), z) for row in range(100)]
    mass, c, tau = np.hstack([in_lenstronomy(plane, 3.62, h0) for plane in planes])
    assert np.median(mass) == pytest.approx(1e8, rel=2e-3)
    assert stats.kstest(np.log(c / 15), stats.norm(0, 0.2).cdf).pvalue > 1e-3
    enclosed = [np.log1p(x) - x / (1 + x) for x in (tau, c)]
    assert_allclose(
        200 * enclosed[0] / enclosed[1] * (c / tau) ** 3, 50, rtol=0.01
    )  # r_t is r50, fitted to 0.3%


@pytest.mark.parametrize(
    ("z", "law"), [(0.21, "default"), (0.45, "default"), (1.25, "default"), (1.25, "paper")]
)
def test_field_halos_and_their_sheet(planck18, z, law):
    fixed = {"delta_los": 2.0, "beta": 3.0, "log10_c8": 1.8, "delta_alpha": 0.4, "sigma_sub": 0.0}
    simulator = Simulator(
        LENS, Physics(fixed=fixed | ({"zeta": -0.25} if law == "paper" else {}), concentration_law=law)
    )
    rows = [realization(simulator, row) for row in range(100)]
    planes = [plane_at(row, z) for row in rows]
    chi_lens, chi, chi_source = planck18.comovingDistance(0.0, np.array([0.45, z, 1.69])) / H
    radius = 3 * 1.172 * (1 - 0.8 * max(chi_source / (chi_source - chi_lens) * (1 - chi_lens / chi), 0))
    volume = (
        np.pi * (np.radians(radius / 3600) * chi) ** 2 * planck18.comovingDistance(z - 0.01, z + 0.01) / H
    )
    if z == 0.45:
        assert rows[0].draw["two_halo_boost"] == pytest.approx(1, abs=0.2)
        volume *= 1 + rows[0].draw["two_halo_boost"]
    density = (
        2
        * (MASSES / 1e8) ** 0.4
        * H**3
        * mass_function.massFunction(MASSES * H, z, model="sheth99", q_out="dndlnM")
    )
    cumulative = volume * np.r_[0, np.cumsum((density[1:] + density[:-1]) / 2 * np.diff(np.log(MASSES)))]

    counts = np.array([len(plane.halos) for plane in planes])
    assert counts.mean() == pytest.approx(cumulative[-1], abs=4 * np.sqrt(cumulative[-1] / 100))
    mass, c, _, z_infall = drawn(planes)
    assert np.isnan(z_infall).all()
    assert stats.kstest(mass, lambda m: np.interp(m, MASSES, cumulative / cumulative[-1])).pvalue > 1e-3
    growth = planck18.growthFactor(z)
    median = (
        10**1.8
        * sigma_ratio(planck18, mass) ** 3
        * (growth if law == "default" else growth**3 * (1 + z) ** -0.25)
    )
    assert np.log(c / median).mean() == pytest.approx(0, abs=0.02)
    offsets = np.concatenate([(plane.halos[:, :2] - plane.axis) @ [1, 1j] for plane in planes])
    assert stats.kstest(abs(offsets / radius) ** 2, "uniform").pvalue > 1e-3
    assert stats.kstest(np.angle(offsets) / (2 * np.pi) % 1, "uniform").pvalue > 1e-3
    expected_mass = volume * np.trapezoid(density * MASSES, np.log(MASSES))
    assert -planes[0].sheet_kappa * np.pi * radius**2 * lens_cosmo(z, 1.69).sigma_crit_angle == pytest.approx(
        expected_mass, rel=0.01
    )


def test_subhalos_match_a_plain_draw(planck18):
    fixed = {
        **LCDM,
        "delta_los": 0.0,
        "delta_alpha": 0.5,
        "subhalo_slope": -1.9,
        "subhalo_slope_coupling": 0.8,
    }
    simulator = Simulator(LENS, Physics(fixed=fixed))
    planes = [plane_at(realization(simulator, row), 0.45) for row in range(8)]
    mass, c, tau, z_infall = drawn(planes)
    cosmo, rng = lens_cosmo(0.45, 1.69), np.random.default_rng(0)
    kpc_per_arcsec = 1e3 * cosmo.dd * np.radians(1 / 3600)
    area, slope = np.pi * (3 * 1.172 * kpc_per_arcsec) ** 2, -1.9 + 0.8 * 0.5 + 1
    expected = 0.05 * area * 10 ** (0.2 * 0.88) * 0.95**1.7 * (100**slope - 0.01**slope) / slope
    assert len(mass) == pytest.approx(8 * expected, abs=4 * np.sqrt(8 * expected))
    assert stats.kstest(mass, stats.truncpareto(-slope, 1e4, scale=1e6).cdf).pvalue > 1e-3

    def from_density(grid, densities):
        cumulative = np.cumsum(densities, axis=1)
        return grid[(cumulative < rng.random((len(densities), 1)) * cumulative[:, -1:]).sum(axis=1)]

    delay, cubed = np.linspace(0.005, 5.995, 600), np.log(mass[:, None] / 1e6) ** 3
    infall = 0.45 + from_density(
        delay,
        np.exp(-0.5 * (delay / (3.21509 - 1.0466e-3 * cubed)) ** 2 - (0.30336 - 3.2777e-4 * cubed) * delay),
    )
    plain_c = (
        10**1.27
        * sigma_ratio(planck18, mass) ** 0.82
        * planck18.growthFactor(infall)
        * rng.lognormal(0, 0.2, len(mass))
    )
    assert stats.ks_2samp(c, plain_c).pvalue > 1e-3
    assert stats.ks_2samp(z_infall, infall).pvalue > 1e-3
    own_median = 10**1.27 * sigma_ratio(planck18, mass) ** 0.82 * planck18.growthFactor(z_infall)
    assert stats.kstest(np.log(c / own_median), stats.norm(0, 0.2).cdf).pvalue > 1e-3

    centres, scales = (
        np.concatenate([plane.halos[:, :2] for plane in planes]),
        np.concatenate([plane.halos[:, 2] for plane in planes]),
    )
    projected, r200 = np.hypot(*centres.T) * kpc_per_arcsec, 1e3 * cosmo.nfwParam_physical(10**13.2, 5)[2]
    core, depth = (
        r200 / concentration(10**13.2 * H, "200c", 0.45, model="diemer19") / 4,
        np.linspace(0.1, r200, 2000),
    )
    depth = from_density(depth, 1 / (core**2 + projected[:, None] ** 2 + depth**2))
    truncation_kpc = 1.4 * (mass / 1e7) ** (1 / 3) * (np.hypot(projected, depth) / 50) ** (2 / 3)
    size = mass ** (1 / 3)
    assert stats.ks_2samp(tau * scales * kpc_per_arcsec / size, truncation_kpc / size).pvalue > 1e-3


def test_each_profile_has_the_mass_and_concentration_that_were_drawn():
    row = realization(Simulator(LENS, Physics(fixed=LCDM)), 0)
    assert 0 < np.isnan(plane_at(row, 0.45).z_infall).mean() < 1
    for plane in (plane_at(row, z) for z in (0.21, 0.45, 1.25)):
        assert_allclose(in_lenstronomy(plane, 1.69, 100 * H)[:2], drawn([plane])[:2], rtol=2e-3)


def test_bound_mass_is_what_lenstronomy_finds_far_away():
    plane = plane_at(realization(Simulator(LENS, Physics(fixed=LCDM)), 0), 0.45)
    _, _, scale, truncation, deflection = plane.halos[::20].T
    distances = 3000 * np.maximum(scale, truncation)
    kicks = [
        TNFW().derivatives(r, 0.0, *rest)[0] for r, *rest in zip(distances, scale, deflection, truncation)
    ]
    enclosed_msun = np.pi * distances * np.ravel(kicks) * lens_cosmo(0.45, 1.69).sigma_crit_angle
    assert_allclose(plane.bound_mass_msun[::20], enclosed_msun, rtol=2e-3)


@pytest.mark.parametrize("far_halos", ["each", "merged"])
def test_keeping_the_properties_changes_no_flux(far_halos):
    """With clusters, and more subhalos and field halos than a block holds."""
    physics = default_physics(fixed={**LCDM, "delta_alpha": -0.4}, far_halos=far_halos)
    simulator = Simulator(load_lens("jwst/J0248"), physics)
    results = simulator.run(range(8)).results
    assert (np.diff(results["subhalo_columns"]) > BLOCK).any()
    for index, result in enumerate(results):
        row = realization(simulator, index)
        assert_array_equal(row.magnifications, result["mu"])
        kept = sum(len(plane.halos) for plane in row.planes) / result["halo_count"]
        assert kept == 1 if far_halos == "each" else 0.7 < kept < 1


def test_halo_counts_have_variance_equal_to_their_mean():
    simulator = Simulator(LENS, Physics(fixed={**NO_HALOS, "delta_los": 0.05}))
    counts = simulator.columns(range(4000))["halo_count"]
    assert counts.var() / counts.mean() == pytest.approx(1, abs=0.08)


def test_cone_follows_the_rays():
    row = realization(Simulator(LENS, Physics(fixed=NO_HALOS)), 0)
    assert row.planes[0].axis == pytest.approx(
        (row.draw["image_x"].mean(), row.draw["image_y"].mean()), abs=1e-6
    )
    assert row.planes[-1].axis == pytest.approx(row.source, abs=0.01)
    assert_allclose(np.diff([plane.z for plane in row.planes]), 0.02)
