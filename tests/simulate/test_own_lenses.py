"""Users' lenses, and the survey's options of the simulator."""

import numpy as np
import pytest
from astropy.cosmology import Planck18
from conftest import LCDM, NO_HALOS, changed, default_physics
from lenstronomy.Cosmo.lens_cosmo import LensCosmo
from numpy.testing import assert_allclose, assert_equal
from scipy import stats

import quadpk
from quadpk import Bank, QuadpkError, TrainSettings, check_lens, load_lens, load_lenses, shipped_lenses
from quadpk.emulator.training.rows import load_rows
from quadpk.lenses.measurement import effective_sample_size
from quadpk.lenses.weights import evenly_weighted
from quadpk.simulate.kernel.interface import Outcome
from quadpk.simulate.realization import realization
from quadpk.simulate.reference.twin import Reference
from quadpk.simulate.satellites import with_true_satellites
from quadpk.simulate.simulator import Simulator
from quadpk.simulate.smooth import smooth_simulator
from quadpk.simulate.verification import brute_force_magnifications, retrace_in_lenstronomy


def rows_for_training(lens, count, fixed=None, galaxy="weighted", **priors):
    simulator = Simulator(lens, default_physics(fixed=fixed or {}, galaxy=galaxy))
    columns = simulator.columns(range(count))
    bank = Bank(None, lens, simulator.priors.physics, simulator.priors.parameters)
    return columns, load_rows(bank, TrainSettings(priors=priors), columns)


def test_the_order_of_the_images_changes_nothing_that_an_emulator_sees():
    covariance = np.diag([4.0, 3, 2, 1]) * 1e-3 + 2e-4 * np.outer([1, 2, 0, -1], [1, 2, 0, -1])
    found = []
    for order in ([0, 1, 2, 3], [2, 0, 3, 1]):
        fields = load_lens("PSJ1606").fields()
        values = {"ABCD"[i]: fields["photometry"]["values"]["ABCD"[i]] for i in order}
        photometry = {"values": values, "covariance": covariance[np.ix_(order, order)].tolist()}
        lens = changed("PSJ1606", images=[fields["images"][i] for i in order], photometry=photometry)
        found.append(rows_for_training(lens, 300))
    (first, first_rows), (second, second_rows) = found
    assert_equal(first_rows, second_rows)
    assert_equal(
        [second["mu_1"], second["x_1"]], [first["mu_3"], first["x_3"]]
    )  # a bank keeps the file's order


@pytest.mark.parametrize("galaxy", ["weighted", "gilman2022"])
def test_narrowing_gives_the_likelihood_of_a_bank_drawn_so(galaxy):
    """With the paper's galaxy, a row that is rejected for what was solved for counts against the likelihood."""
    held = {name: x for name, x in LCDM.items() if name != "beta"} | {"log10_c8": 0.5, "sigma_sub": 0.005}
    lens, priors = (
        load_lens("PG1115").under(galaxy),
        {"gamma": [1.9, 2.0], "axis_ratio": {"mean": 0.8, "sd": 0.1}},
    )
    narrowed = rows_for_training(lens, 24_000 if galaxy == "weighted" else 8000, held, galaxy, **priors)[1]
    drawn_so = changed(lens, macromodel=lens.fields().get("macromodel", {}) | {"slope": [1.9, 2.0]})
    if galaxy == "weighted":
        drawn_so = changed(
            lens,
            macromodel=drawn_so.fields()["macromodel"]
            | {"slope": {"mean": 2.1, "sd": 0.1, "range": [1.9, 2.0]}},
        )
    columns, whole = rows_for_training(drawn_so, 4000, held, galaxy)
    ellipticity = np.hypot(columns["e1"], columns["e2"])
    factor = np.exp(-0.5 * (((1 - ellipticity) / (1 + ellipticity) - 0.8) / 0.1) ** 2)
    counted = whole.rows.shares @ factor if galaxy == "weighted" else len(factor)
    assert narrowed.rows.weights.mean() == pytest.approx(whole.rows.weights @ factor / counted, rel=0.1)
    assert narrowed.effective_rows_before > 1.5 * effective_sample_size(narrowed.rows.weights)


def test_a_satellite_given_where_it_is_seen_is_corrected_once():
    (true,) = load_lens("jwst/HE0435").fields()["satellites"]
    lens = changed("jwst/HE0435", satellites=[true | {"x": -2.45, "y": -3.6, "position": "observed"}])
    (corrected,) = with_true_satellites(lens, "weighted").satellites
    assert (corrected.x, corrected.y) == pytest.approx(
        (-1.82, -3.09), abs=0.15
    )  # smooth models differ by 0.1
    row = realization(smooth_simulator(lens), 0)
    model, kwargs = row.to_lenstronomy()
    *position, _, _ = model.lens_model.ray_shooting_partial_comoving(0.0, 0.0, -2.45, -3.6, 0, 0.78, kwargs)
    (ours,) = Reference(row).shoot(np.array([-2.45 - 3.6j]), row.result["macromodel"], 0.78)
    assert (ours.real, ours.imag) == pytest.approx(
        model.lens_model.co_moving2angle_z1_z2(*position, 0, 0.78), abs=1e-4
    )
    assert Simulator(lens, default_physics()).priors.draw(range(200))[0][
        "satellite_1_x"
    ].mean() == pytest.approx(corrected.x, abs=0.015)


@pytest.mark.parametrize("name", ["HE0435", "PG1115", "PSJ1606", "WGD2038", "jwst/WFI2033"])
def test_a_good_lens_shows_no_mistake(name):
    check = check_lens(name)
    assert check.mistakes == []
    for ratio, (low, _, high) in check.predicted.items():
        assert 0.7 * low < check.measured[ratio][0] < 1.4 * high


