import subprocess
import sys

import pytest
from colossus import settings as colossus_settings
from colossus.cosmology import cosmology as colossus_cosmology
from hypothesis import settings

import quadpk

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

LCDM = {"delta_los": 1.0, "beta": 0.82, "log10_c8": 1.27, "delta_alpha": 0.0, "sigma_sub": 0.05}
NO_HALOS = {**LCDM, "delta_los": 0.0, "sigma_sub": 0.0}
SMALL_RUN = """
lenses = ["WGD2038", "pg1115"]
[simulate]
realizations = 6000
"""


def command(*arguments, cwd=None):
    return subprocess.run(
        [sys.executable, "-m", "quadpk", *map(str, arguments)], capture_output=True, text=True, cwd=cwd
    )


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
