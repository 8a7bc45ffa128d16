"""`quadpk run`, whole."""

import numpy as np
import pytest
from conftest import in_process
from scipy import stats

import quadpk
from quadpk import pipeline
from quadpk.banks.annealed import best_weights
from quadpk.inference.posterior.integral import Integral
from quadpk.inference.report import page
from quadpk.inference.sampled_model import SampledModel
from quadpk.lenses.measurement import effective_sample_size
from quadpk.simulate import campaign


@pytest.mark.slow
def test_a_run_with_no_number_of_rows_extends_and_anneals_until_it_passes(tmp_path, monkeypatch, capsys):
    """With its two sizes of bank ten times smaller than they are."""
    monkeypatch.setattr(campaign, "DEFAULT_REALIZATIONS", 2000)
    monkeypatch.setattr(pipeline, "MOST_AUTOMATIC_REALIZATIONS", 10_000)
    monkeypatch.setattr(page, "save_figure", lambda *_: None)
    assert in_process("run", "--lens", "PG1115", "--lens", "WGD2038", "--out", tmp_path) == 0
    common, rare = (emulator.validation for emulator in quadpk.load_emulators(tmp_path))
    assert (common.rows, common.annealing_passes, rare.rows) == (2000, 0, 10_000)
    assert rare.effective_rows_before_annealing < 200 < min(common.effective_rows, rare.effective_rows)
    assert "every emulator passed its validation" in capsys.readouterr().out
    shipped = quadpk.shipped_emulators(["PG1115", "WGD2038"])
    expected = Integral.over_prior(SampledModel.of(shipped), quadpk.JointLikelihood(shipped)).reported()
    assert quadpk.Result.open(tmp_path).log10_power["25"] == pytest.approx(expected, abs=0.25)


@pytest.mark.slow
def test_warm_dark_matter_is_inferred_as_its_rows_say(tmp_path, capsys):
    assert in_process("run", "--halo-model", "wdm", "--lens", "PG1115", "-n", 30_000, "--out", tmp_path) == 0
    result, (bank,) = quadpk.Result.open(tmp_path), quadpk.open_banks(tmp_path)
    rows, prior = bank.read(), stats.lognorm(0.25 * np.log(10), scale=0.05)
    weights = (
        best_weights(bank)
        * prior.pdf(rows["sigma_sub"])
        * stats.norm(0, 0.04).pdf(rows["concentration_offset"])
    )
    assert (result.headline["name"], result.log10_power) == ("log10_half_mode_mass", {})
    below = [
        weights @ (rows["log10_half_mode_mass"] < result.headline[p]) / weights.sum()
        for p in ("p16", "p50", "p84")
    ]
    noise = 0.5 / np.sqrt(effective_sample_size(weights))
    assert below == pytest.approx([0.16, 0.5, 0.84], abs=3 * noise)
    below_priors_median = weights @ (rows["log10_half_mode_mass"] < 7) / weights.sum()
    assert (
        below_priors_median < 0.5 - 3 * noise
    )  # this lens favours few halos, so the prior itself would fail
    assert "log10_half_mode_mass" in capsys.readouterr().out
    assert "<h1>Dark halos" in (tmp_path / "report.html").read_text()
