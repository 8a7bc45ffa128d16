"""Every estimator honours the galaxies' weights; the outlier term; and the error budget."""

from dataclasses import replace

import jax
import numpy as np
import pytest
import torch
from conftest import LCDM, default_physics
from numpy.testing import assert_allclose
from toys import POINTS, TOY, TRUTH, toy_bank

import quadpk
from quadpk import InferSettings, JointLikelihood, SimulateSettings, TrainSettings, shipped_emulators
from quadpk.banks.outlier_odds import outlier_likelihood
from quadpk.emulator.outliers import lcdm_point
from quadpk.emulator.training.one_lens import fit_emulator
from quadpk.emulator.training.rows import load_rows
from quadpk.emulator.validation import Validation, galaxy_weight_checks
from quadpk.inference.posterior.error_budget import emulator_errors, error_budget
from quadpk.inference.posterior.integral import Integral
from quadpk.inference.sampled_model import SampledModel
from quadpk.lenses.measurement import Measurement, log_magnifications
from quadpk.lenses.weights import evenly_weighted
from quadpk.theory.families import Family

WEIGHTED = replace(TOY, physics=TOY.physics.model_copy(update={"galaxy": "weighted"}))


def weighted_toy(rows=20_000):
    """Its third image is drawn too bright by 0.7σ, which the weights undo. A tenth of the rows are unsolved."""
    columns, rng = toy_bank(rows), np.random.default_rng(5)
    sd = 0.04 + 0.08 * columns["blur"]
    deviate = np.log(columns["mu_3"]) / sd + 0.7
    solved = rng.random(rows) > 0.1
    return columns | {
        "mu_3": np.exp(sd * deviate),
        "solved": solved,
        "log_weight": np.where(solved, -0.7 * deviate, -np.inf),
    }


def test_a_factor_that_depends_on_the_halos_alone_changes_no_weight():
    columns = weighted_toy()
    other = columns | {
        "log_weight": columns["log_weight"] + 30 + 9 * columns["blur"] ** 2 - 5 * columns["pull"]
    }
    first, second = (load_rows(WEIGHTED, TrainSettings(), x).rows for x in (columns, other))
    assert_allclose(second.shares, first.shares, rtol=0.005)
    assert_allclose(second.weights, first.weights, rtol=0.005)
    assert first.shares.mean() == pytest.approx(1, abs=0.01)


def test_one_heavy_row_is_capped_and_leaves_the_shares_of_the_others():
    columns = weighted_toy()
    other = columns | {"log_weight": np.r_[11.0, columns["log_weight"][1:]]}
    first, second = (load_rows(WEIGHTED, TrainSettings(), x).rows.shares for x in (columns, other))
    assert_allclose(second[1:], first[1:], rtol=0.1)
    assert second[0] == pytest.approx(np.sqrt(len(second)))


@pytest.mark.slow
def test_every_kind_recovers_the_likelihood_of_the_weighted_rows():
    torch.set_num_threads(1)
    columns = weighted_toy()
    columns["log_weight"] += 2 * np.sin(3 * columns["pull"])
    neural = fit_emulator(WEIGHTED, TrainSettings(), columns)
    gp = fit_emulator(WEIGHTED, TrainSettings(emulator="gp"), columns, neural.fit.network)
    kde = fit_emulator(WEIGHTED, TrainSettings(emulator="kde"), weighted_toy(200_000), neural.fit.network)
    for emulator, within in ((neural, 0.07), (gp, 0.07), (kde, 0.25)):
        assert np.sqrt(np.mean((emulator.log_likelihood(POINTS) - TRUTH) ** 2)) < within, emulator.kind
    assert neural.validation.problems == []
    assert neural.validation.effective_share == pytest.approx(0.9 * np.exp(-0.49), abs=0.03)


def test_validation_flags_uneven_weights():
    even = np.ones(10_000)
    for shares, is_flagged in (
        (even, False),
        (np.r_[even[1:], 220], True),
        (even * (np.arange(10_000) < 1400), True),
    ):
        found = Validation(rows=10_000, solved_fraction=1, effective_rows=300, **galaxy_weight_checks(shares))
        assert ["too uneven" in problem for problem in found.problems] == [True] * is_flagged


