"""The weighted galaxy: against independent integrations, and what must be true of any right answer."""

from dataclasses import replace

import numpy as np
import pytest
from conftest import LCDM, NO_HALOS, changed, default_physics
from independent_galaxy import halo_kicks, posterior_log_ratios
from numpy.testing import assert_allclose, assert_equal
from scipy import stats

import quadpk
from quadpk import HaloTables, Lens, QuadpkError, SimulateSettings, load_lens, load_lenses
from quadpk.lenses.measurement import effective_sample_size, log_magnifications
from quadpk.lenses.weights import evenly_weighted
from quadpk.simulate.draws.line import EDGES
from quadpk.simulate.kernel.interface import Outcome
from quadpk.simulate.realization import realization
from quadpk.simulate.simulator import Simulator
from quadpk.simulate.verification import brute_force_magnifications

SMOOTH = NO_HALOS | {"a1": 0, "a3": 0, "a4": 0}
PERCENTS = [5, 16, 50, 84, 95]
# Those percentiles of ln(μ₂/μ₁), ln(μ₃/μ₁) and ln(μ₄/μ₁), by Laplace integration on the image plane, good to 0.02.
SMOOTH_RATIOS = {
    "PSJ0147": [
        [-0.567, -0.559, -0.544, -0.518, -0.493],
        [-0.583, -0.577, -0.568, -0.556, -0.543],
        [-3.354, -3.28, -3.169, -3.05, -2.965],
    ],
    "J0405": [
        [-0.539, -0.49, -0.37, -0.241, -0.155],
        [-0.138, -0.085, 0.044, 0.181, 0.279],
        [0.093, 0.11, 0.132, 0.153, 0.168],
    ],
    "J1537": [
        [-0.681, -0.622, -0.492, -0.426, -0.398],
        [-0.097, -0.091, -0.084, -0.077, -0.073],
        [-0.527, -0.469, -0.344, -0.284, -0.259],
    ],
    "WGD2038": [
        [0.171, 0.178, 0.188, 0.197, 0.203],
        [-0.312, -0.215, -0.036, 0.111, 0.193],
        [-1.065, -0.977, -0.805, -0.651, -0.549],
    ],
}


def bare(name, **macromodel):
    given = load_lens(name).fields().get("macromodel", {})
    return changed(name, globular_clusters=False, macromodel=given | macromodel)


def rows_of(lens, count, fixed=SMOOTH):
    return Simulator(lens, default_physics(fixed=fixed)).columns(range(count))


def weighted(columns):
    chosen = evenly_weighted(columns["log_weight"], len(columns["row"]))
    return {name: x[chosen] for name, x in columns.items()}


def ratio_percentiles(columns, order=(1, 2, 3, 4), percents=PERCENTS):
    log_mu = np.log([weighted(columns)[f"mu_{i}"] for i in order])
    return np.percentile(log_mu[1:] - log_mu[0], percents, axis=1).T


@pytest.mark.parametrize("name", SMOOTH_RATIOS)
def test_smooth_galaxies_match_an_integration_on_the_image_plane(name):
    assert_allclose(ratio_percentiles(rows_of(bare(f"jwst/{name}"), 8000)), SMOOTH_RATIOS[name], atol=0.025)


def heavy_subhalos(values):
    """About five in the cone, of 10⁹ to 10¹⁰ M☉ at infall, and dense enough to keep much of that."""
    log_subhalos = np.where(abs(np.log10(HaloTables.masses_msun) - 9.5) < 0.6, -6.0, -40)
    return HaloTables(-60.0, np.log(40), log_subhalos)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["J1537", "J2344"])
def test_with_multipoles_and_heavy_halos_they_match_a_sampler_built_on_lenstronomy(name):
    fields = bare(f"jwst/{name}", multipoles="circular").fields() | {"z_lens": 0.5}
    lens, physics = Lens.checked(fields, "test"), default_physics(fixed=LCDM)
    simulator = Simulator(lens, physics, replace(physics.halos(), halos=heavy_subhalos))
    planes = (next(x for x in realization(simulator, row).planes if x.z == 0.5) for row in range(800))
    with np.errstate(all="ignore"):
        halos = np.array([halo_kicks(lens, plane) for plane in planes])
        expected = np.percentile(
            posterior_log_ratios(lens, halos, np.random.default_rng(0)), [16, 50, 84], axis=0
        ).T
    found = ratio_percentiles(simulator.columns(range(12_000)), percents=[16, 50, 84])
    without = ratio_percentiles(rows_of(lens, 4000, NO_HALOS), percents=[16, 50, 84])
    assert_allclose(found, expected, atol=0.025)
    assert abs(without - expected).max() > 0.025


