import json
import shutil

import arviz
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from conftest import command
from numpy.testing import assert_allclose
from scipy import stats

from quadpk import InferSettings, JointLikelihood, Result, load_emulators, open_banks, sample_posterior
from quadpk.inference.amplitudes import AmplitudePrior, Integral, log10_power, percentiles
from quadpk.inference.model import SpectrumModel
from quadpk.inference.sampling import sample_chains
from quadpk.pipeline import rows_wanted
from quadpk.theory import spectrum


def flat(q_s):
    return 0 * q_s[:1]


def test_with_a_flat_likelihood_nuts_returns_the_uniform_box():
    jnp.ones(3).sum()  # JAX has started, and four chains must still work
    model = SpectrumModel(InferSettings(), lambda q_s: flat(q_s).sum())
    draws, statistics = sample_chains(model, model.priors, model.settings)
    assert draws["n_s"].shape == (4, 1000)
    assert model.priors["n_s"] == pytest.approx((0.4645, 1.4645))
    assert not statistics["diverging"].any()
    for name, (low, high) in model.priors.items():
        assert stats.kstest(draws[name].ravel(), stats.uniform(low, high - low).cdf).statistic < 0.04, name

    q_s, held = model.derived(draws)
    middle = (q_s[..., 0] > 0.8) & (q_s[..., 0] < 1.7)
    assert stats.kstest((q_s[..., 4] / 0.05 - q_s[..., 0])[middle], stats.norm(0, 0.2).cdf).statistic < 0.05
    assert (q_s[..., 0][held[..., 0]] == 2.5).all()
    assert 0.01 < held.any(axis=-1).mean() < 0.3
    assert (q_s[..., 4] >= 0).all()
    assert (q_s[..., 4] <= 0.125 + 1e-8).all()


@pytest.mark.parametrize(("k", "pivot"), [(10, 1.0), (25, 0.5), (50, 0.1)])
def test_the_amplitudes_prior_density_matches_sampling(k, pivot):
    priors = InferSettings(pivot=pivot, priors={"a_run": (-0.05, 0.1)}).prior_ranges
    prior = AmplitudePrior.at(k, pivot, priors)
    x = log10_power(
        np.random.default_rng(0).uniform(*np.transpose(list(priors.values())), (400_000, 3)), k, pivot
    )
    heights, edges = np.histogram(
        x, 40, (prior.centre - prior.reach, prior.centre + prior.reach), density=True
    )
    assert_allclose(prior.density((edges[1:] + edges[:-1]) / 2), heights, atol=0.02 * heights.max())


def test_a_flat_likelihood_gives_a_flat_divided_density():
    integral = Integral.over_prior(SpectrumModel(InferSettings(), flat), flat)
    log_k = np.log(25)
    x_max = (0.5 * log_k + 0.2 * log_k**2 + 0.018 * log_k**3) / np.log(10)
    expected = 0.95 * x_max * (2 * np.array([0.025, 0.16, 0.5, 0.84, 0.975]) - 1)
    assert_allclose(list(percentiles(*integral.divided(25)).values()), expected, atol=0.03)


def test_nuts_agrees_with_direct_integration(finished_run):
    folder, _ = finished_run
    model = SpectrumModel(InferSettings(), JointLikelihood(load_emulators(folder)))
    low, high = np.transpose(list(model.priors.values()))
    points = low + (high - low) * stats.qmc.Sobol(6, rng=1).random(2**14)

    def log_likelihood(point):
        return model.log_likelihood(model.halo_parameters(dict(zip(model.priors, point)))[0])

    weights = np.exp(np.asarray(jax.lax.map(log_likelihood, jnp.asarray(points), batch_size=32), float))
    posterior = arviz.from_netcdf(folder / "posterior.nc").posterior
    integrated = dict(zip(model.priors, points.T)) | {"log10_power_25": log10_power(points[:, :3], 25, 1.0)}
    for name, values in integrated.items():
        below = [(posterior[name].values < x).mean() for x in percentiles(values, weights).values()]
        assert_allclose(below, [0.025, 0.16, 0.5, 0.84, 0.975], atol=0.035, err_msg=name)
    assert abs(np.average(integrated["log10_power_25"], weights=weights)) > 0.1  # the likelihood does move it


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
    assert page.count("data:image/png") == page.count("<img") == len(list(folder.glob("figures/*.pdf"))) > 5
    assert Result.open(folder).verdict in page
    assert "http" not in page.split("base64")[0]


def test_an_unchanged_run_is_not_redone(finished_run):
    folder, _ = finished_run
    before = (folder / "posterior.nc").stat().st_mtime_ns
    assert sample_posterior(folder).converged
    assert (folder / "posterior.nc").stat().st_mtime_ns == before


def test_a_run_that_has_not_converged_says_so_and_keeps_the_earlier_result(finished_run, tmp_path):
    folder = shutil.copytree(finished_run[0], tmp_path / "run")
    done = command(
        "infer", folder, "--draws", 20, "--warmup", 20, "--mass-function", "bhattacharya", "--pivot", 0.5
    )
    assert done.returncode == 3
    assert "NOT converged" in done.stdout
    assert not Result.open(folder).converged
    assert not (folder / "report.html").exists()
    assert Result.open(folder / "earlier" / "1").summary == Result.open(finished_run[0]).summary


def test_run_extends_only_banks_whose_weights_are_rare(finished_run):
    common, rare = open_banks(finished_run[0])
    assert rows_wanted(common) == common.row_count == rare.row_count == 6000
    assert rows_wanted(rare) == load_emulators(finished_run[0])[1].validation.rows_needed > 20_000
