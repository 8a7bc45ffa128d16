"""Annealed ABC weights must have the same means as plain ones."""

import shutil

import numpy as np
import pytest
from conftest import LCDM, changed, default_physics, in_process
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri
from scipy.stats import kstest, norm

import quadpk
from quadpk import QuadpkError, SimulateSettings, TrainSettings
from quadpk.banks.annealed import Annealed, best_weights, load_annealed, useful_annealing
from quadpk.banks.bank import open_banks
from quadpk.emulator.training.rows import load_rows
from quadpk.lenses.measurement import Measurement, effective_sample_size
from quadpk.models.halo_model import KERNEL_LOG_MASSES
from quadpk.simulate.annealing import passes as annealing
from quadpk.simulate.annealing.passes import WALKERS, anneal, is_finished
from quadpk.simulate.annealing.slices import shifting_halos, slice_step
from quadpk.simulate.realization import realization
from quadpk.simulate.simulator import Simulator


def simulator(name, sample="jwst", **physics):
    return Simulator(quadpk.load_lens(name, sample), default_physics(**physics))


@pytest.mark.slow
def test_each_kind_of_row_gets_its_closed_form_mean():
    priors, rows, error = simulator("J1251").priors, np.arange(100_000), 0.02
    observed = np.array([2.0, 0.0])

    def log_weights_of(chance):
        """Odd rows have twice the spread in one Gaussian observable, and 30 times the sensitivity in the other."""
        spread, sensitivity = 1 + chance["row"] % 2, 1 + 29 * (chance["row"] % 2)
        first = spread * ndtri(chance["uniforms"][:, priors.smooth_uniforms[0]])
        shift = chance["shifts"][:, 0, 0, ::2].sum(axis=1)
        second = ndtri((chance["uniforms"][:, 1] + sensitivity * shift) % 1)
        return norm.logpdf(np.column_stack([first, second]), observed, error).sum(axis=1)

    plain, annealed = log_weights_of(priors.chance(range(len(rows)))), Annealed()
    for seed in range(10):
        powers, rng = np.geomspace(1 / 15**2, 1, 40), np.random.default_rng(seed)
        annealed = annealed.with_pass(*anneal(rows, plain, powers, priors, log_weights_of, rng))
    origins, totals = np.array(list(annealed.totals)), np.array(list(annealed.totals.values()))
    for parity, spread in enumerate((1, 2)):
        weights = totals[origins % 2 == parity] / annealed.passes
        noise, exact = (
            effective_sample_size(weights) ** -0.5,
            norm.pdf(observed[0], scale=spread) * norm.pdf(0),
        )
        assert noise < 0.1
        assert weights.sum() / (len(rows) / 2) == pytest.approx(exact, rel=3 * noise)
    assert annealed.effective_rows > 10 * effective_sample_size(np.exp(plain))


def test_walkers_of_any_sensitivity_move_and_keep_their_distribution():
    rng, widths = np.random.default_rng(0), np.geomspace(0.01, 1, WALKERS)
    walkers = np.column_stack([widths * rng.standard_normal(WALKERS), widths])

    def log_weights_of(some):
        return -2 * (some[:, 0] / some[:, 1]) ** 2

    def line(chosen, distances):
        return walkers[chosen] + np.outer(distances, [1, 0])

    log_weights, moves = log_weights_of(walkers), np.zeros(WALKERS)
    for _ in range(20):
        before = walkers[:, 0].copy()
        slice_step(walkers, log_weights, 0.25, line, log_weights_of, rng)
        moves += walkers[:, 0] != before
    assert moves.min() >= 10
    assert_array_equal(log_weights, log_weights_of(walkers))
    assert kstest(walkers[:, 0] / widths, "norm").pvalue > 0.01


def test_only_what_leaves_the_halo_count_alone_is_varied():
    for found in (
        simulator("J0248"),
        simulator("PSJ1606", "gilman2022", preset="paper"),
        simulator("J1042", halo_model="wdm"),
    ):
        chance = found.priors.chance(range(20))
        before, smooth = found.columns(chance), found.priors.smooth_uniforms
        chance["uniforms"][:, smooth] = np.random.default_rng(0).random((20, len(smooth)))
        after = found.columns(chance)
        for name in ("row", "halo_count", "log_proposal", *found.model.parameters):
            assert_array_equal(after[name], before[name])
        for name in ("x_1", "gamma", "source_fwhm_pc", "satellite_1_x"):
            assert (after[name] != before[name]).all()


