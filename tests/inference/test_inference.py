import json
import re
import shutil
from functools import partial

import arviz
import getdist
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, in_process
from numpy.testing import assert_allclose
from scipy import stats

import quadpk
from quadpk import (
    InferSettings,
    JointLikelihood,
    QuadpkError,
    Result,
    load_emulators,
    open_banks,
    sample_posterior,
)
from quadpk.inference.posterior.diagnostics import diagnose
from quadpk.inference.posterior.integral import Integral
from quadpk.inference.posterior.points import AmplitudePrior, PriorPoints, percentiles
from quadpk.inference.posterior.sampling import sample_chains
from quadpk.inference.report import page as report
from quadpk.inference.sampled_model import SampledModel
from quadpk.physics import Physics
from quadpk.pipeline import rows_wanted
from quadpk.theory import spectrum
from quadpk.theory.families import BAND_K_PER_MPC, BANDS
from quadpk.theory.populations import Populations
from quadpk.theory.settings import Theory


def prior_draws(count=2**14, **settings):
    model = SampledModel(InferSettings(**settings))
    return model, model.values(model.quasi_random_quantiles(count))


@pytest.mark.slow
def test_with_a_flat_likelihood_nuts_returns_the_uniform_box():
    jnp.ones(3).sum()  # JAX has started, and four chains must still work
    model = SampledModel(InferSettings())
    flat, size = partial(model.numpyro_model, lambda q_s: 0 * q_s[:1], np.zeros(1)), len(model.sampled)
    quantiles, statistics = sample_chains(flat, size, [()] * 4, warmup=300, draws=700, seed=0)
    assert quantiles.shape == (4, 700, 10)
    assert model.priors["n_s"].bounds == pytest.approx((0.4645, 1.4645))
    assert not statistics["diverging"].any()
    for column in quantiles.reshape(-1, size).T:
        assert stats.kstest(column, "uniform").statistic < 0.04


def test_each_systematic_term_has_its_prior_and_its_effect():
    spectrum_only = {"n_s": 1.2, "a_run": 0, "b_run": 0, "slope_offset": 0, "amplitude_offset": 0}
    model, draws = prior_draws(2**12, priors=spectrum_only)
    expected = {
        "concentration_offset": stats.norm(0, 0.04),
        "concentration_response": stats.norm(1, 0.1),
        "abundance_response": stats.norm(1, 0.15),
        "outlier_share": stats.uniform(0, 0.1),
    }
    for name, distribution in expected.items():
        assert stats.kstest(draws[name], distribution.cdf).statistic < 2e-3, name
    q_s, plain, lcdm = (
        dict(zip(model.box, model.halos_at_points(draws)[0].T)),
        quadpk.map_spectrum(1.2),
        quadpk.map_spectrum(),
    )
    of_c, of_n = draws["concentration_response"], draws["abundance_response"]
    assert_allclose(q_s["delta_los"], plain["delta_los"] ** of_n)
    assert_allclose(q_s["delta_alpha"], plain["delta_alpha"] * of_n)
    for name, offset in (("beta", 0), ("log10_c8", draws["concentration_offset"])):
        assert_allclose(q_s[name], lcdm[name] + of_c * (plain[name] - lcdm[name]) + offset)
    halos = Populations(np.array([1e8]), np.array([[3.0]]), Theory())
    at_infall = np.exp(halos(np.maximum(halos.k_per_mpc, 1) ** (1.2 - 0.9645))[0] - halos.lcdm[0]).item()
    assert (
        stats.kstest(np.log10(q_s["sigma_sub"] / (0.05 * at_infall**of_n)), stats.norm(0, 0.25).cdf).statistic
        < 0.02
    )


def test_the_papers_subhalos_keep_their_normal_coupling_and_no_further_terms():
    model = SampledModel(InferSettings(), Physics())
    assert model.sampled[3:] == ["slope_offset", "amplitude_offset", "sigma_sub_quantile"]
    q_s, held = model.halos_at_points(model.values(model.quasi_random_quantiles(2**12)))
    middle = (q_s[:, 0] > 0.8) & (q_s[:, 0] < 1.7)
    assert stats.kstest((q_s[:, 4] / 0.05 - q_s[:, 0])[middle], stats.norm(0, 0.2).cdf).statistic < 0.05
    assert (q_s[:, 0][held[:, 0]] == 2.5).all()
    assert 0.01 < held.any(axis=-1).mean() < 0.3


