"""Emulators on toy banks whose likelihood is known, and on a real one."""

import shutil
import subprocess
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from conftest import changed
from numpy.testing import assert_allclose
from scipy import stats
from toys import LENS, POINTS, TOY, TRUTH, brute_force, toy_bank

import quadpk
from quadpk import (
    Bank,
    JointLikelihood,
    QuadpkError,
    TrainSettings,
    load_emulators,
    train_emulators,
)
from quadpk.emulator import any_fluxes
from quadpk.emulator.kinds import density, gp, kde
from quadpk.emulator.likelihood import over_rows
from quadpk.emulator.training import fit_gp
from quadpk.emulator.training.one_lens import fit_emulator
from quadpk.lenses.measurement import Measurement


@pytest.fixture(scope="module")
def toys():
    torch.set_num_threads(1)
    neural = fit_emulator(TOY, TrainSettings(), toy_bank())
    return {"neural": neural} | {
        kind: fit_emulator(TOY, TrainSettings(emulator=kind), toy_bank(), neural.fit.network)
        for kind in ("gp", "kde")
    }


@pytest.mark.parametrize("kind", ["neural", "gp"])
def test_a_known_likelihood_is_recovered_within_the_stated_error(toys, kind):
    errors, stated = toys[kind].log_likelihood(POINTS) - TRUTH, toys[kind].log_likelihood_error(POINTS)
    assert np.ptp(TRUTH) > 1
    assert np.sqrt(np.mean(errors**2)) < 0.07
    assert (abs(errors) < 3.5 * stated).all()
    assert (stated < 0.1).all()
    assert toys[kind].validation.problems == []


def test_the_kde_is_right_but_blurred(toys):
    rng = np.random.default_rng(0)
    emulator = fit_emulator(TOY, TrainSettings(emulator="kde"), toy_bank(300_000), toys["neural"].fit.network)
    values = emulator.log_likelihood(POINTS)
    assert np.std(values - TRUTH) < 0.2
    assert np.ptp(values) < np.ptp(TRUTH) + 0.2
    flat = kde.smooth(rng.multivariate_normal([0, 0], np.eye(2), 200_000) % 1, np.ones(200_000))
    assert_allclose(
        over_rows(kde.log_density, (), (flat,), np.array([[0.5, 0.5], [0, 0], [1, 0.3]])), 0, atol=0.06
    )


def test_the_kde_follows_the_papers_recipe():
    rng = np.random.default_rng(0)
    unit = stats.multivariate_normal([0.5] * 5, 0.005 * (np.eye(5) + 0.6), seed=0).rvs(3000)
    arrays, point = kde.smooth(unit, np.ones(3000)), np.full(5, 0.55)
    kernel = stats.multivariate_normal(point, 0.9 * 1.05 * 35_000 ** (-1 / 9) * np.cov(unit.T))
    assert kde.log_density(arrays, point) == pytest.approx(
        np.log(kernel.pdf((np.floor(20 * unit) + 0.5) / 20).mean()), abs=1e-3
    )
    corner = np.array([0.0, 0.02, 0.5, 1.0, 0.97])
    inside = stats.multivariate_normal(corner, kernel.cov, seed=0).cdf(np.ones(5), lower_limit=np.zeros(5))
    assert kde._mass_inside(arrays.factor, corner) == pytest.approx(inside, rel=0.02)

    log_mu = np.log([0.96, 0.976, 1.0, 0.65]) + rng.normal(0, 0.2, (40_000, 4))
    solved = np.arange(40_000) % 2 == 0
    times_kept, _ = kde.accept(Measurement(LENS), log_mu, solved, np.ones(40_000), 0, 40_000)
    assert (times_kept.sum(), times_kept[~solved].sum()) == (10 * 100, 0)


@pytest.mark.parametrize("kind", ["neural", "gp"])
def test_failed_simulations_lower_the_likelihood(toys, kind):
    columns = toy_bank()
    columns["solved"] = (columns["pull"] < 0) | (np.arange(15_000) % 2 == 0)
    change = fit_emulator(TOY, TrainSettings(emulator=kind), columns).log_likelihood(POINTS) - toys[
        kind
    ].log_likelihood(POINTS)
    assert change[POINTS[:, 1] < 0].mean() == pytest.approx(0, abs=0.06)
    assert change[POINTS[:, 1] > 0].mean() == pytest.approx(
        np.log(0.5), abs=0.12
    )  # a smooth fit rings at a step


