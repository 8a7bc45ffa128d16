"""Tidal subhalos, against pyHalo 1.4.3's own, lenstronomy, and the law worked out in float64."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.cosmology import Planck18
from colossus.halo.concentration import concentration
from conftest import LCDM, changed, default_physics
from lenstronomy.Cosmo.lens_cosmo import LensCosmo
from numpy.testing import assert_allclose
from scipy import stats

import quadpk
from quadpk import HaloTables
from quadpk.simulate.draws import host
from quadpk.simulate.realization import realization
from quadpk.simulate.simulator import Simulator
from quadpk.simulate.verification import retrace_in_lenstronomy
from quadpk.theory import spectrum
from quadpk.theory.ludlow import ConcentrationHistory
from quadpk.theory.populations import Populations
from quadpk.theory.settings import MapSettings

LENS = changed("WGD2038", z_lens=0.5, z_source=2.0, log10_host_mass={"mean": 13.3, "sd": 0})
COSMO = LensCosmo(0.5, 2.0, Planck18)
AREA_KPC2 = np.pi * (3e3 * COSMO.arcsec2phys_lens(LENS.einstein_radius)) ** 2
SUBHALOS = LCDM | {"delta_los": 0, "sigma_sub": 0.04, "subhalo_slope": -1.9}
# At 10⁸ M☉ in a host of concentration 5, by c: the mean f, and the 16, 50 and 84% of log10 f, τ and f_t.
LAW = {
    3: (0.01794, [-5.49, -3.613, -1.838], [0.002484, 0.01644, 0.1205], [0.06669, 0.1819, 0.4515]),
    10: (0.06287, [-3.418, -1.884, -0.886], [0.02993, 0.1825, 0.8625], [0.2447, 0.5256, 0.7884]),
    50: (0.1823, [-1.419, -0.8292, -0.4751], [0.5661, 1.826, 4.942], [0.725, 0.8775, 0.9503]),
    1000: (0.4176, [-0.5097, -0.3809, -0.279], [14.39, 28.8, 57.82], [0.9882, 1.0, 1.0]),
}


@pytest.fixture
def host_of_five(monkeypatch):
    monkeypatch.setattr(host, "_HOST_CONCENTRATIONS", (5.0, 5.0))


def subhalos(rows, fixed=SUBHALOS, halos=None):
    physics = default_physics(fixed=fixed, far_halos="each")
    simulator = Simulator(LENS, physics, halos and replace(physics.halos(), halos=halos))
    planes = [next(x for x in realization(simulator, row).planes if x.z == 0.5) for row in range(rows)]
    names = ("halos", "mass_msun", "bound_mass_msun", "concentration", "z_infall", "density_share")
    found = {name: np.concatenate([getattr(plane, name) for plane in planes]) for name in names}
    extra = {
        "f": found["bound_mass_msun"] / found["mass_msun"],
        "tau": found["halos"][:, 3] / found["halos"][:, 2],
    }
    return found | extra | {"sheet_msun_kpc2": -planes[0].sheet_kappa * COSMO.sigma_crit / 1e6}


def spread(values):
    return np.percentile(values, [16, 50, 84])


@pytest.mark.parametrize("c", LAW)
def test_bound_fractions_and_profiles_follow_the_law(c, host_of_five, monkeypatch):
    def one_kind(_):
        return HaloTables(
            -60.0, np.log(c), np.where(abs(np.log10(HaloTables.masses_msun) - 8) < 0.3, 2.0, -30)
        )

    monkeypatch.setattr(host, "_SCATTER", 0.0)
    found, (mean, log10_f, tau, density) = subhalos(4, halos=one_kind), LAW[c]
    assert found["f"].mean() == pytest.approx(mean, rel=0.03)
    assert_allclose(spread(np.log10(found["f"])), log10_f, atol=0.05)
    assert_allclose(spread(found["tau"]), tau, rtol=0.05)
    assert_allclose(spread(found["density_share"]), density, rtol=0.03)
    assert found["sheet_msun_kpc2"] == pytest.approx(
        found["bound_mass_msun"].sum() / (4 * AREA_KPC2), rel=0.04
    )


def test_the_population_is_pyhalos(host_of_five, monkeypatch):
    """Above 10⁷ M☉, with its scatter in c and Σ_infall = 0.1. Its figures are of 3000 halos."""
    monkeypatch.setattr(host, "_SCATTER", 0.2)
    found = subhalos(20)
    heavy = found["mass_msun"] > 1e7
    assert heavy.sum() / (20 * AREA_KPC2) == pytest.approx(1.29, rel=0.02)
    assert_allclose(spread(found["z_infall"][heavy]), [2.23, 3.846, 5.471], rtol=0.03)
    assert_allclose(spread(found["concentration"][heavy]), [3.387, 4.805, 7.484], rtol=0.04)
    assert found["f"][heavy].mean() == pytest.approx(0.0437, rel=0.1)
    assert found["sheet_msun_kpc2"] == pytest.approx(7.23e6, rel=0.05)
    assert 1e10 < found["mass_msun"].max() < 10**10.7


def test_a_subhalo_has_the_size_and_concentration_of_its_infall(planck18):
    found = {name: x[::40] for name, x in subhalos(3).items() if np.ndim(x)}
    mass, z = found["mass_msun"], found["z_infall"]
    r200_mpc = np.cbrt(mass / (800 / 3 * np.pi * Planck18.critical_density(z).to_value("Msun/Mpc3")))
    assert_allclose(
        COSMO.arcsec2phys_lens(found["halos"][:, 2]) * found["concentration"], r200_mpc, rtol=0.005
    )
    medians = [concentration(m * planck18.h, "200c", x, model="diemer19") for m, x in zip(mass, z)]
    assert stats.kstest(np.log10(found["concentration"] / medians), stats.norm(0, 0.15).cdf).pvalue > 1e-3


def test_lenstronomy_retraces_stripped_remnants():
    row = realization(
        Simulator(LENS, default_physics(fixed=SUBHALOS | {"sigma_sub": 0.005, "log10_c8": 1.8})), 0
    )
    miss_arcsec, magnifications = retrace_in_lenstronomy(row)
    assert miss_arcsec < 1e-4
    assert_allclose(row.magnifications, magnifications, rtol=0.005)


@pytest.mark.parametrize("n_s", [0.25, 0.6, 1.3, 1.68])  # from a tenth of ΛCDM's power at 25/Mpc to ten times
def test_q_s_carries_concentrations_to_high_redshift_as_theory_does(n_s):
    masses, redshifts = HaloTables.masses_msun, HaloTables.redshifts[:, None]
    theory = Populations(masses, redshifts, MapSettings())
    log_c = theory(np.exp(spectrum.log_power_ratio(np.array([n_s, 0, 0]), theory.k_per_mpc, 1.0)))[1]
    assert_allclose(ConcentrationHistory(masses, redshifts)(log_c[0]), log_c, atol=1e-3)
    values = {name: np.array([x]) for name, x in (SUBHALOS | quadpk.map_spectrum(n_s)).items()}
    errors = (default_physics().halos().tables(values).concentration[0] - log_c) / np.log(10)
    assert np.sqrt(np.mean(errors[redshifts[:, 0] <= 6] ** 2)) < 0.05
