"""Files that a release wrote must open, whole, in every later one. Never regenerate these."""

import shutil
import threading
from pathlib import Path

import arviz
import numpy as np
import pytest
from conftest import LCDM
from numpy.testing import assert_allclose

import quadpk
from quadpk import Result, load_emulators, open_banks, rebuild_row
from quadpk.banks.annealed import best_weights
from quadpk.banks.bank import SIMULATOR_VERSION
from quadpk.emulator.training.checkpoint import Checkpoint
from quadpk.files.storage import read_json
from quadpk.inference.analyses import studies
from quadpk.inference.analyses.figures import calibration_figure, forecast_figure
from quadpk.inference.report import page as report

VERSION_1 = Path(__file__).parent / "stored" / "1"


def test_bank():
    (bank,) = open_banks(VERSION_1)
    columns = bank.read()
    assert (bank.lens.name, bank.row_count, len(columns)) == ("PSJ1606", 8, 43)
    assert columns["mu_1"][0] == pytest.approx(4.811015)


def test_annealed_weights():
    (bank,) = open_banks(VERSION_1)
    assert best_weights(bank).tolist() == [0, 1, 0, 0, 0, 0, 2, 0]


def test_a_seed_gives_the_same_rows_until_the_simulator_version_rises():
    (bank,) = open_banks(VERSION_1)
    if bank.simulator_version != SIMULATOR_VERSION:
        pytest.skip("store a bank of the new version, and test that")
    rebuilt = np.array([rebuild_row(bank, row).magnifications[0] for row in range(8)])
    assert_allclose(rebuilt, bank.read()["mu_1"], rtol=2e-3)  # other processors round differently


@pytest.mark.parametrize(("kind", "expected"), [("kde", 3.7909), ("gp", 4.3089), ("neural", 4.3715)])
def test_emulators(kind, expected):
    (emulator,) = load_emulators(VERSION_1 / kind)
    assert emulator.kind == kind
    assert emulator.log_likelihood(LCDM) == pytest.approx(expected, abs=1e-3)


def test_result():
    assert Result.open(VERSION_1).log10_power["25"]["p50"] == pytest.approx(-0.7705, abs=1e-3)
    assert arviz.from_netcdf(VERSION_1 / "posterior.nc").posterior["n_s"].shape == (2, 10)


def test_a_stored_result_can_be_exported_and_reported(tmp_path, monkeypatch):
    folder = shutil.copytree(VERSION_1, tmp_path / "run")
    monkeypatch.setattr(report, "_FIGURES", report._FIGURES[:-4])  # ten draws are too few for ArviZ's plots
    assert "0.17 times" in quadpk.write_report(folder).read_text()
    assert len((quadpk.export_result(folder)[-1]).read_text().splitlines()) == 1 + 2 * 10


def test_checkpoint():
    arrays = Checkpoint(VERSION_1, "PG1115", "example", threading.Event()).load()
    assert arrays["bias_0.step"] == 7
    assert not Checkpoint(VERSION_1, "PG1115", "other inputs", threading.Event()).load()


@pytest.mark.parametrize(
    ("name", "draw"), [("calibration", calibration_figure), ("forecast", forecast_figure)]
)
def test_studies(name, draw):
    study = read_json(VERSION_1 / f"{name}.json", studies.FORMAT_VERSION, "quantity")
    assert study["quantity"] == "log10_power_25"
    assert draw(study).axes[0].has_data()