def test_outliers_barely_move_the_likelihood(toys):
    columns = toy_bank()
    columns["mu_2"][:15] *= 1e3
    columns["mu_3"][20], columns["mu_1"][21] = 0, np.inf
    assert_allclose(
        fit_emulator(TOY, TrainSettings(), columns).log_likelihood(POINTS),
        toys["neural"].log_likelihood(POINTS),
        atol=0.05,
    )


def test_the_density_holds_for_other_fluxes(toys):
    lens = changed(
        "HE0435",
        photometry={"reference": "C", "values": {"B": 1.1, "D": 0.6}, "relative_sd": {"B": 0.04, "D": 0.3}},
    )
    emulator = fit_emulator(
        Bank(TOY.folder, lens, TOY.physics, TOY.parameters),
        TrainSettings(),
        toy_bank(),
        toys["gp"].fit.network,
    )
    assert_allclose(
        emulator.log_likelihood(POINTS), [brute_force(point, lens) for point in POINTS], atol=0.12
    )


def test_a_mock_observation_has_the_likelihood_of_those_fluxes(toys):
    mock, ratios = (
        any_fluxes.MockLens(toys["neural"], precision=0.05),
        np.array([[1.1, 1.0, 0.62], [0.9, 1.1, 0.7]]),
    )
    for centres, observed in zip(mock.node_centres(np.log(ratios)), ratios):
        values = dict(zip("BCD", observed))
        lens = changed(
            "HE0435",
            photometry={"reference": "A", "values": values, "relative_sd": dict.fromkeys(values, 0.05)},
        )
        ours = jax.vmap(any_fluxes.log_likelihood, (None, None, None, 0))(
            mock.network, mock.nodes, centres, (POINTS - [0, -1]) / [1, 2]
        )
        assert np.std(ours - np.array([brute_force(point, lens) for point in POINTS])) < 0.1
    noise = mock.observe(np.zeros((20_000, 4)), np.random.default_rng(0))
    assert_allclose(np.exp(noise).std(axis=0), 0.05, rtol=0.03)


def test_torch_and_jax_give_the_same_density(toys):
    rng, arrays = np.random.default_rng(0), toys["neural"].fit.network
    inputs = (
        rng.random((2, 50), np.float32),
        rng.random(50) < 0.8,
        rng.normal([[0], [0], [-0.4]], 0.1, (3, 50)).astype(np.float32),
    )

    def evaluate(xp, convert):
        unit, solved, log_ratios = map(convert, inputs)
        return density.log_outcome_density(
            xp, density.mixture(xp, jax.tree.map(convert, arrays), unit), solved, log_ratios
        )

    assert_allclose(evaluate(jnp, jnp.asarray), evaluate(torch, torch.tensor), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("count", [800, 801])
def test_the_gp_matches_dense_cholesky_where_gpytorch_would_switch(count):
    rng = np.random.default_rng(0)
    unit, noise = rng.random((count + 20, 2)), rng.uniform(1e-3, 1e-2, count)
    points, targets = gp.warp(unit), np.sin(5 * unit[:count, 0]) + rng.normal(0, noise**0.5)
    process = fit_gp._Process(torch.tensor(points[:count]), torch.tensor(targets), torch.tensor(noise), 1.0)
    arrays = fit_gp.regress(points[:count], targets, noise, process, 1)
    r = np.sqrt(5) * np.linalg.norm((points[:, None] - points) / arrays.lengths, axis=2)
    kernel = arrays.variance * (1 + r + r**2 / 3) * np.exp(-r)
    gain = np.linalg.solve(kernel[:count, :count] + np.diag(noise), kernel[:count, count:]).T
    with jax.enable_x64():
        whitening = gp.whitening(arrays)
        means = jax.jit(jax.vmap(gp.mean, (None, 0)))(arrays, unit[count:])
        variances = jax.jit(jax.vmap(gp.variance, (None, None, 0, None)))(
            arrays, whitening, unit[count:, None], np.ones(1)
        )
        of_difference = gp.variance(arrays, whitening, unit[count : count + 2], np.array([1.0, -1.0]))
    covariance = kernel[count:, count:] - gain @ kernel[:count, count:]
    assert of_difference == pytest.approx(
        covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1], rel=1e-4
    )
    assert_allclose(means, arrays.mean + gain @ (targets - arrays.mean), atol=1e-7)
    assert_allclose(variances, np.diag(covariance), rtol=1e-4)
    assert (np.asarray(variances) > 0).all()


