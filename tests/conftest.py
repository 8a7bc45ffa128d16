import subprocess
import sys
import time
from pathlib import Path

import pytest
from colossus import settings as colossus_settings
from colossus.cosmology import cosmology as colossus_cosmology
from hypothesis import settings

import quadpk
from quadpk.cli import app
from quadpk.models import q_s

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
LCDM, NO_HALOS = q_s.LCDM_HALOS, q_s.NO_HALOS
LONGEST_FILES = (
    "test_install",
    "test_docs",
    "test_pipeline",
    "test_annealing",
    "test_emulators",
    "test_own_spectra",
)
SMALL_RUN = """
lenses = ["WGD2038", "pg1115"]
[simulate]
realizations = 6000
"""


def command(*arguments, cwd=None):
    return subprocess.run(
        [sys.executable, "-m", "quadpk", *map(str, arguments)], capture_output=True, text=True, cwd=cwd
    )


def in_process(*arguments):
    """A command without the seconds of imports. Mistakes raise QuadpkError. Returns the exit status."""
    return app([str(argument) for argument in arguments], standalone_mode=False) or 0


def wait_for(condition, job):
    deadline = time.monotonic() + 120
    while not condition():
        assert job.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Long files start first, so that the workers end together. Tests that share a costly fixture share a worker."""
    items.sort(key=lambda item: [*LONGEST_FILES, item.path.stem].index(item.path.stem))
    for item in items:
        shared = [
            name for name in ("finished_run", "toys", "scorer", "original") if name in item.fixturenames
        ]
        if {"finished_run", "toys"} & set(shared):
            item.add_marker(pytest.mark.slow)
        if shared:
            item.add_marker(pytest.mark.xdist_group(shared[0]))


def default_physics(**settings):
    """What users get. `Physics()` itself has the paper's galaxy and subhalos."""
    return quadpk.SimulateSettings(**settings).physics


def changed(lens, **fields):
    """A shipped lens with some fields replaced."""
    return quadpk.Lens.checked({**quadpk.load_lens(lens).fields(), **fields}, "test")


@pytest.fixture(scope="session")
def planck18(tmp_path_factory):
    colossus_settings.BASE_DIR = str(tmp_path_factory.mktemp("colossus"))
    return colossus_cosmology.setCosmology("planck18")


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """The folder and output of one real `quadpk run`. Tests that change it work on a copy."""
    folder = tmp_path_factory.mktemp("run")
    (folder / "run.toml").write_text(SMALL_RUN)
    done = command("run", folder / "run.toml", "--out", folder)
    assert done.returncode == 0, done.stdout + done.stderr
    return folder, done