def test_every_form_of_prior_is_drawn_as_written():
    priors = {
        "n_s": {"mean": 1.3, "sd": 0.2},
        "b_run": 0,
        "slope_offset": [0, 0.5],
        "sigma_sub": {"median": 0.03, "dex": 0.2},
    }
    model, draws = prior_draws(priors=priors)
    assert model.sampled[:5] == ["n_s", "a_run", "slope_offset", "amplitude_offset", "sigma_sub"]
    assert stats.kstest(draws["n_s"], stats.truncnorm(-4.1775, 0.8225, 1.3, 0.2).cdf).statistic < 1e-3
    assert stats.kstest(draws["slope_offset"], stats.uniform(0, 0.5).cdf).statistic < 1e-3
    sigma_sub = model.halos_at_points(draws)[0][:, 4]
    assert stats.kstest(sigma_sub, stats.lognorm(0.2 * np.log(10), scale=0.03).cdf).statistic < 3e-3
    assert not draws["b_run"].any()
    assert (PriorPoints.of(model, 64).reported()[1] == 1).all()  # a prior that is meant is not divided out


def test_q_s_has_the_papers_three_priors():
    halos = {
        mode: (x := prior_draws(model=f"halos-{mode}"))[0].halos_at_points(x[1])[0]
        for mode in ("free", "coupled", "lcdm")
    }
    assert_allclose(halos["free"].mean(axis=0), [1.5, 6, 2, 0.15, 0.25], rtol=1e-3)
    assert_allclose(
        [halos["lcdm"][:, :2].mean(axis=0), halos["lcdm"][:, :2].std(axis=0)],
        [[1, 0.8], [0.2, 0.3]],
        rtol=0.01,
    )
    correlation = {mode: np.corrcoef(x[:, 0], x[:, 4])[0, 1] for mode, x in halos.items()}
    assert abs(correlation["free"]) + abs(correlation["lcdm"]) < 0.02 < 0.55 < correlation["coupled"]


def test_band_powers_are_the_spectrum_and_their_prior_is_smooth():
    model, draws = prior_draws(model="band-powers", smoothness=0.02)
    bands = np.column_stack([draws[name] for name in BANDS])
    assert_allclose(
        model.log10_power(draws, [0.5, *BAND_K_PER_MPC, 1e4]),
        np.column_stack([0 * bands[:, 0], bands, bands[:, -1]]),
        atol=1e-12,
    )
    line = bands[:, 1] + (bands[:, 1] - bands[:, 0]) * np.log(3) / np.log(10 / 3)
    assert np.std(bands[:, 2] - line) == pytest.approx(0.02, rel=0.02)


@pytest.mark.parametrize("name", ["broken-power-law", "bump", "band-powers"])
def test_each_family_is_described_by_q_s_and_differentiable(name):
    model = SampledModel.of(quadpk.shipped_emulators(["PG1115"]), InferSettings(model=name))
    point = np.linspace(0.3, 0.7, len(model.sampled))

    def log10_c8(quantiles):
        return model.halo_parameters(model.values(quantiles))[0][..., 2]

    steps = 1e-3 * np.eye(len(point))
    assert_allclose(
        jax.jit(jax.grad(log10_c8))(point),
        (log10_c8(point + steps) - log10_c8(point - steps)) / 2e-3,
        atol=5e-3,
    )


@pytest.mark.parametrize(
    ("settings", "physics", "message"),
    [
        (
            {"model": "bump", "priors": {"bump_width": [0.2, 2]}},
            {},
            "cannot describe .* `quadpk run --halo-model bump`",
        ),
        ({"model": "wdm"}, {}, "emulators of its own"),
        ({"model": "bump"}, {"concentration_law": "paper"}, "paper's concentration law"),
        ({"model": "bump"}, {"halo_model": "running", "theory": Theory()}, "are of running"),
        ({"k_max": 1e3}, {"halo_model": "running", "theory": Theory()}, "part of the banks"),
        ({"priors": {"n_s": [0, 1]}}, {"halo_model": "running", "theory": Theory()}, "n_s: must lie within"),
    ],
)
def test_emulators_are_not_asked_what_they_cannot_answer(settings, physics, message):
    physics = Physics(**physics)
    with pytest.raises(QuadpkError, match=message):
        SampledModel.checked(InferSettings(**settings), physics, physics.halos().parameters)