def test_shifted_halos_keep_their_masses_and_stay_uniform_on_the_disc():
    found = simulator("WGD2038", "gilman2022", fixed=LCDM, far_halos="each")
    chance = found.priors.chance(range(1))

    def front_plane():
        """Places are in radii of the cone."""
        row = realization(found, chance)
        plane = [plane for plane in row.planes if plane.z < row.draw["z_lens"]][-1]
        return plane.halos[:, 2:], (plane.halos[:, :2] - plane.axis) @ [1, 1j] / row.draw["cone_radius"]

    profiles, places = front_plane()
    chance["shifts"][:, 1] = 0.25
    assert_allclose(front_plane()[1], 1j * places, atol=1e-5)
    chance["shifts"][:, 0] = 0.3
    assert_allclose(abs(front_plane()[1]) ** 2, (abs(places) ** 2 + 0.3) % 1, atol=1e-5)
    chance["shifts"] = np.random.default_rng(0).random(chance["shifts"].shape)
    shifted_profiles, shifted = front_plane()
    assert_array_equal(shifted_profiles, profiles)
    assert kstest(abs(shifted) ** 2, "uniform").pvalue > 0.01
    assert kstest(np.angle(shifted), "uniform", (-np.pi, 2 * np.pi)).pvalue > 0.01
    assert np.median(abs(shifted - places)) > 0.5


def test_a_move_reaches_all_the_halos_of_its_masses_and_no_others():
    found = simulator("J0248", fixed=LCDM, far_halos="each")
    chance = found.priors.chance(range(1))

    def field_halos(walkers):
        """The x and mass of each."""
        planes = realization(found, walkers).planes
        return np.hstack([np.array([x.halos[:, 0], x.mass_msun])[:, np.isnan(x.z_infall)] for x in planes])

    places, masses = field_halos(chance)
    rng, heavy_bins = np.random.default_rng(0), np.arange(16) >= 4
    lines = (shifting_halos(heavy_bins, chance, 1.0, rng) for _ in range(100))  # each picks a few sets
    moved = np.any([field_halos(line(np.array([0]), np.array([0.3])))[0] != places for line in lines], 0)
    assert_array_equal(moved, masses > 1e8 * np.exp(KERNEL_LOG_MASSES[1, 4]))
    assert 10 < moved.sum() < 0.4 * len(moved)


def test_subhalos_shift_about_the_cones_axis_and_clusters_about_their_images():
    found = simulator("J0248", fixed=LCDM, far_halos="each")
    chance = found.priors.chance(range(1))

    def main_plane():
        """Each place from its own disc's centre, in that disc's radii."""
        row = realization(found, chance)
        (plane,) = [plane for plane in row.planes if plane.z == row.draw["z_lens"]]
        images = np.repeat(row.draw["image_x"] + 1j * row.draw["image_y"], row.result["cluster_counts"])
        assert min(len(images), np.isfinite(plane.z_infall).sum()) > 10
        dark, clusters = (plane.halos[:, :2] - plane.axis) @ [1, 1j], row.clusters[:, :2] @ [1, 1j] - images
        return np.r_[dark / row.draw["cone_radius"], clusters / row.draw["cluster_radius"]]

    places = main_plane()
    chance["shifts"][:, 0], chance["shifts"][:, 1] = 0.3, 0.25
    expected = 1j * places / abs(places) * np.sqrt((abs(places) ** 2 + 0.3) % 1)
    assert_allclose(main_plane(), expected, atol=1e-4)


@pytest.mark.slow
def test_a_real_lens_agrees_with_a_larger_plain_bank(tmp_path):
    lens = quadpk.load_lens("PSJ1606", "jwst")
    settings = SimulateSettings(realizations=6000, effective_rows=200, fixed=LCDM)
    (bank,) = quadpk.simulate_banks(tmp_path, [lens], settings)
    annealed = useful_annealing(bank)
    assert annealed.effective_rows > 4 * annealed.effective_rows_before
    plain = Measurement(lens).weights(
        Simulator(lens, default_physics(seed=1, fixed=LCDM)).columns(range(40_000))
    )
    noise = np.sqrt(1 / annealed.effective_rows + 1 / effective_sample_size(plain))
    assert noise < 0.12
    assert np.log(best_weights(bank).mean() / plain.mean()) == pytest.approx(0, abs=3 * noise)