def moved(lens, transform, labels="ABCD"):
    def place(item):
        z = transform(complex(item["x"], item["y"]))
        return item | {"x": z.real, "y": z.imag}

    fields, names = lens.fields(), dict(zip("ABCD", labels))
    photometry = {"values": dict.fromkeys(labels, 1), "sd": dict.fromkeys(labels, 0.1)}
    return changed(
        lens,
        images=[place(image) | {"label": names[image["label"]]} for image in fields["images"]],
        satellites=[place(satellite) for satellite in fields.get("satellites", [])],
        macromodel=fields["macromodel"] | {"centre": place(fields["macromodel"]["centre"])},
        photometry=photometry,
    )


@pytest.mark.parametrize("name", ["jwst/J1537", "jwst/HE0435"])  # the second has a satellite behind it
def test_no_mirror_rotation_shift_or_relabelling_changes_the_ratios(name):
    lens, few = load_lens(name), LCDM | {"delta_los": 0.05, "sigma_sub": 0.002}
    other = moved(lens, lambda z: -z.conjugate() * np.exp(0.9j) + 7 - 4j, "CADB")
    first, second = (ratio_percentiles(rows_of(x, 5000, few), percents=[16, 50, 84]) for x in (lens, other))
    assert_allclose(first, second, atol=0.015)


def test_the_proposal_changes_no_ratio():
    """With the line turned by 30°, a flat density along it, and no other draw tilted."""
    simulator = Simulator(bare("jwst/J2145"), default_physics(fixed=NO_HALOS))
    usual, line = simulator.columns(range(6000)), simulator.priors.galaxy.line
    assert line.tilts
    flat = 1.0 * (abs(EDGES[1:]) < 0.3)
    changes = {
        "along": line.along * np.exp(1j * np.pi / 6),
        "shares": flat / flat.sum(),
        "tilts": {},
        "tied": (),
        "mixing": np.eye(0),
    }
    simulator.priors.galaxy.line = replace(line, **changes)
    crude = simulator.columns(range(16_000))
    assert_allclose(*(ratio_percentiles(x, percents=[16, 50, 84]) for x in (usual, crude)), atol=0.02)
    assert_allclose(*(weighted(x)["satellite_1_theta_e"].mean() for x in (usual, crude)), atol=0.005)


def test_a_start_gives_the_centre_if_nothing_else_does_and_otherwise_nothing():
    start = {
        "theta_e": 1.4,
        "center_x": -0.021,
        "center_y": 0.04,
        "e1": 0.3,
        "e2": 0,
        "gamma1": 0,
        "gamma2": 0.2,
    }
    far = start | {"center_x": 0.5, "e1": -0.3}
    plain = rows_of(bare("jwst/J1537"), 50)
    assert_equal(rows_of(bare("jwst/J1537", start=far), 50), plain)
    assert_equal(rows_of(bare("jwst/J1537", start=start, centre=None), 50), plain)


def test_within_cuts_the_centres_prior():
    centre = {"x": -0.01, "y": -0.005, "within": 0.015}
    columns = rows_of(bare("jwst/WGD2038", centre=centre), 500)
    offsets, counts = (
        np.hypot(columns["center_x"] + 0.01, columns["center_y"] + 0.005),
        columns["log_weight"] > -np.inf,
    )
    assert offsets[counts].max() <= 0.015 < offsets[columns["solved"]].max()


@pytest.mark.parametrize(("name", "value", "sd"), [("shear", 0.1, 0.005), ("axis_ratio", 0.7, 0.01)])
def test_a_fixed_shear_or_axis_ratio_is_a_narrow_prior(name, value, sd):
    in_file = (
        changed("jwst/J1537", shear=[value] * 2) if name == "shear" else bare("jwst/J1537", axis_ratio=value)
    )
    for columns in (rows_of(in_file, 2000), rows_of(bare("jwst/J1537"), 2000, SMOOTH | {name: value})):
        assert effective_sample_size(np.exp(columns["log_weight"])) > 300
        assert (weighted(columns)[name].mean(), weighted(columns)[name].std()) == pytest.approx(
            (value, sd), abs=sd / 3
        )


def test_a_shear_range_and_an_axis_ratio_hold_together():
    columns = weighted(rows_of(changed(bare("jwst/J1537", axis_ratio=[0.6, 0.8]), shear=[0.09, 0.2]), 1000))
    assert 0.09 <= columns["shear"].min() < columns["shear"].max() <= 0.2
    assert 0.6 <= columns["axis_ratio"].min() < columns["axis_ratio"].max() <= 0.8


