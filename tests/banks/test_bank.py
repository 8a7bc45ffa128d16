import shutil
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from conftest import LCDM, ROOT, changed
from numpy.testing import assert_allclose, assert_equal

from quadpk import Bank, QuadpkError, SimulateSettings, open_banks, rebuild_row, simulate_banks, verify_banks
from quadpk.banks import shards as shard_module


def simulate(folder, realizations, lens="PSJ1606", **settings):
    return simulate_banks(folder, [lens], SimulateSettings(realizations=realizations, **settings))[0]


def shards(bank):
    return sorted(bank.folder.glob("*.parquet"))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("bank"), 1200, workers=2)


@pytest.fixture
def bank(original, tmp_path):
    return Bank.open(shutil.copytree(original.folder, tmp_path / "banks" / "PSJ1606"))


def test_every_realization_is_a_row_and_unsolved_ones_keep_their_reason(bank):
    table = pq.read_table(bank.folder).to_pydict()  # as any Parquet reader sees it
    assert table["row"] == list(range(1200))
    assert {
        *LCDM,
        "mu_1",
        "mu_4",
        "log_proposal",
        "log_weight",
        "z_lens",
        "gamma",
        "satellite_1_x",
        "theta_e",
        "e1",
    } <= set(table)
    assert 0 < 1 - np.mean(table["solved"]) < 0.1
    assert table["solved"] == [outcome < 2 for outcome in table["outcome"]]


def test_rows_do_not_depend_on_workers_or_on_extending(bank, tmp_path):
    simulate(tmp_path / "other", 130, workers=1)
    assert_equal(simulate(tmp_path / "other", 1200, workers=3).read(), bank.read())


def test_a_finished_bank_is_not_redone(bank, tmp_path):
    before = [(path, path.stat().st_mtime_ns) for path in shards(bank)]
    assert simulate(tmp_path, 700).row_count == 1200
    assert [(path, path.stat().st_mtime_ns) for path in shards(bank)] == before


def test_rows_that_two_jobs_both_wrote_are_read_once(bank, original, tmp_path):
    for path in shards(simulate(tmp_path / "other", 300)):
        shutil.copy(path, bank.folder)
    assert_equal(bank.read(), original.read())


def test_any_row_can_be_rebuilt(bank):
    columns = bank.read()
    for row in (0, 777, 1199):
        assert_allclose(
            rebuild_row(bank, row).magnifications, [columns[f"mu_{i}"][row] for i in range(1, 5)], rtol=1e-6
        )


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"seed": 1}, "seed = 0, not 1"),
        ({"preset": "paper"}, "concentration_law"),
        ({"fixed": {"beta": 1}}, "fixed"),
        ({"lens": changed("PSJ1606", z_source=1.8)}, "z_source = 1.7, not 1.8"),
    ],
)
def test_different_physics_is_never_mixed(bank, tmp_path, settings, named):
    with pytest.raises(QuadpkError, match=named):
        simulate(tmp_path, 1300, **settings)
    assert Bank.open(bank.folder) == bank


def test_a_foreign_shard_is_refused_on_reading(bank, tmp_path):
    shutil.copy(shards(simulate(tmp_path / "other", 10, seed=5))[0], bank.folder)
    with pytest.raises(QuadpkError, match="seed"):
        Bank.open(bank.folder)


def test_new_photometry_needs_no_new_rows(bank, tmp_path):
    lens = changed("PSJ1606", photometry={"reference": "B", "values": {"A": 1.1}, "sd": {"A": 0.1}})
    fingerprint, before = bank.fingerprint, shards(bank)
    simulate(tmp_path, 1200, lens)
    assert Bank.open(bank.folder).lens == lens
    assert Bank.open(bank.folder).fingerprint == fingerprint
    assert shards(bank) == before


@pytest.mark.parametrize(
    "damage", [lambda b: b[:20_000] + bytes([b[20_000] ^ 1]) + b[20_001:], lambda b: b[:-100], lambda b: b""]
)
def test_a_damaged_shard_is_named_and_can_be_rebuilt(bank, original, tmp_path, damage):
    path = shards(bank)[0]
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(QuadpkError, match=f"{path.name}: is damaged"):
        bank.read()
    path.unlink()
    assert_equal(simulate(tmp_path, 1200).read(), original.read())


def test_a_later_format_is_refused(bank, monkeypatch):
    monkeypatch.setattr(shard_module, "HEADER", replace(shard_module.HEADER, migrations=()))
    with pytest.raises(QuadpkError, match="format version 2"):
        Bank.open(bank.folder)


@pytest.mark.slow
def test_verify_passes_a_good_bank_and_fails_a_wrong_one(tmp_path):
    bank = simulate(tmp_path, 50, fixed=LCDM)
    assert [audit.passed for audit in verify_banks(tmp_path)] == [True, True]
    columns = bank.read()
    bank.write(range(50), columns | {"mu_3": columns["mu_3"] * 1.1})
    for audit in verify_banks(tmp_path):
        assert not audit.passed
        assert audit.ratio_errors == pytest.approx((0, 0.1, 0), abs=0.005)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.slow
def test_no_flipped_bit_in_a_shard_changes_what_is_read(tmp_path, version):
    """One bit of every byte of the footer, and for today's format of the pages too."""
    (bank,) = open_banks(shutil.copytree(ROOT / "tests/stored/1/wdm", tmp_path / "run"))
    whole, (path,) = bank.read(), shards(bank)
    if version == 2:
        bank.write(range(8), whole := {name: whole[name] for name in ("row", "solved", "mu_1", "mu_3")})
    content = path.read_bytes()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little") if version == 1 else 0
    for byte in range(start, len(content), 5 if version == 1 else 1):
        path.write_bytes(content[:byte] + bytes([content[byte] ^ 1 << byte % 8]) + content[byte + 1 :])
        with suppress(QuadpkError):
            found = Bank.open(bank.folder)
            assert found == bank, byte
            assert_equal(found.read(), whole, err_msg=str(byte))