def test_a_tail_that_the_outlier_term_covers_needs_no_more_rows():
    flagged = [
        Validation(rows=10**5, solved_fraction=1, effective_rows=3, outlier_odds=x).problems
        for x in (None, 1, 9)
    ]
    assert list(map(len, flagged)) == [1, 1, 0]


@pytest.mark.parametrize("name", ["jwst/J0248", "PG1115"])  # a ratio far in the tail, and errors on fluxes
def test_the_outlier_likelihood_is_that_of_lcdms_rows_with_further_scatter(name, tmp_path):
    emulators = shipped_emulators([name])
    (bank,) = quadpk.simulate_banks(tmp_path, [name], SimulateSettings(realizations=2000, fixed=LCDM))
    rows, measurement = bank.read(), Measurement(bank.lens)
    log_mu = log_magnifications(rows, bank.lens)[evenly_weighted(rows["log_weight"], 2_000_000)]
    log_mu += np.random.default_rng(0).normal(0, 0.3, log_mu.shape)
    expected = np.log(np.exp(measurement.log_density(measurement.log_ratios(log_mu))).mean())
    assert SampledModel.of(emulators).log_outliers(JointLikelihood(emulators))[0] == pytest.approx(
        expected, abs=0.3 if "J0248" in name else 0.08
    )
    assert np.log(outlier_likelihood(bank)) == pytest.approx(expected, abs=0.5)


def test_there_is_an_outlier_term_only_where_lcdm_was_simulated():
    def point(**settings):
        physics, model = default_physics(**settings), SimulateSettings(**settings).halos
        return lcdm_point(
            model, physics, {k: x for k, x in model.parameters.items() if k not in physics.fixed}
        )

    assert point() == LCDM
    assert point(halo_model="bump")["bump_height"] == 0
    assert point(fixed={"beta": 0.82, "gamma": 2.0})
    far = Family("far", {"tilt": (0.1, 0.5)}, lambda values, k: values["tilt"] * np.log1p(k))
    assert [point(**x) for x in ({"preset": "paper"}, {"fixed": {"beta": 5}}, {"halo_model": far})] == [
        None
    ] * 3


@pytest.mark.slow
def test_the_emulators_error_on_a_percentile_is_the_spread_that_their_errors_cause(monkeypatch):
    """One network alone is twice as far out as the mean of four, and the correction here is left without error."""
    (emulator,) = shipped_emulators(["B1422"])
    network, process = emulator.fit.network, emulator.fit.process
    monkeypatch.setattr("quadpk.emulator.likelihood._LEAST_AMPLITUDE", 0.0)
    emulator = replace(
        emulator, fit=emulator.fit._replace(process=process._replace(variance=1e-6 * process.variance))
    )
    model = SampledModel.of([emulator], InferSettings(priors={"outlier_share": 0}))

    def integral_of(one):
        return Integral.unrefined(model, JointLikelihood([one]), 2**13)

    def member(i):
        parts = {
            name: jax.tree.map(lambda x: x[i : i + 1], x) for name, x in list(network._asdict().items())[:4]
        }
        return replace(emulator, fit=emulator.fit._replace(network=network._replace(**parts)))

    spread = np.std([list(integral_of(member(i)).reported().values()) for i in range(4)], axis=0, ddof=1) / 2
    stated = emulator_errors(integral_of(emulator), JointLikelihood([emulator]))
    assert_allclose(list(stated.values())[1:4], spread[1:4], rtol=0.3, atol=0.002)


@pytest.mark.slow
def test_a_result_with_too_large_an_emulator_error_is_provisional():
    (emulator,) = shipped_emulators(["B1422"])
    process = emulator.fit.process
    vague = process._replace(
        variance=0 * process.variance + 30, noise=1e6 * process.noise, coefficients=0 * process.coefficients
    )
    for fitted, problems in ((process, 0), (vague, 1)):
        joint = JointLikelihood([replace(emulator, fit=emulator.fit._replace(process=fitted))])
        integral = Integral.unrefined(SampledModel.of([emulator]), joint, 2**12)
        assert len(error_budget({}, integral, joint)["problems"]) == problems
