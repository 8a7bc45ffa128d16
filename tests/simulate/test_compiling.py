"""The cache of machine code is never stale, and never trusted when it is damaged."""

import ast
import os
import shutil
import subprocess
import sys
from importlib.util import resolve_name

import numpy as np
import pytest

from quadpk.simulate.compiling import KERNEL_FOLDER, kernel_key
from quadpk.simulate.kernel import constants

KERNEL = "quadpk.simulate.kernel"
LIBRARIES = {"llvmlite", "numba", "numpy", "scipy", *sys.stdlib_module_names}


@pytest.fixture
def kernel_copy(tmp_path):
    simulate = shutil.copytree(
        KERNEL_FOLDER.parent, tmp_path / "simulate", ignore=shutil.ignore_patterns("__pycache__")
    )
    return simulate / "kernel"


def test_an_edit_to_any_kernel_file_changes_the_key(kernel_copy):
    paths, keys = list(kernel_copy.rglob("*.py")), {kernel_key()}
    assert kernel_copy / "simd" / "lanes.py" in paths
    for path in paths:
        path.write_bytes(path.read_bytes() + b"\n")
        keys.add(kernel_key(kernel_copy))
    assert len(keys) == 1 + len(paths)


@pytest.mark.parametrize("target", ["flux/tiles_moved.py", "halos/tiles.py"])
def test_a_move_changes_the_key(kernel_copy, target):
    (kernel_copy / "flux" / "tiles.py").rename(kernel_copy / target)
    assert kernel_key(kernel_copy) != kernel_key()


def test_edits_outside_the_kernel_leave_the_key_alone(tmp_path):
    package = shutil.copytree(
        KERNEL_FOLDER.parents[1], tmp_path / "quadpk", ignore=shutil.ignore_patterns("__pycache__", "data")
    )
    outside = set(package.rglob("*.py")) - set((package / "simulate" / "kernel").rglob("*.py"))
    assert {package / "lenses" / "lens.py", package / "simulate" / "compiling.py"} < outside
    for path in outside:
        path.write_bytes(path.read_bytes() + b"\n")
    program = "from quadpk.simulate.compiling import *; print(KERNEL_FOLDER, kernel_key())"
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed == f"{package / 'simulate' / 'kernel'} {kernel_key()}\n"


@pytest.mark.parametrize("name", constants.__all__)
def test_the_least_change_to_a_constant_changes_the_key(name, monkeypatch):
    before, value = kernel_key(), np.array(getattr(constants, name))
    last = value.flat[-1]
    value.flat[-1] = np.nextafter(last, np.inf) if value.dtype.kind == "f" else last + 1
    monkeypatch.setattr(constants, name, value)
    assert kernel_key() != before


def imported_from_outside(path):
    package = ".".join([KERNEL, *path.relative_to(KERNEL_FOLDER).parts[:-1]])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (x for x in names if x.split(".")[0] not in LIBRARIES and not x.startswith(f"{KERNEL}."))


def test_no_kernel_module_takes_a_constant_past_the_key():
    taken = {path: names for path in KERNEL_FOLDER.rglob("*.py") if (names := [*imported_from_outside(path)])}
    assert list(taken) == [KERNEL_FOLDER / "constants.py"]
    (names,) = taken.values()
    taken_names = [name.rpartition(".")[2].replace("PLANCK18", "OMEGA_M") for name in names]  # its one use
    assert sorted(taken_names) == sorted(constants.__all__)
    assert not [name for name in names if name.startswith("quadpk.simulate")]


TINY = """
import os
from numba import njit
from quadpk.simulate.machine_code import compile_elsewhere, keep_between_runs

@njit
def triple(x):
    return 3 * x

keep_between_runs(triple, os.environ.get("KEY", "first"))

def fill_cache():
    triple(1)

def main():
    compile_elsewhere(triple, (1,), fill_cache)
    print(triple(14), "compiled here" if triple.stats.cache_misses else "loaded")
"""


@pytest.fixture
def start_job(tmp_path):
    """Of a tiny entry point, with its cache in `tmp_path`."""
    (tmp_path / "tiny.py").write_text(TINY)
    shared = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path]), "NUMBA_CACHE_DIR": str(tmp_path)}

    def start(program="import tiny; tiny.main()", **environment):
        return subprocess.Popen(
            [sys.executable, "-c", program],
            env=os.environ | shared | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return start


def finish(*jobs):
    assert [job.communicate()[0] for job in jobs] == ["42 loaded\n"] * len(jobs)


def builds(folder):
    """A file that is written again has another inode."""
    return {path: path.stat().st_ino for path in folder.rglob("*.nbc")}


def flipped(content, position):
    return content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]


@pytest.mark.slow
def test_a_damaged_file_is_rebuilt_and_a_sound_one_is_kept(start_job, tmp_path):
    finish(start_job())
    first = builds(tmp_path)
    finish(start_job())
    assert builds(tmp_path) == first
    (path,) = first
    sound = path.read_bytes()
    for damaged in (b"", sound[: len(sound) // 2], flipped(sound, 0), flipped(sound, len(sound) // 2)):
        path.write_bytes(damaged)
        finish(start_job())
        assert path.read_bytes() != damaged


@pytest.mark.slow
def test_jobs_on_mixed_processors_share_and_repair_one_cache(start_job, tmp_path):
    def four_jobs():
        older = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
        finish(start_job(), start_job(**older), start_job(), start_job(**older))
        return builds(tmp_path)

    damaged, sound = before = four_jobs()
    damaged.write_bytes(damaged.read_bytes()[:100])
    after = four_jobs()
    assert after.keys() == before.keys()
    assert after[sound] == before[sound]
    assert damaged.stat().st_size > 100


def test_another_key_is_another_build(start_job, tmp_path):
    finish(start_job(), start_job(KEY="second"))
    assert len(builds(tmp_path)) == 2


def test_a_cache_that_cannot_be_filled_is_named(start_job, tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); "
    printed = start_job(limit + "import tiny; tiny.main()", PYTHONDONTWRITEBYTECODE="1").communicate()[0]
    assert f"QuadpkError: The simulator could not be compiled into {tmp_path}" in printed
    assert "File too large" in printed
    assert not builds(tmp_path)
