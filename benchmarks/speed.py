"""quadpk's speed, beside the fastest public pipeline.

    make bench ARGS="memory emulators inference peer lenses jwst scaling startup dask likelihood"

With no names, every section runs. Run it on an otherwise idle machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from markdown_table import row, table
from populations import LCDM, physics, prior_draw

import quadpk

HEADLINE = ("HE0435", "WGD2038", "B1422")
AT_LCDM = [f"--set={name}={value}" for name, value in LCDM.items()]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
INFERENCES = (
    "",
    "--mass-function bhattacharya --pivot 0.1 --sigma-sub 0.025",
    "--preset paper --mass-function rodriguez-puebla --pivot 0.5",
    "--model halos-free",
    "--sample jwst",
)


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mb: float


def measure(arguments, **environment):
    """A whole Python process, from its start."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    job = subprocess.Popen([sys.executable, *map(str, arguments)], env=os.environ | environment, **quiet)
    _, status, usage = os.wait4(job.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, job.args)
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024)


def simulate(lens, rows, *options, **environment):
    with tempfile.TemporaryDirectory() as folder:
        return measure(
            ["-m", "quadpk", "simulate", lens, "-n", rows, "--out", folder, *options], **environment
        )


def peer_seconds(lens, *options):
    command = [sys.executable, Path(__file__).with_name("peer_pipeline.py"), "--lenses", lens, *options]
    lines = subprocess.run(
        command, env=os.environ | ONE_THREAD, check=True, capture_output=True
    ).stdout.splitlines()
    return np.mean([json.loads(line)["total"] for line in lines])


def peer():
    """Our time includes the process's start-up; the peer's does not."""
    table("lens", "quadpk, µs", "`tuned_decoupled`, s", "ratio", "`tuned` with every halo, s", "ratio")
    ratios = []
    for lens in HEADLINE:
        ours = simulate(lens, 100_000, "--workers=1", *AT_LCDM).cpu_s / 100_000
        fast = peer_seconds(lens, "--routes=tuned_decoupled", "-n20")
        exact = peer_seconds(lens, "--routes=tuned", "--all-halos", "-n4")
        ratios.append((fast / ours, exact / ours))
        row(
            lens,
            f"{1e6 * ours:.0f}",
            f"{fast:.3f}",
            f"{fast / ours:,.0f}",
            f"{exact:.2f}",
            f"{exact / ours:,.0f}",
        )
    fast, exact = np.exp(np.log(ratios).mean(axis=0))
    row("geometric mean", "", "", f"**{fast:,.0f}**", "", f"**{exact:,.0f}**")


def lenses():
    sample_costs("gilman2022")


def jwst():
    sample_costs("jwst")


def sample_costs(sample):
    from quadpk.simulate.simulator import Simulator

    def milliseconds(simulator, rows):
        start = time.thread_time()
        simulator.columns(rows)
        return 1e3 * (time.thread_time() - start) / len(rows)

    table(
        "lens", "halos in ΛCDM", "ΛCDM, ms", "q_p prior, ms", "q_s box, ms", "slowest 20 rows of the box, s"
    )
    means, rng = [], np.random.default_rng(5)
    for lens in quadpk.load_lenses(sample=sample):
        at_lcdm, in_box = (
            Simulator(lens, physics(seed=5, fixed=LCDM)),
            Simulator(lens, physics(seed=5, proposal="uniform")),
        )
        halos = at_lcdm.columns(range(200))["halo_count"].mean()
        prior = [
            milliseconds(Simulator(lens, physics(seed=i, fixed=prior_draw(rng))), range(20))
            for i in range(50)
        ]
        box = [milliseconds(in_box, range(start, start + 20)) for start in range(0, 1000, 20)]
        means.append([milliseconds(at_lcdm, range(1000)), np.mean(prior), np.mean(box)])
        row(lens.name, f"{halos:,.0f}", *(f"{mean:.2f}" for mean in means[-1]), f"{0.02 * max(box):.2f}")
    row("mean", "", *(f"{mean:.2f}" for mean in np.mean(means, axis=0)), "")


def scaling():
    def api(workers):
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            quadpk.simulate_banks(
                folder, ["HE0435"], quadpk.SimulateSettings(realizations=20_000, workers=workers)
            )
            return time.perf_counter() - start

    table("HE0435", "one core, s", "two cores, s", "gain")
    quadpk.simulate_banks  # noqa: B018  (imports the stage before the clock starts)
    for label, run in {
        "command, 40,000 rows": lambda n: simulate("HE0435", 40_000, f"--workers={n}").wall_s,
        "Python, 20,000 rows": api,
    }.items():
        two, one = run(2), run(1)
        row(label, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}")