@pytest.mark.parametrize(
    ("k", "pivot", "fixed"), [(10, 1.0, {}), (25, 0.5, {"b_run": 0}), (50, 0.1, {"b_run": 0, "n_s": 1})]
)
def test_the_amplitudes_prior_density_matches_sampling(k, pivot, fixed):
    model, draws = prior_draws(2**17, pivot=pivot, priors={"a_run": (-0.05, 0.1), **fixed})
    prior = AmplitudePrior.at(k, model)
    span = (prior.centre - prior.reach, prior.centre + prior.reach)
    heights, edges = np.histogram(model.log10_power(draws, [k]), 40, span, density=True)
    assert_allclose(prior.density((edges[1:] + edges[:-1]) / 2), heights, atol=0.02 * heights.max())


def test_a_flat_likelihood_gives_a_flat_divided_density():
    integral, log_k = (
        Integral(
            PriorPoints.of(SampledModel(InferSettings()), 2**15), None, np.zeros((2**15, 1)), np.zeros(1)
        ),
        np.log(25),
    )
    x_max = (0.5 * log_k + 0.2 * log_k**2 + 0.018 * log_k**3) / np.log(10)
    expected = 0.95 * x_max * (2 * np.array([0.025, 0.16, 0.5, 0.84, 0.975]) - 1)
    assert_allclose(list(integral.reported(25).values()), expected, atol=0.03)


def test_nuts_agrees_with_direct_integration(finished_run):
    folder, _ = finished_run
    model, integrated = prior_draws(seed=1)
    joint, share = JointLikelihood(load_emulators(folder)), integrated["outlier_share"][:, None]
    likelihoods = np.exp(joint.at_points(model.halos_at_points(integrated)[0]))
    weights = ((1 - share) * likelihoods + share * np.exp(model.log_outliers(joint))).prod(axis=1)
    posterior = arviz.from_netcdf(folder / "posterior.nc").posterior
    integrated["log10_power_25"] = model.headline_values(integrated)
    for name, values in integrated.items():
        below = [(posterior[name].values < x).mean() for x in percentiles(values, weights).values()]
        assert_allclose(below, [0.025, 0.16, 0.5, 0.84, 0.975], atol=0.035, err_msg=name)
    assert abs(np.average(integrated["log10_power_25"], weights=weights)) > 0.1  # the likelihood does move it


def test_exports_hold_the_chains_and_the_band(finished_run, tmp_path):
    folder = shutil.copytree(finished_run[0], tmp_path / "run")
    quadpk.export_result(folder)
    posterior = arviz.from_netcdf(folder / "posterior.nc").posterior
    samples = getdist.loadMCSamples(str(folder / "export" / "getdist"), no_cache=True)
    assert samples.mean("a_run") == pytest.approx(float(posterior["a_run"].mean()), abs=1e-8)
    assert samples.ranges.getUpper("a_run") == 0.2
    assert_allclose(pd.read_csv(folder / "export" / "posterior.csv")["n_s"], posterior["n_s"].values.ravel())
    band, covariance = (
        pd.read_csv(folder / "export" / f"{name}.csv") for name in ("band", "band_covariance")
    )
    q_p = np.column_stack([posterior[name].values.ravel() for name in spectrum.PARAMETERS])
    amplitudes = spectrum.log_power_ratio(q_p, band["k_per_mpc"].to_numpy(), 1.0) / np.log(10)
    assert_allclose(covariance, np.cov(amplitudes.T), rtol=1e-6)
    assert_allclose(band["chain_mean"], amplitudes.mean(axis=0), rtol=1e-6)


def test_a_users_words_stay_text_in_the_report(finished_run, tmp_path, monkeypatch):
    folder = shutil.copytree(finished_run[0], tmp_path / "run")
    summary = (folder / "summary.json").read_text()
    (folder / "summary.json").write_text(summary.replace('"PG1115"', '"<script>$\\\\x{$"'))
    monkeypatch.setattr(report, "_FIGURES", (report.lenses.lens_pulls, report.lenses.predictive))
    page = quadpk.write_report(folder).read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_a_run_writes_converged_chains_a_summary_and_a_report(finished_run):
    folder, done = finished_run
    data, summary = (
        arviz.from_netcdf(folder / "posterior.nc"),
        json.loads((folder / "summary.json").read_text()),
    )
    assert {*spectrum.PARAMETERS, "slope_offset", "amplitude_offset", "delta_los", "sigma_sub"} <= set(
        data.posterior
    )
    assert data.posterior["n_s"].shape == (4, 1000)
    assert float(arviz.rhat(data)["a_run"]) == summary["diagnostics"]["parameters"]["a_run"]["r_hat"] < 1.01
    assert list(summary["log10_power"]) == ["10", "25", "50"]
    for row in summary["log10_power"].values():
        assert list(row) == ["p2.5", "p16", "p50", "p84", "p97.5"]
        assert list(row.values()) == sorted(row.values())
        assert f"{row['p16']:+.2f} to {row['p84']:+.2f}" in done.stdout
    page = (folder / "report.html").read_text()
    assert page.count("data:image/png") == page.count("<img") == len(list(folder.glob("figures/*.pdf"))) == 20
    assert Result.open(folder).verdict in page
    words = re.sub(r"data:image/png;base64,[\w+/=]+", "", page)
    assert "</html>" in words
    assert not re.search(r"https?:|//|<script|<link|@import|url\(", words)
    assert {link[0] for link in re.findall(r'href="([^"]*)"', words)} == {"#"}


