"""The wheel, built from the sdist, as a user has it: outside the checkout, with nothing writable but the run."""

import os
import subprocess
import sys

import pytest
from conftest import ROOT
from numpy.testing import assert_equal

import quadpk
from quadpk.simulate.simulator import Simulator


@pytest.mark.slow
def test_the_wheel_runs_with_a_read_only_install_and_home(tmp_path):
    site, home, work, source = (tmp_path / name for name in ("site", "home", "work", "source"))
    for folder in (home, work, source):
        folder.mkdir()
    tracked = [
        "pyproject.toml",
        "setup.py",
        "README.md",
        "LICENSE",
        "src",
        "simulate",
        "emulator",
        "inference",
    ]
    subprocess.run(["cp", "-a", *(ROOT / name for name in tracked), source], check=True)
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source], check=True
    )
    install = ["install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("*.whl")]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    subprocess.run(["chmod", "-R", "a-w", site, home], check=True)

    as_user = (
        ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []
    )  # root ignores modes
    options = {
        "cwd": work,
        "env": {"HOME": str(home), "PYTHONPATH": str(site), "OMP_NUM_THREADS": "1"},
        "capture_output": True,
        "text": True,
    }

    def run(*arguments):
        done = subprocess.run(
            [*as_user, sys.executable, *arguments],
            **options | {"env": options["env"] | {"PATH": os.environ["PATH"]}},
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert run(
        "-c", "import os, quadpk; print(os.access(quadpk.__file__, os.W_OK), quadpk.__file__)"
    ).startswith(f"False {site}")
    assert "every emulator passed its validation" in run(site / "bin" / "quadpk", "infer")
    result = quadpk.Result.open(work / "out" / "infer")
    assert list(result.summary["lenses"]) == quadpk.shipped_lenses()
    assert all(
        result.summary["diagnostics"]["parameters"][name]["ess_bulk"] > 1000
        for name in ("n_s", "a_run", "b_run")
    )
    assert (result.folder / "report.html").exists()

    run(site / "bin" / "quadpk", "simulate", "PG1115", "-n", "2000", "--out", "mine")
    assert "PG1115" in run(site / "bin" / "quadpk", "train", "mine")
    (bank,) = quadpk.open_banks(work / "mine")  # its kernel had to be compiled first
    assert_equal(bank.read(), Simulator(bank.lens, bank.physics).columns(range(2000)))
    assert not list(home.iterdir())