def test_likely_mistakes_are_named():
    photometry = load_lens("PG1115").fields()["photometry"]
    values = photometry["values"] | {"A2": photometry["values"]["B"], "B": photometry["values"]["A2"]}
    (swapped,) = check_lens(changed("PG1115", photometry=photometry | {"values": values})).mistakes
    assert "A2's flux at B, and B's flux at A2" in swapped

    (satellite,) = load_lens("PSJ1606").fields()["satellites"]
    mistakes = check_lens(changed("PSJ1606", satellites=[satellite | {"y": -satellite["y"]}])).mistakes
    assert any("satellite 1 mirrored" in mistake and "its y changed" in mistake for mistake in mistakes)
    assert any(
        "shear: the images ask for" in mistake
        for mistake in check_lens(changed("PG1115", satellites=[], shear=[0, 0.01])).mistakes
    )


def test_a_shear_range_is_proposed_for_the_papers_galaxy_and_never_assumed(tmp_path):
    lens = changed("B1422", paper=None, macromodel={})
    check = check_lens(lens)
    low, high = check.proposed_shear
    assert low < 0.194 < high < low + 0.3  # the published smooth model's
    quadpk.plot_lens(check, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(QuadpkError, match="shear: the paper's galaxy needs its range"):
        Simulator(lens, default_physics(preset="paper"))


def test_the_samples_share_eleven_lenses_which_never_count_twice():
    jwst = load_lenses(sample="jwst")
    assert len(jwst) == 28
    for name in shipped_lenses():
        with pytest.raises(QuadpkError, match="would count twice"):
            load_lenses([name, *jwst])
    assert len(load_lenses(["RXJ1131", "jwst/J1131"])) == 2
    assert load_lens("he0435", "jwst") == load_lens("jwst/HE0435") != load_lens("HE0435")
    assert {lens.name for lens in jwst} - {x.name for x in load_lenses(jwst, without=["anomalous"])} == {
        "J0924",
        "J1042",
    }
    assert len(load_lenses(jwst, without=["placeholder-redshift"])) == 22


@pytest.mark.parametrize("name", ["jwst/J0608", "jwst/WFI2033"])
def test_the_surveys_models_match_lenstronomy(name):
    simulator = Simulator(
        load_lens(name), default_physics(fixed={**LCDM, "delta_los": 0.02, "sigma_sub": 0.001})
    )
    row = realization(simulator, int(simulator.columns(range(20))["outcome"].argmin()))
    miss_arcsec, magnifications = retrace_in_lenstronomy(row)
    assert len(row.clusters) > 4
    assert miss_arcsec < 1e-4
    assert_allclose(row.magnifications, magnifications, rtol=0.005)
    assert_allclose(row.magnifications, brute_force_magnifications(row), rtol=0.005)

    model, kwargs = row.to_lenstronomy()
    numerical = model.hessian(*row.images, kwargs, diff=1e-7)
    assert_allclose(model.hessian(*row.images, kwargs), numerical, atol=1e-3)


def test_a_satellites_einstein_radius_can_be_folded():
    priors = Simulator(load_lens("jwst/J2145"), default_physics(fixed=NO_HALOS)).priors
    columns, draws = priors.draw(range(8000))
    drawn = columns["satellite_1_theta_e"][evenly_weighted(-draws["log_galaxy_proposal"], 2000)]
    assert stats.kstest(drawn, stats.foldnorm(2, scale=0.1).cdf).statistic < 0.06


def test_with_the_papers_galaxy_a_centre_outside_its_prior_is_unsolved():
    centre = {"x": 0.05, "y": -0.04, "within": 0.02}
    lens = changed(load_lens("B1422").under("gilman2022"), macromodel={"centre": centre})
    columns = Simulator(lens, default_physics(preset="paper", fixed=NO_HALOS)).columns(range(200))
    offsets = np.hypot(columns["center_x"] - centre["x"], columns["center_y"] - centre["y"])
    displaced = columns["outcome"] == Outcome.CENTRE_DISPLACED
    assert 0.05 < displaced.mean() < 0.95
    assert offsets[columns["solved"]].max() <= 0.02 < offsets[displaced].min()


def test_globular_clusters_have_the_surveys_masses_and_density():
    lens = changed("jwst/J0608", z_lens=0.5)
    simulator, cosmology = (
        Simulator(lens, default_physics(fixed=NO_HALOS)),
        LensCosmo(lens.z_lens, lens.z_source, Planck18),
    )
    rows = [realization(simulator, row) for row in range(300)]
    x, y, einstein_radii = np.vstack([row.clusters for row in rows]).T
    assert (
        stats.kstest(np.log10(cosmology.mass_in_theta_E(einstein_radii)), stats.norm(5.3, 0.6).cdf).pvalue
        > 1e-3
    )
    area_kpc2 = 4 * np.pi * (1e3 * cosmology.arcsec2phys_lens(0.2)) ** 2
    counts = [len(row.clusters) for row in rows]
    assert np.mean(counts) == pytest.approx(
        10**5.6 * area_kpc2 / stats.lognorm(0.6 * np.log(10), scale=10**5.3).mean(), rel=0.05
    )
    assert np.var(counts) == pytest.approx(np.mean(counts), rel=0.25)
    nearest = np.min([np.hypot(x - image.x, y - image.y) for image in lens.images], axis=0)
    assert np.median(nearest) == pytest.approx(0.2 / np.sqrt(2), rel=0.03)
