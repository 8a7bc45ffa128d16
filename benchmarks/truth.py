"""Brute-force likelihoods: many realizations at each of a few points, and their mean ABC weight.

    python benchmarks/truth.py [LENS ...] [--file runs/truth.json] [--points 12] [--effective-rows 500] [--seconds 5]

Each point is simulated until it has enough effective rows or has used its CPU time. Running again
with larger limits adds to the file.
"""

import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
from populations import physics, prior_draw

from quadpk.files.storage import write_json
from quadpk.lenses.catalogue import load_lenses
from quadpk.lenses.measurement import Measurement
from quadpk.lenses.weights import log_galaxy_weights
from quadpk.settings import available_cores
from quadpk.simulate.simulator import Simulator

LENSES = ("B1422", "WGDJ0405", "WGD2038", "PSJ1606")
RUNS = Path(__file__).parents[1] / "runs"
FILE = RUNS / "truth.json"
BATCH = 500


def points(count):
    """Prior draws, one in each of `count` equal steps of log10 P(25/Mpc) from −1.5 to 1.5."""
    rng, edges = np.random.default_rng(2112), 10 ** np.linspace(-1.5, 1.5, count + 1)
    return [prior_draw(rng, low, high) for low, high in pairwise(edges)]


def sums(weights, galaxy_weights):
    return {
        "rows": len(weights),
        "weight": galaxy_weights.sum(),
        "sum": weights.sum(),
        "sum_of_squares": weights @ weights,
    }


def log_likelihoods(records):
    """Each point's ln L, and its variance."""
    rows, weight, total, squares = (
        np.array([record[name] for record in records]) for name in ("rows", "weight", "sum", "sum_of_squares")
    )
    return np.log(total / weight), squares / total**2 - 1 / rows


def extend(record, lens, simulated, options):
    simulator, measurement = Simulator(lens, simulated), Measurement(lens)
    while (
        record["seconds"] < options.seconds
        and record["sum"] ** 2 <= options.effective_rows * record["sum_of_squares"]
    ):
        start = time.thread_time()
        columns = simulator.columns(range(record["rows"], record["rows"] + BATCH))
        gains = sums(measurement.weights(columns), np.exp(log_galaxy_weights(columns))) | {
            "seconds": time.thread_time() - start
        }
        record.update({name: record[name] + gain for name, gain in gains.items()})


def fill(file, new_points, lenses, physics_at, options):
    """`physics_at(index, point)` says how a point is simulated."""
    truth = json.loads(file.read_text()) if file.exists() else {"points": new_points, "lenses": {}}
    for lens in lenses:
        empty = [
            {"rows": 0, "weight": 0.0, "sum": 0.0, "sum_of_squares": 0.0, "seconds": 0.0}
            for _ in truth["points"]
        ]
        records = truth["lenses"].setdefault(lens.name, empty)
        with ThreadPoolExecutor(available_cores()) as pool:
            jobs = [
                pool.submit(extend, records[i], lens, physics_at(i, point), options)
                for i, point in enumerate(truth["points"])
            ]
            for job in jobs:
                job.result()
        write_json(file, truth)
        print(lens.name, "noise in ln L:", np.sqrt(log_likelihoods(records)[1]).round(2), flush=True)
    return truth


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lenses", nargs="*", default=LENSES)
    parser.add_argument("--file", type=Path, default=FILE)
    parser.add_argument("--points", type=int, default=12)
    parser.add_argument("--effective-rows", type=float, default=500)
    parser.add_argument("--seconds", type=float, default=5)
    options = parser.parse_args()

    def physics_at(index, q_s):
        return physics(seed=1000 + index, fixed=q_s)

    fill(options.file, points(options.points), load_lenses(options.lenses), physics_at, options)


if __name__ == "__main__":
    main()
