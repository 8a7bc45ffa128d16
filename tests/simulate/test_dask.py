"""Clusters of real processes, which lose their workers or their scheduler."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from conftest import LCDM, default_physics, wait_for
from numpy.testing import assert_equal

from quadpk import Bank, QuadpkError, SimulateSettings, load_lens, simulate_banks
from quadpk.banks.annealed import load_annealed
from quadpk.simulate.annealing import passes
from quadpk.simulate.compiling import ensure_cached
from quadpk.simulate.simulator import Simulator
from quadpk.simulate.workers import Recipe, start_workers

pytestmark = pytest.mark.slow

LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# A worker's preload. Each word of the file `fates` decides what one batch does to its worker.
MORTAL = """
import os, pathlib, signal
from quadpk.simulate.simulator import Simulator

def dask_setup(worker):
    columns, fates = Simulator.columns, pathlib.Path("fates")

    def columns_or_death(simulator, rows):
        if rest := fates.read_text().split():
            fates.write_text(" ".join(rest[1:]))
            if rest[0] == "die":
                os.kill(os.getpid(), signal.SIGKILL)
        return columns(simulator, rows)

    Simulator.columns = columns_or_death
"""


@contextmanager
def running(*arguments, cwd, **options):
    job = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], cwd=cwd, **options)
    try:
        yield job
    finally:
        job.terminate()  # a nanny takes its worker along
        job.wait()


@contextmanager
def cluster(folder, fates=""):
    """The scheduler's address and process. Its one worker meets each fate in turn, and is replaced if it dies."""
    ensure_cached()
    file = folder / "scheduler.json"
    (folder / "fates").write_text(fates)
    (folder / "mortal.py").write_text(MORTAL)
    with running("dask", "scheduler", *LOCAL, "--port", 0, "--scheduler-file", file, cwd=folder) as scheduler:
        wait_for(lambda: file.exists() and file.read_text().endswith("}"), scheduler)
        address = json.loads(file.read_text())["address"]
        with running(
            "dask", "worker", address, *LOCAL, "--nthreads", 1, "--preload", "mortal.py", cwd=folder
        ):
            watchdog = threading.Timer(300, scheduler.kill)  # a client would wait for ever
            watchdog.start()
            try:
                yield address, scheduler
            finally:
                watchdog.cancel()


def local_rows(count):
    return Simulator(load_lens("WGD2038"), default_physics()).columns(range(count))


def test_five_workers_killed_in_turn_leave_a_local_runs_rows(tmp_path):
    with cluster(tmp_path, "live " + "die " * 5) as (address, _):
        (bank,) = simulate_banks(tmp_path, ["WGD2038"], SimulateSettings(realizations=600, scheduler=address))
    assert (tmp_path / "fates").read_text() == ""
    assert_equal(bank.read(), local_rows(600))


def test_a_batch_that_kills_every_worker_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("quadpk.simulate.dask_cluster.MOST_LOST_WORKERS", 2)
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    with (
        cluster(tmp_path, "die " * 3) as (address, _),
        pytest.raises(QuadpkError, match=r"WGD2038, the batch from row 0: 2 Dask workers .* same command"),
    ):
        simulate_banks(tmp_path, ["WGD2038"], SimulateSettings(realizations=1, scheduler=address))
    assert (tmp_path / "fates").read_text() == "die"


def test_a_batchs_own_error_is_not_taken_for_a_lost_cluster(tmp_path):
    recipe = Recipe.of(load_lens("WGD2038"), SimulateSettings(fixed={"beta": 16}))
    with (
        cluster(tmp_path) as (address, _),
        start_workers(SimulateSettings(scheduler=address)) as workers,
        pytest.raises(QuadpkError, match="outside its range"),
    ):
        workers.submit(recipe, range(1)).result()


def test_a_lost_scheduler_is_named_and_the_run_resumes(tmp_path):
    with cluster(tmp_path) as (address, scheduler):
        command = ["quadpk", "simulate", "WGD2038", "-n", 10**6, "--out", tmp_path, "--scheduler", address]
        with running(*command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as job:
            wait_for(lambda: any(tmp_path.glob("banks/*/rows*")), job)
            scheduler.kill()
            printed = job.communicate(timeout=120)[1]
    assert job.returncode == 1
    assert "Traceback" not in printed, printed
    assert "was lost. Finished rows are kept" in printed
    assert "the same command" in printed
    rows = Bank.open(tmp_path / "banks" / "WGD2038").row_count + 100
    assert_equal(
        simulate_banks(tmp_path, ["WGD2038"], SimulateSettings(realizations=rows))[0].read(), local_rows(rows)
    )


def test_every_call_names_a_scheduler_that_was_lost_before_it(tmp_path):
    recipe = Recipe.of(load_lens("WGD2038"), SimulateSettings())
    with (
        cluster(tmp_path) as (address, scheduler),
        start_workers(SimulateSettings(scheduler=address)) as workers,
    ):
        waiting = workers.submit(recipe, range(5000))
        scheduler.kill()
        scheduler.wait()
        for call in (workers.threads, waiting.result, lambda: workers.submit(recipe, range(1)).result()):
            with pytest.raises(QuadpkError, match="was lost"):
                call()


def test_annealing_through_five_killed_workers_gives_a_local_runs_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "WALKERS", 50)
    monkeypatch.setattr(passes, "_MOST_STEPS", 9)
    monkeypatch.setattr(passes, "_MOST_PASSES", 2)

    def annealed(folder, **settings):
        (bank,) = simulate_banks(
            tmp_path / folder, ["WGD2038"], SimulateSettings(realizations=400, fixed=LCDM, **settings)
        )
        return load_annealed(bank)

    assert annealed("dask").passes == 0  # so every batch that the cluster gets is annealing's
    with cluster(tmp_path, "live " + "die " * 5) as (address, _):
        on_dask = annealed("dask", effective_rows=30, scheduler=address)
    assert (tmp_path / "fates").read_text() == ""
    assert on_dask.passes == 2
    assert on_dask.effective_rows > 1
    assert on_dask == annealed("local", effective_rows=30)
