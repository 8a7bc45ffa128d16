import json
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT, command

import quadpk

HEAVY = {
    "numpy",
    "pydantic",
    "numba",
    "pyarrow",
    "pandas",
    "jax",
    "torch",
    "numpyro",
    "arviz",
    "matplotlib",
    "lenstronomy",
}


@pytest.mark.parametrize(
    ("arguments", "allowed"),
    [
        (["--help"], set()),
        (["map", "--json"], {"numpy", "pydantic"}),
        (["lenses"], {"numpy", "pydantic"}),
        (["simulate", "WGD2038", "-n", "5", "--out", "."], {"numpy", "pydantic", "numba", "pyarrow"}),
    ],
)
def test_commands_import_only_what_they_need(tmp_path, arguments, allowed):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "quadpk", *arguments],
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    assert done.returncode == 0
    assert {line.split("|")[-1].strip() for line in done.stderr.splitlines()} & HEAVY == allowed


def test_every_public_name_loads_and_is_documented():
    reference = (ROOT / "docs" / "reference.md").read_text()
    for name in quadpk.__all__:
        assert callable(getattr(quadpk, name))
        assert f"`{name}" in reference, name


def test_map_prints_json():
    mapped = json.loads(
        command(
            "map",
            "--n-s",
            0.9645,
            "--a-run",
            0.06,
            "--b-run",
            0.005,
            "--pivot",
            0.05,
            "--preset",
            "paper",
            "--json",
        ).stdout
    )
    assert mapped == pytest.approx(
        {"delta_los": 1.719, "beta": 4.46, "log10_c8": 2.461, "delta_alpha": -0.0236}, rel=0.07
    )


def test_a_printed_lens_is_a_lens_file(tmp_path):
    (tmp_path / "mine.toml").write_text(
        command("lenses", "rxj1131", "--toml").stdout.replace('"D"', '"[red]D"')
    )
    shown = command("lenses", "mine.toml", cwd=tmp_path).stdout
    assert "ratio to B" in shown
    assert "[red]D" in shown


def test_output_survives_an_ascii_locale(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "θ_E" in command("lenses").stdout


def test_set_fixes_a_column(tmp_path):
    assert (
        command(
            "simulate", "wgd2038", "-n", 20, "--out", tmp_path, "--set", "beta = 2", "--set", "gamma=2"
        ).returncode
        == 0
    )
    bank = quadpk.open_banks(tmp_path)[0]
    assert set(bank.read()["beta"]) == set(bank.read()["gamma"]) == {2}
    assert "beta" not in bank.parameters


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["simulate", "HE435", "--out", "."], "Did you mean HE0435"),
        (["simulate", "--out", ".", "--set", "beta"], "NAME=VALUE"),
        (["simulate", "--out", ".", "--set", "beta=1,2"], "simulate.fixed.beta"),
        (["simulate", "--out", ".", "-n", "0"], "simulate.realizations"),
        (["train", "."], "holds no banks"),
        (["report", "."], "holds no result"),
        (["run", "absent.toml"], "absent.toml: No such file"),
        (["simulate", "--out", ".", "--shard", "0/4"], "I from 1 to N"),
        (["simulate", "--out", ".", "HE0435", "jwst/he0435"], "would count twice"),
        (["simulate", "--out", ".", "-n", "1000000000", "--sample", "jwst"], "GB free"),
        (["run", "--halo-model", "bumps"], "Did you mean bump"),
        (["score", "pk.dat", "--quantity", "matter"], "--k-unit"),
        (["map", "--n-s", "nan"], "too far from ΛCDM"),
    ],
)
def test_mistakes_get_one_message_and_write_nothing(tmp_path, arguments, message):
    done = command(*arguments, cwd=tmp_path)
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_checkout_without_symlinks_does_not_build(tmp_path):
    shutil.copy(ROOT / "setup.py", tmp_path)
    (tmp_path / "src/quadpk").mkdir(parents=True)
    (tmp_path / "src/quadpk/simulate").write_text("../../simulate")
    done = subprocess.run(
        [sys.executable, "setup.py", "--version"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "core.symlinks" in done.stderr