@pytest.mark.parametrize("kind", ["neural", "gp", "kde"])
def test_every_kind_is_differentiable_and_knows_its_range(toys, kind):
    emulator, point, step = toys[kind], np.array([0.4, 0.3]), 0.01 * np.eye(2)
    differences = (emulator.log_likelihood(point + step) - emulator.log_likelihood(point - step)) / 0.02
    assert_allclose(jax.jit(jax.grad(emulator.log_likelihood))(point), differences, rtol=0.02, atol=0.01)
    assert emulator.log_likelihood({"pull": 0.3, "blur": 0.4}) == emulator.log_likelihood(point)
    with pytest.raises(QuadpkError, match=r"pull = 1\.5 is outside the training range, -1\.0 to 1\.0"):
        emulator.log_likelihood({"blur": 0.5, "pull": 1.5})
    assert np.isnan(jax.jit(emulator.log_likelihood)(np.array([0.5, 1.5])))


def renamed(emulators):
    return [replace(e, lens=changed("HE0435", name=f"toy{i}")) for i, e in enumerate(emulators)]


def test_kinds_can_be_mixed_in_one_likelihood(toys):
    emulators = renamed(toys[kind] for kind in ("neural", "kde", "gp", "neural"))
    joint, alone = JointLikelihood(emulators), np.transpose([e.log_likelihood(POINTS) for e in emulators])
    assert_allclose(jax.jit(joint.by_lens)(POINTS[1]), alone[1], atol=1e-4)
    assert_allclose(joint.at_points(POINTS), alone, atol=1e-4)


def test_lenses_with_few_and_many_error_nodes_share_one_likelihood(toys):
    nodes = any_fluxes.MockLens(toys["neural"], 0.3).nodes
    rough = replace(toys["neural"], fit=toys["neural"].fit._replace(nodes=nodes))
    emulators = renamed([toys["neural"], rough])
    assert [len(e.fit.nodes.centre) for e in emulators] == [2, 6]
    assert_allclose(
        JointLikelihood(emulators).at_points(POINTS).T,
        [e.log_likelihood(POINTS) for e in emulators],
        atol=1e-4,
    )


def test_validation_catches_an_emulator_of_other_rows(toys):
    columns = toy_bank()
    columns["mu_3"] *= np.exp(0.3 * np.sign(np.sin(40 * columns["blur"])) * (columns["pull"] > -0.8))
    columns["mu_4"] *= np.exp(0.2 * columns["pull"])
    validation = fit_emulator(
        TOY, TrainSettings(emulator="kde"), columns, toys["neural"].fit.network
    ).validation
    assert any("classifier" in problem for problem in validation.problems)
    assert toys["neural"].validation.classifier_accuracy == pytest.approx(0.5, abs=0.04)
    assert toys["neural"].validation.held_out_score > 0.1


def test_too_few_rows_or_hopeless_fluxes_are_refused():
    with pytest.raises(QuadpkError, match="has 100 solved rows"):
        fit_emulator(TOY, TrainSettings(), toy_bank(100))
    lens = changed("HE0435", photometry={"reference": "A", "values": {"B": 50}, "sd": {"B": 0.1}})
    with pytest.raises(QuadpkError, match="no simulation comes near"):
        fit_emulator(Bank(TOY.folder, lens, TOY.physics, TOY.parameters), TrainSettings(), toy_bank())


def test_a_small_bank_says_how_many_rows_would_do(finished_run):
    folder, done = finished_run
    validation = load_emulators(folder, ["wgd2038"])[0].validation
    assert validation.rows_needed == pytest.approx(1.1 * 6000 * 200 / validation.effective_rows, rel=0.05)
    assert f"About {validation.rows_needed:,} realizations would do" in done.stdout
    assert "provisional" in done.stdout


def test_stored_emulators_are_evaluated_without_torch(finished_run):
    program = f"""
import sys, quadpk
emulator = quadpk.train_emulators({str(finished_run[0])!r})[0]
assert -10 < emulator.log_likelihood([1, 0.8, 1.3, 0, 0.05]) < 10
assert not {{"torch", "numba", "sklearn"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_stale_or_damaged_emulators_are_refused_then_retrained(finished_run, tmp_path):
    folder = shutil.copytree(finished_run[0], tmp_path / "run")
    quadpk.simulate_banks(folder, ["PG1115"], quadpk.SimulateSettings(realizations=6100))
    with pytest.raises(QuadpkError, match="PG1115: its bank or photometry has changed"):
        quadpk.sample_posterior(folder)
    (folder / "emulators" / "WGD2038.npz").write_bytes(b"")
    with pytest.raises(QuadpkError, match=r"WGD2038\.npz: is missing or damaged"):
        load_emulators(folder)
    train_emulators(folder)
    assert [emulator.validation.rows for emulator in load_emulators(folder)] == [6100, 6000]
