"""How many of each lens's rows are solved, and how even their galaxies' weights are, by the power at 25/Mpc.

    python benchmarks/weights.py [--rows 10000] [--powers 1 10 50] [--missed 0] [LENS ...]

With --missed N, SciPy tries the first N rows that the kernel did not solve. Those that it solves give an estimate
of the share of the weight that is lost.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from markdown_table import row, table
from populations import physics, tilted

import quadpk
from quadpk.lenses.measurement import effective_sample_size
from quadpk.simulate.kernel.interface import Outcome
from quadpk.simulate.kernel.tracing.solve import EXACT_SCATTER_ARCSEC
from quadpk.simulate.realization import realization
from quadpk.simulate.reference.twin import Reference
from quadpk.simulate.simulator import Simulator


def missed_share(simulator, batch, count):
    """Each row that only SciPy solves gets its own prior over its proposal, and the solved rows' mean of the rest."""
    galaxy, solved = simulator.priors.galaxy, np.isfinite(batch.columns["log_weight"])
    unsolved, found = np.flatnonzero(batch.results["outcome"] == Outcome.INEXACT), 0.0
    for index in unsolved[:count]:
        drawn = realization(simulator, int(index))
        reference, result = Reference(drawn), batch.results[[index]]
        fits = map(reference.solve, (drawn.result["halo_free_macromodel"], drawn.draw["starts"][0]))
        if (model := next((x for x, scatter in fits if scatter < EXACT_SCATTER_ARCSEC), None)) is not None:
            result["seen_centre"] += model[1:3] - result["macromodel"][:, 1:3]
            result["macromodel"] = model
            found += np.exp(galaxy.log_prior(result)[0] - drawn.draw["log_galaxy_proposal"])
    lost = found * len(unsolved) / max(len(unsolved[:count]), 1)
    return lost / (
        lost + np.exp(galaxy.log_prior(batch.results) - batch.draws["log_galaxy_proposal"])[solved].sum()
    )


def measure(name, power, options):
    simulator = Simulator(quadpk.load_lens(name), physics(seed=7, fixed=tilted(power)))
    batch = simulator.run(range(options.rows))
    weights = np.exp(batch.columns["log_weight"])
    shares = np.mean(batch.results["outcome"] == Outcome.EXACT), effective_sample_size(weights) / len(weights)
    heaviest = weights.max() / weights.sum() * len(weights) / 10_000
    missed = f"{missed_share(simulator, batch, options.missed):.1%}" if options.missed else "–"
    return name, f"{power:g}", *(f"{x:.0%}" for x in shares), f"{heaviest:.1%}", missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    every = [
        f"{sample}/{name}" for sample in ("gilman2022", "jwst") for name in quadpk.shipped_lenses(sample)
    ]
    parser.add_argument("lenses", nargs="*", default=every)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--powers", type=float, nargs="+", default=[1, 10, 50])
    parser.add_argument("--missed", type=int, default=0)
    options = parser.parse_args()
    table("lens", "power", "solved", "effective", "heaviest row, as a share of 10,000", "missed weight")
    cases = [(name, power) for power in options.powers for name in options.lenses]
    with ThreadPoolExecutor(2) as pool:
        for cells in pool.map(lambda case: measure(*case, options), cases):
            row(*cells)


if __name__ == "__main__":
    main()
