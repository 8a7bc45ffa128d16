"""Long runs that are cut, shared or starved, with real processes, signals and files."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from conftest import command, default_physics, in_process, wait_for
from distributed import Client
from numpy.testing import assert_equal

from quadpk import (
    Bank,
    QuadpkError,
    SimulateSettings,
    estimate_campaign,
    load_emulators,
    load_lens,
    simulate_banks,
)
from quadpk.simulate import campaign, workers
from quadpk.simulate.simulator import Simulator

QUADPK = [sys.executable, "-m", "quadpk"]


def simulate(folder, realizations, **settings):
    return simulate_banks(folder, ["WGD2038"], SimulateSettings(realizations=realizations, **settings))[0]


def unbroken(rows):
    return Simulator(load_lens("WGD2038"), default_physics()).columns(range(rows))


@contextmanager
def started(*arguments, **options):
    """In a process group of its own, which must be empty by the end."""
    job = subprocess.Popen(
        list(map(str, arguments)),
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    )
    try:
        yield job
    finally:
        if job.poll() is None:
            os.killpg(job.pid, signal.SIGKILL)
        job.wait()


def has_shard(folder):
    return lambda: any(folder.glob("banks/*/rows*"))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_simulation_leaves_no_process_and_resumes_to_the_same_rows(tmp_path, stop):
    with started(
        *QUADPK, "simulate", "WGD2038", "-n", 10**7, "--out", tmp_path, stderr=subprocess.PIPE
    ) as job:
        wait_for(has_shard(tmp_path), job)
        job.send_signal(stop)
        assert b"Traceback" not in job.communicate(timeout=60)[1]
    assert job.returncode != 0
    with pytest.raises(ProcessLookupError):
        os.killpg(job.pid, 0)
    rows = Bank.open(tmp_path / "banks" / "WGD2038").row_count + 100
    assert_equal(simulate(tmp_path, rows, workers=3).read(), unbroken(rows))


def test_slow_rows_are_saved_before_a_shard_is_full(tmp_path, monkeypatch):
    monkeypatch.setattr(campaign, "LONGEST_UNSAVED_S", 0)
    bank = simulate(tmp_path, 1500)
    assert len(list(bank.folder.glob("*.parquet"))) > 3
    assert_equal(bank.read(), unbroken(1500))


def test_a_full_disk_is_named_and_loses_nothing(tmp_path):
    simulate(tmp_path, 100)
    done = subprocess.run(
        [*QUADPK, "simulate", "WGD2038", "-n", "3000", "--out", tmp_path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "rows-0000000100-0000003000.parquet: File too large" in done.stderr
    assert len(list((tmp_path / "banks" / "WGD2038").iterdir())) == 2
    assert_equal(simulate(tmp_path, 3000).read(), unbroken(3000))


@pytest.mark.slow
def test_a_job_array_and_an_overlapping_job_fill_one_bank(tmp_path):
    common = [*QUADPK, "simulate", "WGD2038", "--out", tmp_path, "--workers", 1, "-n"]
    with started(*common, 12_000, "--shard", "2/2") as second, started(*common, 7000) as overlapping:
        assert second.wait() == overlapping.wait() == 0
    assert Bank.open(tmp_path / "banks" / "WGD2038").missing_rows(12_000) == [range(10_000, 12_000)]
    assert_equal(simulate(tmp_path, 12_000, shard="1/2").read(), unbroken(12_000))


def test_a_dry_run_writes_nothing_and_foresees_the_disk(tmp_path, capsys):
    in_process("simulate", "WGD2038", "-n", 5000, "--out", tmp_path / "new", "--dry-run")
    assert "CPU hours" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())
    used_bytes = sum(path.stat().st_size for path in simulate(tmp_path, 5000).folder.iterdir())
    (rest,) = estimate_campaign(tmp_path, ["WGD2038"], SimulateSettings(realizations=15_000))
    assert (rest.rows, rest.disk_gb) == (10_000, pytest.approx(2 * used_bytes / 1e9, rel=0.2))


@pytest.mark.slow
def test_dask_gives_a_local_runs_rows_though_a_worker_is_killed(tmp_path):
    dask, file, rows = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json", 30_000
    local = [
        "--scheduler-file",
        file,
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    worker, elsewhere = [*dask, "worker", *local, "--nthreads", 1, "--no-nanny"], tmp_path / "elsewhere"
    elsewhere.mkdir()
    with (
        started(*dask, "scheduler", *local, "--port", 0),
        started(*worker, cwd=elsewhere) as doomed,
        started(*worker, cwd=elsewhere),
        Client(scheduler_file=file, timeout=60) as client,
    ):
        client.wait_for_workers(2, timeout=60)
        arguments = [
            "simulate",
            "WGD2038",
            "-n",
            rows,
            "--out",
            "run",
            "--scheduler",
            client.scheduler.address,
        ]
        with started(*QUADPK, *arguments, cwd=tmp_path) as job:
            wait_for(has_shard(tmp_path / "run"), job)
            assert any(
                "llvmlite" in mapped.path for mapped in psutil.Process(doomed.pid).memory_maps()
            )  # it has work
            doomed.kill()
            assert Bank.open(tmp_path / "run" / "banks" / "WGD2038").row_count < rows
            assert job.wait(timeout=120) == 0
    assert not list(elsewhere.iterdir())
    assert_equal(Bank.open(tmp_path / "run" / "banks" / "WGD2038").read(), unbroken(rows))


def test_a_worker_of_another_version_is_refused():
    recipe = workers.Recipe.of(load_lens("WGD2038"), SimulateSettings())
    with pytest.raises(QuadpkError, match="Install the same on all"):
        workers.simulate_batch(workers.Recipe(recipe.lens_json, recipe.physics_json, "q_s", "0.0"), range(1))


def test_training_that_is_stopped_then_killed_ends_as_an_unbroken_one(finished_run, tmp_path):
    shutil.copytree(finished_run[0] / "banks" / "PG1115", tmp_path / "banks" / "PG1115")
    program = (
        "from quadpk.emulator.training import checkpoint; checkpoint.INTERVAL_S = 0; import quadpk.__main__"
    )
    file, steps = tmp_path / "emulators" / ".PG1115.checkpoint.npz", [0]

    def saved_step():
        return int(np.load(file)["bias_0.step"]) if file.exists() else 0

    for stop in (signal.SIGINT, signal.SIGKILL):
        with started(sys.executable, "-c", program, "train", tmp_path) as job:
            wait_for(lambda: saved_step() > steps[-1] + 10, job)
            job.send_signal(stop)
            assert job.wait(timeout=60) != 0
        steps.append(saved_step())
    assert steps[-1] < 200
    assert command("train", tmp_path).returncode == 0
    assert not file.exists()
    assert_equal(load_emulators(tmp_path)[0].fit, load_emulators(finished_run[0], ["PG1115"])[0].fit)
