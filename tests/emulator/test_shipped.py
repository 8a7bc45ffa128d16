"""The shipped emulators, and the calibration and forecasts that rest on them."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT, in_process
from numpy.testing import assert_allclose
from scipy import stats

import quadpk
from quadpk import InferSettings, QuadpkError, shipped_emulators
from quadpk.emulator.kinds.density import draw_log_magnifications
from quadpk.emulator.likelihood import to_unit_box
from quadpk.inference.analyses.mocks import simulate_mocks
from quadpk.inference.posterior.integral import Integral
from quadpk.inference.q_s_route import MIDDLE
from quadpk.inference.sampled_model import SampledModel
from quadpk.lenses.catalogue import DATA
from quadpk.theory.terms import TERM_CENTRES

QUICK = ["PG1115", "WGD2038", "PSJ1606"]


def test_each_is_what_a_run_file_makes():
    made = []
    for file in [*ROOT.glob("runs/gilman2022*.toml"), *ROOT.glob("runs/jwst*.toml")]:
        run = quadpk.load_run(file)
        emulators = shipped_emulators(run.lenses, run.sample, run.preset, run.without)
        for emulator in emulators:
            lens = quadpk.load_lens(emulator.lens.name, run.sample).under(run.simulate.galaxy)
            assert (emulator.lens.simulated_part(), emulator.lens.photometry) == (
                lens.simulated_part(),
                lens.photometry,
            )
            assert (emulator.physics, emulator.training) == (run.simulate.physics, run.train)
            assert emulator.validation.rows == run.simulate.realizations
            assert emulator.has_density
        made += emulators
    assert len(made) == len(list(DATA.glob("emulators/*/*.json"))) == 2 * 11 + 28


RARE = ["J0248", "J0608", "J0659", "J0803", "J0924", "J1042", "PSJ0147"]  # docs/results.md names them


@pytest.mark.parametrize(("sample", "rare"), [("gilman2022", []), ("jwst", RARE)])
def test_validation_flags_only_the_lenses_that_too_few_rows_fit(sample, rare):
    emulators = shipped_emulators(sample=sample)
    assert min(emulator.validation.rows for emulator in emulators) >= 100_000
    flags = {
        e.lens.name: [x.split(":")[0] for x in e.validation.problems]
        for e in emulators
        if e.validation.problems
    }
    assert flags == {name: ["its bank is too small"] for name in rare}


@pytest.mark.parametrize(("sample", "heading"), [("gilman2022", "| 25 |"), ("jwst", "| k = 25/Mpc |")])
def test_the_headline_is_that_of_the_docs(sample, heading):
    emulators = shipped_emulators(sample=sample)
    found = Integral.over_prior(SampledModel.of(emulators), quadpk.JointLikelihood(emulators)).reported()
    results, readme = (
        (ROOT / name).read_text().replace("−", "-") for name in ("docs/results.md", "README.md")
    )
    row = re.findall(r"[-+]\d\.\d\d", results[results.index(heading) :].splitlines()[0])
    expected = [found[name] for name in ("p50", "p16", "p84", "p2.5", "p97.5")]
    assert list(map(float, row)) == pytest.approx(expected, abs=0.006)
    assert re.search(rf"{re.escape(row[0])}.{{1,30}}{re.escape(row[1])} to {re.escape(row[2])}", readme)


def test_they_are_small():
    def megabytes(pattern):
        return sum(path.stat().st_size for path in DATA.glob(pattern) if path.is_file()) / 1e6

    assert 1 < megabytes("emulators/gilman2022*/*") < 10
    assert megabytes("**/*") < 25


def test_they_agree_with_the_direct_routes_brute_force():
    truth = json.loads((ROOT / "runs" / "direct_route.json").read_text())
    joint = quadpk.JointLikelihood(shipped_emulators())
    rows, weight, total, squares = (
        np.array([[x[name] for x in records] for records in truth["lenses"].values()]).T
        for name in ("rows", "weight", "sum", "sum_of_squares")
    )
    # A point that has missed a lens's rare, heavy rows understates its own noise, so the points are pooled.
    variances = (squares / total**2 - 1 / rows).mean(axis=0)
    for point, direct in zip(truth["points"], np.log(total / weight)):
        model = SampledModel(InferSettings(model=point.pop("model")))
        (ours,) = joint.at_points(
            model.halo_parameters({name: np.array([x]) for name, x in point.items()} | MIDDLE)[0]
        )
        assert (abs(ours - direct) < 0.2 + 4 * variances**0.5).all()
        assert ours.sum() == pytest.approx(direct.sum(), abs=0.5 + 2.5 * variances.sum() ** 0.5)


def test_their_stated_errors_are_as_large_as_brute_force_finds():
    """Of ln L at 0.04 times ΛCDM's power, less that in ΛCDM. Each point had 8,000 to 60,000 new rows."""
    points = np.array([[0.129, -0.6512, 0.6084, 0.1664, 0.0035], [1.0, 0.8242, 1.2704, 0.0, 0.05]])
    with_noise = {
        "HE0435": (0.305, 0.028),
        "PG1115": (0.41, 0.025),
        "RXJ0911": (0.053, 0.023),
        "RXJ1131": (0.227, 0.033),
        "WFI2026": (0.298, 0.034),
        "WFI2033": (0.164, 0.034),
        "WGD2038": (-0.001, 0.039),
    }
    joint, (truth, noise) = (
        quadpk.JointLikelihood(shipped_emulators(with_noise)),
        np.transpose([*with_noise.values()]),
    )
    errors = np.subtract(*joint.at_points(points)) - truth
    stated = joint.sum_errors(points, np.ones((1, 1, len(truth))) * [[1], [-1]])
    assert np.sqrt(np.mean(stated**2) / np.mean(errors**2 - noise**2)) == pytest.approx(1, abs=0.35)


