"""CPU time for a row of the work that users pay for: a whole sample, wide lenses, and point-like halos.

    python benchmarks/workloads.py

To time another commit beside this one, copy this file into its `benchmarks/`, and put its `src/` on PYTHONPATH.
"""

import time

import numpy as np
from markdown_table import row, table
from populations import LCDM, prior_draw

import quadpk
from quadpk.simulate.simulator import Simulator

SPECTRA = {
    "white noise": lambda _, k: np.log1p((k / 20) ** 2.5 * np.exp(-((k / 1000) ** 2))),
    "a bump of height 100": lambda _, k: np.log1p(100 * np.exp(-0.5 * (np.log(k / 30) / 0.3) ** 2)),
}


def milliseconds(lens, rows, **settings):
    physics = quadpk.SimulateSettings(**settings).physics
    simulator = Simulator(lens, physics, physics.halos(settings.get("halo_model")))
    simulator.columns(range(rows, rows + 1))
    start = time.thread_time()
    simulator.columns(range(rows))
    return 1e3 * (time.thread_time() - start) / rows


def main():
    lenses, rng = {lens.name: lens for lens in quadpk.load_lenses(sample="jwst")}, np.random.default_rng(5)
    table("work", "ms a row")
    prior = [milliseconds(x, 25, seed=i, fixed=prior_draw(rng)) for x in lenses.values() for i in range(12)]
    row("the 28 lenses, over the q_p prior", f"{np.mean(prior):.2f}")
    for name in ("J0659", "PSJ0147", "MG0414"):
        row(f"{name} in ΛCDM", f"{milliseconds(lenses[name], 500, fixed=LCDM):.2f}")
    for title, log_ratio in SPECTRA.items():
        family = quadpk.Family("spectrum", {}, log_ratio)
        costs = [milliseconds(x, 60, halo_model=family) for x in list(lenses.values())[::4]]
        row(f"{title}, on seven of them", f"{np.mean(costs):.2f}")


if __name__ == "__main__":
    main()