def test_an_unchanged_run_is_not_redone(finished_run):
    folder, _ = finished_run
    before = (folder / "posterior.nc").stat().st_mtime_ns
    assert sample_posterior(folder).converged
    assert (folder / "posterior.nc").stat().st_mtime_ns == before


def test_a_run_that_has_not_converged_says_so_and_keeps_the_earlier_result(
    finished_run, tmp_path, monkeypatch, capsys
):
    folder = shutil.copytree(finished_run[0], tmp_path / "run")
    monkeypatch.setattr(report, "save_figure", lambda *_: None)
    options = "--draws", 20, "--warmup", 20, "--mass-function", "bhattacharya", "--pivot", 0.5
    assert in_process("infer", folder, *options) == 3
    assert "NOT converged" in capsys.readouterr().out
    assert not Result.open(folder).converged
    assert "NOT converged" in (folder / "report.html").read_text()
    assert Result.open(folder / "earlier" / "1").summary == Result.open(finished_run[0]).summary


def test_run_extends_only_banks_whose_weights_are_rare(finished_run):
    common, rare = open_banks(finished_run[0])
    assert rows_wanted(common) == common.row_count == rare.row_count == 6000
    assert rows_wanted(rare) == load_emulators(finished_run[0])[1].validation.rows_needed > 9000


class Narrow:
    """In place of a joint likelihood: a Gaussian in q_s, far too narrow for points from the prior."""

    MEANS, SDS = np.array([1.0, 4.0, 1.3, 0.1, 0.05]), np.array([0.02, 0.1, 0.01, 0.01, 0.001])

    def at_points(self, halos):
        return -0.5 * ((halos - self.MEANS) / self.SDS) ** 2

    def log_outlier_likelihoods(self, _):
        return np.full(5, -np.inf)


def test_the_integral_is_refined_until_it_has_the_closed_form():
    model, exact = (
        SampledModel(InferSettings(model="halos-free", priors={"outlier_share": 0})),
        stats.norm(1.3, 0.01).ppf([0.025, 0.16, 0.5, 0.84, 0.975]),
    )
    rough = Integral.unrefined(model, Narrow(), 2**15).diagnose()
    assert rough["effective_points"] < 3
    assert "effective points" in rough["problems"][0]

    integral = Integral.over_prior(model, Narrow())
    found = integral.diagnose()
    assert found["problems"] == []
    assert found["percentile_error"] < 0.1 * 0.01
    assert_allclose(list(integral.reported().values()), exact, atol=3 * found["percentile_error"])
    prior = percentiles(integral.points.values["log10_c8"], integral.points.weights)
    assert_allclose(list(prior.values()), [0.1, 0.64, 2, 3.36, 3.9], atol=0.03)


def test_an_integral_that_falls_short_is_no_converged_result(finished_run):
    draws = Result.open(finished_run[0]).draws()
    groups = draws["posterior"].to_dataset(), draws["sample_stats"].to_dataset(), ["n_s"]
    assert [diagnose(*groups, {"problems": x})["converged"] for x in ([], ["too few"])] == [True, False]
    assert Result.open(finished_run[0]).summary["diagnostics"]["integral"]["effective_points"] > 2000


def test_the_export_says_that_the_chains_keep_their_prior(tmp_path, capsys):
    folder = shutil.copytree(ROOT / "tests" / "stored" / "1", tmp_path / "run")
    in_process("export", folder)
    chain = np.median(pd.read_csv(folder / "export" / "posterior.csv")["log10_power_25"])
    for text in (capsys.readouterr().out, (folder / "export" / "README.txt").read_text()):
        said = re.search(r"keep the uniform prior .* the chains give (\S+) .* the result is -0.72", text)
        assert float(said[1]) == pytest.approx(chain, abs=0.03)