def test_the_paper_preset_keeps_its_result():
    emulators = shipped_emulators(preset="paper")
    found = Integral.over_prior(SampledModel.of(emulators), quadpk.JointLikelihood(emulators)).reported()
    assert [found[p] for p in ("p16", "p50", "p84")] == pytest.approx([-0.82, -0.10, 0.45], abs=0.015)


@pytest.mark.slow
def test_the_papers_law_has_its_ridge_and_the_default_has_none():
    for preset, least, most in (("paper", 0.7, 2.5), ("default", -0.5, 0.3)):
        emulators = shipped_emulators(preset=preset)
        integral = Integral.over_prior(
            SampledModel.of(emulators, InferSettings(model="halos-free")),
            quadpk.JointLikelihood(emulators),
            2048,
        )
        slope = np.polyfit(
            integral.halos[:, 1], integral.halos[:, 2], 1, w=integral.posterior_weights() ** 0.5
        )[0]
        assert least < 15 * slope < most, preset


def test_only_shipped_lenses_have_shipped_emulators():
    assert [emulator.lens.name for emulator in shipped_emulators(["he0435", "b1422"])] == ["B1422", "HE0435"]
    with pytest.raises(QuadpkError, match="No emulator ships for J0248 with preset paper"):
        shipped_emulators(["J0248"], preset="paper")


def test_with_the_papers_galaxy_a_mock_with_an_unsolved_lens_is_discarded_whole():
    emulators = shipped_emulators(["RXJ0911", "PG1115"], preset="paper")
    mocks = simulate_mocks(SampledModel.of(emulators), emulators, 300)
    assert len(mocks.quantiles) == 300
    assert (mocks.log_mu != 0).all()  # as an unsolved row would be
    assert 300 / mocks.tried == pytest.approx(
        np.prod([e.validation.solved_fraction for e in emulators]), abs=0.08
    )


def test_a_weighted_mock_keeps_its_truth_and_follows_the_weights():
    emulators, fixed = shipped_emulators(["J0405"], "jwst"), {"a_run": 0, "b_run": 0, "n_s": [0.46, 0.47]}
    model = SampledModel.of(emulators, InferSettings(priors=fixed | {"outlier_share": 0}))
    mocks = simulate_mocks(model, emulators, 60)
    assert (mocks.tried, len(mocks.quantiles)) == (60, 60)
    halos = to_unit_box(model.box, model.halos_at_points(model.values(model.quasi_random_quantiles(2048)))[0])
    emulated = draw_log_magnifications(emulators[0].fit.network, halos, np.random.default_rng(0))
    for image in (1, 2, 3):
        assert (
            stats.ks_2samp(mocks.log_mu[:, 0, image] - mocks.log_mu[:, 0, 0], emulated[:, image]).pvalue
            > 1e-3
        )


@pytest.mark.slow
def test_calibration_passes_the_shipped_emulators_and_fails_wrong_ones(tmp_path):
    assert (
        in_process("calibrate", *(f"--lens={name}" for name in QUICK[:2]), "--mocks", 40, "--out", tmp_path)
        == 0
    )
    study = json.loads((tmp_path / "calibration.json").read_text())
    assert np.corrcoef(study["truths"], np.array(study["intervals"])[:, 2])[0, 1] > 0.4
    assert (tmp_path / "calibration.png").exists()

    def displaced(emulator):
        network = emulator.fit.network._replace(ratio_centre=emulator.fit.network.ratio_centre + 0.5)
        return replace(emulator, fit=emulator.fit._replace(network=network))

    wrong = [displaced(emulator) for emulator in shipped_emulators(QUICK[:2])]
    assert not all(row["passed"] for row in quadpk.calibrate(wrong, mocks=20, out=tmp_path)["coverage"])
    assert json.loads((tmp_path / "earlier" / "1" / "calibration.json").read_text()) == study


@pytest.mark.slow
def test_a_forecast_narrows_on_its_truth():
    truth, known = (
        {"n_s": 1.2},
        InferSettings(priors=TERM_CENTRES | {"sigma_sub_quantile": 0.5}),
    )  # else a floor
    study = quadpk.forecast(
        lenses=QUICK, settings=known, truth=truth, lens_counts=(25, 100), precisions=(0.3, 0.02)
    )
    (rough, _), (few, many) = np.reshape([row["chain"]["half_width"] for row in study["rows"]], (2, 2))
    assert_allclose(few / many, 2, rtol=0.3)
    assert rough > 1.2 * few
    assert study["rows"][-1]["chain"]["p50"] == pytest.approx(0.2355 * np.log10(25), abs=1.5 * many)
    with pytest.raises(QuadpkError, match="Did you mean n_s"):
        quadpk.forecast(truth={"ns": 1})
