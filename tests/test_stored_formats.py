"""Files that a release wrote must open, whole, in every later one. Never regenerate these.

`stored/1` was written by commit facc21d. The numbers here are those that it printed.
"""

import json
import shutil
import threading
from pathlib import Path

import arviz
import numpy as np
import pytest
from conftest import LCDM
from numpy.testing import assert_allclose, assert_equal

import quadpk
from quadpk import Family, Result, SimulateSettings, load_emulators, open_banks, rebuild_row
from quadpk.banks.annealed import best_weights, useful_annealing
from quadpk.banks.bank import MAGNIFICATIONS, SIMULATOR_VERSION
from quadpk.emulator.store import load_emulator, save_emulator
from quadpk.emulator.training.checkpoint import Checkpoint
from quadpk.inference.analyses.figures import calibration_figure, forecast_figure
from quadpk.inference.posterior.integral import Integral
from quadpk.inference.sampled_model import SampledModel

STORED = Path(__file__).parent / "stored"
VERSION_1 = STORED / "1"
FIRST_PHYSICS = {"galaxy": "gilman2022", "subhalos": "gilman2022"}
FAMILY = Family("mine", {"tilt": (-0.5, 0.5)}, lambda values, k: values["tilt"] * np.log1p(k / 5))


def test_bank_and_its_annealed_weights():
    (bank,) = open_banks(VERSION_1)
    assert (bank.lens.name, bank.row_count, len(bank.read())) == ("PG1115", 700, 43)
    assert useful_annealing(bank).passes == 2
    assert best_weights(bank).mean() == pytest.approx(65.70561008576146)


@pytest.mark.parametrize("folder", ["1/seeds/banks/PSJ1606", "2/seeds/banks/PSJ1606", "2/seeds/banks/J0248"])
def test_a_seed_gives_the_stored_rows(folder):
    """When the simulator's version rises, this needs new banks of each galaxy beside the old."""
    bank = quadpk.Bank.open(STORED / folder)
    stored, rebuilt = bank.read(), [rebuild_row(bank, row) for row in range(8)]
    assert bank.simulator_version == SIMULATOR_VERSION
    assert stored["solved"].sum() >= 3
    expected = np.column_stack([stored[name] for name in MAGNIFICATIONS])
    assert_allclose(
        [row.magnifications for row in rebuilt], expected, rtol=2e-3
    )  # processors round differently
    assert [row.result["halo_count"] for row in rebuilt] == stored["halo_count"].tolist()


def test_a_bank_that_was_solved_from_one_start_opens_but_cannot_be_extended(tmp_path):
    folder = shutil.copytree(VERSION_1 / "seeds", tmp_path / "old")
    (bank,) = open_banks(folder, ["J0248"])
    assert (len(bank.read()["mu_1"]), bank.physics.galaxy, bank.physics.subhalos) == (
        8,
        "gilman2022",
        "gilman2022",
    )
    for settings, message in (
        ({}, "made with galaxy = gilman2022"),
        (FIRST_PHYSICS, "one start cannot be extended"),
    ):
        with pytest.raises(quadpk.QuadpkError, match=message):
            quadpk.simulate_banks(folder, [bank.lens], SimulateSettings(realizations=12, **settings))


def test_its_emulators_are_read_with_the_physics_that_made_them():
    emulators = load_emulators(VERSION_1)
    model, stored = SampledModel.of(emulators), Result.open(VERSION_1)
    assert (model.settings.halo_theory, model.lcdm_halos) == ("gilman2022", None)
    assert list(model.priors) == list(stored.summary["settings"]["priors"])
    found = Integral.over_prior(model, quadpk.JointLikelihood(emulators)).reported()
    assert found == pytest.approx(stored.log10_power["25"], abs=0.01)


@pytest.mark.parametrize(("folder", "model"), [("wdm", "wdm"), ("family", FAMILY)])
def test_banks_of_other_halo_models_can_be_extended(tmp_path, folder, model):
    (old,) = open_banks(shutil.copytree(VERSION_1 / folder, tmp_path / "old"))
    before, settings = old.read(), SimulateSettings(halo_model=model, realizations=12, **FIRST_PHYSICS)
    assert quadpk.simulate_banks(tmp_path / "old", ["WGD2038"], settings) == open_banks(tmp_path / "old")
    (new,) = quadpk.simulate_banks(tmp_path / "new", ["WGD2038"], settings)
    assert list(old.read()) == list(new.read())
    for name, column in new.read().items():
        assert_equal(old.read()[name][8:], column[8:])
        assert_allclose(column[:8], before[name], rtol=2e-3, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("folder", "kind", "expected", "error"),
    [
        ("kde", "kde", 4.131304, np.nan),
        ("gp", "gp", 4.4060597, 0.112754814),
        (".", "neural", 4.552553, 0.066319),
    ],
)
def test_emulators(tmp_path, monkeypatch, folder, kind, expected, error):
    monkeypatch.setattr("quadpk.emulator.likelihood._LEAST_AMPLITUDE", 0.0)  # as that release stated errors
    (emulator,) = load_emulators(VERSION_1 / folder)
    assert (emulator.kind, emulator.simulator_version, emulator.has_density) == (kind, 1, True)
    assert emulator.log_likelihood(LCDM) == pytest.approx(expected, abs=1e-3)
    assert emulator.log_likelihood_error(LCDM) == pytest.approx(error, abs=1e-3, nan_ok=True)
    save_emulator(emulator, tmp_path)
    assert load_emulator(tmp_path / "PG1115.json").fingerprint == emulator.fingerprint
    assert_equal(
        dict(np.load(tmp_path / "PG1115.npz")), dict(np.load(VERSION_1 / folder / "emulators/PG1115.npz"))
    )


def test_an_emulator_is_still_that_of_its_bank(tmp_path):
    folder = shutil.copytree(VERSION_1, tmp_path / "run")
    quadpk.train_emulators(folder)
    assert (folder / "emulators/PG1115.json").read_text() == (VERSION_1 / "emulators/PG1115.json").read_text()


def test_result():
    result = Result.open(VERSION_1)
    assert result.headline["p50"] == result.log10_power["25"]["p50"] == pytest.approx(-0.7187534)
    assert arviz.from_netcdf(VERSION_1 / "posterior.nc").posterior["n_s"].shape == (2, 50)


@pytest.mark.slow
def test_a_stored_result_can_be_exported_and_reported(tmp_path):
    folder = shutil.copytree(VERSION_1, tmp_path / "run")
    page = quadpk.write_report(folder).read_text()
    assert "0.19 times" in page
    assert page.count("<img") == 19
    assert len((quadpk.export_result(folder)[-1]).read_text().splitlines()) == 1 + 2 * 50


def test_checkpoint():
    arrays = Checkpoint(VERSION_1, "PG1115", "example", threading.Event()).load()
    assert arrays["bias_0.step"] == 7
    assert not Checkpoint(VERSION_1, "PG1115", "other inputs", threading.Event()).load()


@pytest.mark.parametrize(
    ("name", "draw"), [("calibration", calibration_figure), ("forecast", forecast_figure)]
)
def test_studies(name, draw):
    study = json.loads((VERSION_1 / f"{name}.json").read_text())
    assert (study["format_version"], study["quantity"]) == (1, "log10_power_25")
    assert draw(study, "power").axes[0].has_data()
