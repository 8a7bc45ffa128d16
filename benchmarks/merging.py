"""Flux ratios with far halos merged, beside those with each one drawn.

    python benchmarks/merging.py [--rows 30000] [--powers 0.2 1 30] [LENS ...]

Each of three ln(ratio) has weighted quantiles at 16, 50 and 84%. Differences are in units of its 68% width.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from markdown_table import row, table
from populations import physics, tilted

import quadpk
from quadpk.lenses.measurement import log_magnifications
from quadpk.simulate.simulator import Simulator

LENSES = ("WGD2038", "PG1115", "jwst/J1131", "jwst/J2344")
_PARTS = 10  # their scatter gives the noise


def quantiles(name, power, far_halos, rows):
    """(part, quantile, ratio)."""
    lens, size, found = quadpk.load_lens(name), rows // _PARTS, []
    simulator = Simulator(lens, physics(seed=11, fixed=tilted(power), far_halos=far_halos))
    for start in range(0, _PARTS * size, size):
        columns = simulator.columns(range(start, start + size))
        log_mu, weights = log_magnifications(columns, lens), np.exp(columns["log_weight"])
        ratios = (log_mu[:, 1:] - log_mu[:, :1])[weights > 0]
        found.append(
            np.percentile(ratios, [16, 50, 84], axis=0, weights=weights[weights > 0], method="inverted_cdf")
        )
    return np.array(found)


def compare(name, power, rows):
    each, merged = (quantiles(name, power, far_halos, rows) for far_halos in ("each", "merged"))
    shifts = (merged - each) / (each[:, 2] - each[:, 0]).mean(axis=0)
    noise, widening = (
        np.sqrt(shifts.var(axis=0, ddof=1).mean() / _PARTS),
        (shifts[:, 2] - shifts[:, 0]).mean(axis=1),
    )
    return (
        *(name, f"{power:g}", f"{abs(shifts.mean(axis=0)).max():.1%}", f"{noise:.1%}"),
        f"{widening.mean():+.1%} ± {widening.std(ddof=1) / _PARTS**0.5:.1%}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lenses", nargs="*", default=LENSES)
    parser.add_argument("--rows", type=int, default=30_000)
    parser.add_argument("--powers", type=float, nargs="+", default=[0.2, 1, 30])
    options = parser.parse_args()
    table("lens", "power", "largest of nine differences", "the noise in one", "change in width")
    cases = [(name, power) for power in options.powers for name in options.lenses]
    with ThreadPoolExecutor(2) as pool:
        for cells in pool.map(lambda case: compare(*case, options.rows), cases):
            row(*cells)


if __name__ == "__main__":
    main()
