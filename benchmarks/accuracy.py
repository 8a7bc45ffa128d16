"""Flux ratios from the kernel against the brute-force reference, on the same draws.

    python benchmarks/accuracy.py [--sample jwst] [--scale 1.0] [--populations NAME ...]

The reference's answers are kept in out/reference.jsonl, so a second run takes a minute.
"""

import argparse
import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from markdown_table import row, table
from populations import LCDM, box_draw, corner_draw, physics, prior_draw

from quadpk.files.storage import fingerprint
from quadpk.lenses.catalogue import load_lenses
from quadpk.simulate.realization import realization
from quadpk.simulate.reference.twin import TooMuchWorkError
from quadpk.simulate.simulator import Simulator
from quadpk.simulate.verification import brute_force_magnifications, brute_force_solves

# name: how to draw its parameters, rows for each lens, and whether errors are judged against the scatter
POPULATIONS = {
    "lcdm": (lambda rng: LCDM, 40, False),
    "lcdm-1pc": (lambda rng: {**LCDM, "source_fwhm_pc": 1.0}, 15, False),
    "prior-below-4x": (lambda rng: prior_draw(rng, highest=4), 30, False),
    "prior-above-4x": (lambda rng: prior_draw(rng, lowest=4), 8, True),
    "box": (box_draw, 10, True),
    "corners": (corner_draw, 4, True),
}
FIRST_ROW = 1000  # the kernel's tolerances were chosen on earlier rows
SCATTER_ROWS = 48
CACHE = Path("out/reference.jsonl")


def log_ratios(mu):
    mu = np.maximum(mu, 1e-30)
    return np.log(mu[..., 1:] / mu[..., :1])


def halo_scatter(lens, fixed):
    """The spread, as half the 16-84% range, of what halos do to each log ratio."""
    with_halos, without = (
        log_ratios(Simulator(lens, physics(seed=1, fixed=values)).run(range(SCATTER_ROWS)).results["mu"])
        for values in (fixed, {**fixed, "delta_los": 0.0, "sigma_sub": 0.0})
    )
    return (np.diff(np.nanpercentile(with_halos - without, [16, 84], axis=0), axis=0)[0] / 2).tolist()


def compare(lens, population, index, cache, most_pairs):
    draw, _, against_scatter = POPULATIONS[population]
    fixed = draw(np.random.default_rng([zlib.crc32(f"{lens.name} {population}".encode()), index]))
    drawn = realization(Simulator(lens, physics(seed=zlib.crc32(population.encode()), fixed=fixed)), index)
    key = fingerprint(
        [lens.name, population, index, int(drawn.result["halo_count"]), drawn.solved, most_pairs]
    )
    if key not in cache:
        cache[key] = {"solved": brute_force_solves(drawn), "mu": [np.nan] * 4, "scatter": [0.0] * 3}
        if drawn.solved:
            with suppress(TooMuchWorkError):
                cache[key]["mu"] = brute_force_magnifications(drawn, most_pairs).tolist()
                cache[key]["scatter"] = halo_scatter(lens, fixed) if against_scatter else [0.0] * 3
        with CACHE.open("a") as file:
            file.write(json.dumps([key, cache[key]]) + "\n")
    reference = cache[key]
    error = log_ratios(drawn.magnifications) - log_ratios(np.array(reference["mu"]))
    allowed = np.maximum(0.03 * np.array(reference["scatter"]), 0.003)
    return [drawn.solved, reference["solved"], *error, *(abs(error) / allowed)]


def print_row(label, results):
    solved = results[:, 0] > 0
    compared = solved & np.isfinite(results[:, 2])
    counts = label, f"{len(results)}", f"{(solved & ~compared).sum()}"
    solved_shares = f"{solved.mean():.3f}", f"{results[:, 1].mean():.3f}"
    if not compared.any():
        row(*counts, *[""] * 5, *solved_shares)
        return
    errors, shares = 100 * results[compared, 2:5], results[compared, 5:]
    mean_error = errors.mean(axis=1).std() / np.sqrt(len(errors))
    row(
        *counts,
        f"{np.median(abs(errors)):.3f}",
        f"{np.percentile(abs(errors), 95):.2f}",
        f"{errors.mean():+.3f} ± {mean_error:.3f}",
        f"{np.median(shares):.2f}",
        f"{np.percentile(shares, 95) / 5:.2f}",
        *solved_shares,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", default="gilman2022")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of rows")
    parser.add_argument("--populations", nargs="+", default=list(POPULATIONS), choices=POPULATIONS)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument(
        "--most-pairs", type=float, default=2e10, help="of a halo and a ray; more are 'too dense'"
    )
    options = parser.parse_args()
    CACHE.parent.mkdir(exist_ok=True)
    CACHE.touch()
    cache, lenses = dict(map(json.loads, CACHE.read_text().splitlines())), load_lenses(sample=options.sample)
    errors = ["median %", "95th %", "mean signed %", "median / limit", "95th / limit"]
    table("population", "rows", "too dense", *errors, "solved", "by reference")
    near_lcdm, elsewhere = [], []
    for population in options.populations:
        _, rows, against_scatter = POPULATIONS[population]
        cases = [
            (lens, population, FIRST_ROW + i, cache, options.most_pairs)
            for lens in lenses
            for i in range(max(round(rows * options.scale), 1))
        ]
        with ThreadPoolExecutor(options.workers) as pool:
            results = np.array(list(pool.map(lambda case: compare(*case), cases)), dtype=float)
        print_row(population, results)
        if against_scatter:
            elsewhere.append(results)
        else:
            near_lcdm.append(results.reshape(len(lenses), -1, results.shape[-1]))
    if elsewhere:
        print_row("all the rest", np.concatenate(elsewhere))
    if near_lcdm:
        by_lens = np.concatenate(near_lcdm, axis=1)
        print_row("all near ΛCDM", np.concatenate(by_lens))
        for lens, results in zip(lenses, by_lens):
            print_row(lens.name, results)


if __name__ == "__main__":
    main()