def test_multipoles_follow_their_priors_from_the_major_axis():
    simulator = Simulator(bare("jwst/J1537"), default_physics(fixed=NO_HALOS))
    simulator.priors.galaxy.line = replace(simulator.priors.galaxy.line, tilts={}, tied=(), mixing=np.eye(0))
    columns = simulator.columns(range(4000))
    expected = {
        "gamma": stats.norm(2.1, 0.1),
        "a1": stats.norm(0, 0.005),
        "a3": stats.norm(0, 0.005),
        "a4": stats.norm(0, 0.01),
        "source_fwhm_pc": stats.uniform(1, 9),
    }
    for name, distribution in expected.items():
        assert stats.kstest(columns[name], distribution.cdf).pvalue > 1e-3, name
    for m, reach in ((1, np.pi), (3, np.pi / 6), (4, np.pi / 8)):
        assert 0.99 * reach < abs(columns[f"delta_phi_{m}"]).max() < 1.001 * reach
    assert_equal(columns["delta_phi_4"] == 0, columns["a4"] > 0.02)


@pytest.mark.parametrize("sample", ["gilman2022", "jwst"])
@pytest.mark.slow
def test_every_shipped_lens_is_mostly_solved_with_even_weights(sample):
    for lens in load_lenses(sample=sample):
        columns = rows_of(lens, 400, LCDM)
        assert columns["solved"].mean() > 0.9, lens.name
        assert effective_sample_size(np.exp(columns["log_weight"])) > 0.15 * 400, lens.name
        assert np.isfinite(log_magnifications(columns, lens)).all()


def test_only_exact_solves_of_two_minima_and_two_saddles_have_weight():
    columns = rows_of(load_lens("jwst/J1042"), 600, LCDM)
    assert set(columns["outcome"]) == {Outcome.EXACT, Outcome.INEXACT, Outcome.WRONG_IMAGES}
    assert_equal(columns["solved"], columns["outcome"] == Outcome.EXACT)
    assert (columns["log_weight"][~columns["solved"]] == -np.inf).all()
    assert np.isnan(columns["mu_1"][~columns["solved"]]).all()


def test_no_row_at_a_fold_of_the_line_takes_the_weight():
    weights = np.exp(rows_of(load_lens("jwst/J2344"), 10_000, NO_HALOS)["log_weight"])
    assert weights.max() < 0.005 * weights.sum()


@pytest.mark.slow
def test_a_faint_image_beside_the_galaxys_centre_is_not_lost():
    """Where halos stretch it past that centre, the interpolation of the middle halos can fail."""
    fixed = quadpk.map_spectrum(n_s=0.9645 + np.log(9) / np.log(25)) | {"sigma_sub": 0.11}
    simulator = Simulator(load_lens("jwst/B1422"), default_physics(fixed=fixed))
    mu = simulator.columns(range(6000))["mu_4"]
    for index in np.argsort(mu)[:3]:
        row = realization(simulator, int(index))
        assert_allclose(row.magnifications, brute_force_magnifications(row), rtol=0.05, atol=1e-6)


def test_a_lens_with_no_redshift_draws_it_from_the_galaxies_that_could_make_it():
    from astropy.cosmology import Planck18
    from lenstronomy.Cosmo.lens_cosmo import LensCosmo

    lens, z = load_lens("jwst/J0608"), np.linspace(0.02, 2.3, 120)
    sigma = np.array(
        [LensCosmo(x, lens.z_source, Planck18).sis_theta_E2sigma_v(lens.typical_radius) for x in z]
    )
    density = Planck18.differential_comoving_volume(z).value * sigma**2.32 * np.exp(-((sigma / 161) ** 2.67))
    cumulative = np.cumsum(density) - density / 2
    drawn = Simulator(lens, default_physics()).priors.draw(range(4000))[0]["z_lens"]
    assert stats.kstest(drawn, lambda x: np.interp(x, z, cumulative / cumulative[-1])).pvalue > 1e-3
    assert drawn.std() > 0.2


def test_the_eleven_keep_the_papers_priors_for_its_preset_alone():
    lens = load_lens("PSJ1606")
    paper = lens.under("gilman2022")
    assert (lens.shear, lens.z_lens, paper.shear, paper.z_lens) == (None, 0.92, (0.1, 0.28), None)
    assert paper.simulated_differences(quadpk.shipped_emulators(["PSJ1606"], preset="paper")[0].lens) == []


def test_a_frame_that_is_off_the_galaxy_is_refused(tmp_path):
    lens = moved(load_lens("jwst/J1537"), lambda z: z + 0.6)
    with pytest.raises(QuadpkError, match=r"macromodel.centre: the images put the galaxy near \(0.5"):
        quadpk.simulate_banks(tmp_path, [changed(lens, macromodel={})], SimulateSettings(realizations=5))