def startup():
    table("start-up", "s")
    row("`quadpk --help`", f"{measure(['-m', 'quadpk', '--help']).wall_s:.2f}")
    row("100 realizations, warm cache", f"{simulate('HE0435', 100).wall_s:.1f}")
    with tempfile.TemporaryDirectory() as cache:
        row("100 realizations, cold compile", f"{simulate('HE0435', 100, NUMBA_CACHE_DIR=cache).wall_s:.1f}")


def memory():
    """It runs first, because Linux reports a child's peak as at least its parent's."""
    table("peak memory, two workers", "MB")
    for rows in (100_000, 1_000_000):
        row(f"WGD2038, {rows:,} rows", f"{simulate('WGD2038', rows, '--workers=2').peak_mb:.0f}")
    row(
        "MG0414, the most halos, 5,000 rows of the box",
        f"{simulate('MG0414', 5000, '--workers=2', '--preset=paper').peak_mb:.0f}",
    )


def emulators():
    table("`quadpk train`, one lens", "s", "MB")
    with tempfile.TemporaryDirectory() as folder:
        (bank,) = quadpk.simulate_banks(folder, ["WGD2038"], quadpk.SimulateSettings(realizations=5000))
        shard = bank.read()
        for rows in (300_000, 10_000_000):
            # One shard's rows, repeated, are as costly to read and to learn as new ones.
            for gap in bank.missing_rows(rows):
                for start in gap[:: len(shard["row"])]:
                    bank.write(range(start, start + len(shard["row"])), shard | {"row": shard["row"] + start})
            cost = measure(["-m", "quadpk", "train", folder])
            row(f"{rows:,} rows", f"{cost.wall_s:.0f}", f"{cost.peak_mb:.0f}")


def likelihood():
    import jax

    joint = quadpk.JointLikelihood(quadpk.shipped_emulators())
    evaluate, point, times = jax.jit(jax.value_and_grad(joint)), jax.numpy.array(list(LCDM.values())), []
    for _ in range(1000):
        start = time.perf_counter()
        jax.block_until_ready(evaluate(point))
        times.append(time.perf_counter() - start)
    print(f"\nValue and gradient of eleven neural emulators: {1e3 * np.median(times):.2f} ms")
    for sample in ("gilman2022", "jwst"):
        scorer, times = quadpk.SpectrumLikelihood(quadpk.shipped_emulators(sample=sample)), []
        for tilt in np.linspace(-0.5, 0.5, 101):
            start = time.perf_counter()
            scorer.score(lambda k, tilt=tilt: np.maximum(k, 1) ** tilt)
            times.append(time.perf_counter() - start)
        print(f"Scoring a spectrum with {sample}: {1e3 * np.median(times):.1f} ms")


def dask():
    """Each time is of a whole command. The cluster is already up, and has simulated once."""
    from distributed import LocalCluster

    table("HE0435, 60,000 rows", "s")
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
        simulate("HE0435", 1000, "--scheduler", cluster.scheduler_address)
        row(
            "two Dask workers",
            f"{simulate('HE0435', 60_000, '--scheduler', cluster.scheduler_address).wall_s:.1f}",
        )
    row("two local workers", f"{simulate('HE0435', 60_000, '--workers=2').wall_s:.1f}")


def inference():
    table("`quadpk infer`, with its report", "s", "MB", "least bulk ESS")
    for options in INFERENCES:
        with tempfile.TemporaryDirectory() as folder:
            cost = measure(["-m", "quadpk", "infer", "--out", folder, *options.split()])
            ess = min(
                x["ess_bulk"]
                for x in quadpk.Result.open(folder).summary["diagnostics"]["parameters"].values()
            )
        row(f"`{options}`" if options else "", f"{cost.wall_s:.0f}", f"{cost.peak_mb:.0f}", f"{ess:.0f}")


def main():
    in_order = memory, emulators, inference, peer, lenses, jwst, scaling, startup, dask, likelihood
    sections = {section.__name__: section for section in in_order}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    chosen = [sections[name] for name in parser.parse_args().sections or sections]
    simulate("WGD2038", 1)  # compile
    for section in chosen:
        section()


if __name__ == "__main__":
    main()