def test_a_bank_that_grows_keeps_its_passes(tmp_path, monkeypatch):
    starts = []

    def plain_pass(rows, log_weights, *_):
        starts.append(rows[0])
        return rows, np.exp(log_weights)

    def grow(lens, rows):
        starts.clear()
        (bank,) = quadpk.simulate_banks(
            tmp_path, [lens], SimulateSettings(realizations=rows, effective_rows=200)
        )
        plain = Measurement(bank.lens).weights(bank.read())
        assert_allclose(load_annealed(bank).weights(np.arange(rows)), plain, rtol=1e-6, atol=1e-30)
        return bank

    monkeypatch.setattr(annealing, "anneal", plain_pass)
    lens = quadpk.load_lens("WGD2038")
    for rows, first_new in ((300, 0), (700, 300), (701, 700)):
        assert load_annealed(grow(lens, rows)).passes == 2  # the second only repeats the first
        assert starts == [first_new, 0]
    photometry = lens.photometry.model_dump() | {"values": dict.fromkeys(lens.photometry.values, 1)}
    grow(changed("WGD2038", photometry=photometry), 800)
    assert starts == [0, 0]


@pytest.mark.slow
def test_training_uses_them_only_for_the_rows_and_fluxes_they_were_made_for(finished_run, tmp_path, capsys):
    folder = shutil.copytree(finished_run[0], tmp_path / "run")
    (before,) = quadpk.load_emulators(folder, ["WGD2038"])
    in_process("train", folder)
    (hint,) = (line for line in capsys.readouterr().out.splitlines() if "may be quicker" in line)
    assert hint.startswith("WGD2038: ")
    assert "--effective-rows 200`" in hint
    in_process("simulate", "WGD2038", "PG1115", "-n", 6000, "--effective-rows", 200, "--out", folder)
    common, bank = open_banks(folder)
    assert load_annealed(common).passes == 0

    in_process("train", folder)
    (after,) = quadpk.load_emulators(folder, ["WGD2038"])
    assert after.validation.effective_rows > 200 > before.validation.effective_rows
    assert after.validation.effective_rows_before_annealing == pytest.approx(before.validation.effective_rows)
    assert_array_equal(after.fit.network.weights[0], before.fit.network.weights[0])
    printed = capsys.readouterr().out
    assert "WGD2038: annealing raised" in printed
    assert "may be quicker" not in printed

    for settings in (TrainSettings(emulator="kde"), TrainSettings(priors={"gamma": {"range": (2, 2.1)}})):
        assert load_rows(bank, settings).annealed is None
    photometry = bank.lens.photometry.model_dump() | {"values": dict.fromkeys(bank.lens.photometry.values, 1)}
    for lens, rows in ((changed("WGD2038", photometry=photometry), 6000), (bank.lens, 6001)):
        (other,) = quadpk.simulate_banks(folder, [lens], SimulateSettings(realizations=rows))
        assert useful_annealing(other) is None


def test_passes_stop_when_they_only_repeat_each_other():
    rows, same, different = np.arange(10), Annealed(), Annealed()
    for number in range(3):
        same, different = (
            same.with_pass(rows, np.ones(10)),
            different.with_pass(rows + 10 * number, np.ones(10)),
        )
    assert (same.effective_rows, same.share_of_limit) == pytest.approx((10, 1))
    assert (different.effective_rows, different.share_of_limit) == pytest.approx((30, 0))
    assert Annealed().with_pass(rows, np.zeros(10)).share_of_limit == 1


def test_passes_go_on_while_the_target_is_within_reach():
    def after(passes):
        """Each pass has the same 100 rows, and 50 of its own. Endless ones would give 225 effective rows."""
        annealed = Annealed()
        for number in range(passes):
            annealed = annealed.with_pass(np.r_[:100, 100 + 50 * number : 150 + 50 * number], np.ones(150))
        return annealed

    assert after(3).effective_rows / after(3).share_of_limit == pytest.approx(225)
    assert [is_finished(after(passes), 200) for passes in (3, 4)] == [False, True]
    assert is_finished(after(3), 300)


def test_a_shard_cannot_anneal(tmp_path):
    with pytest.raises(QuadpkError, match="effective_rows: annealing needs the whole bank"):
        in_process("simulate", "WGD2038", "--shard", "1/2", "--effective-rows", 200, "--out", tmp_path)
