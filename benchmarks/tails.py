"""The JWST lenses that hardly any row fits: the shipped emulators and annealing, beside brute force.

    python benchmarks/tails.py [LENS ...] [--no-simulation]

Each lens gets a bank of its own at each of a few spectra, in out/tails. Plain means of its ABC weights
are the brute force. With the errors three times wider they are far less noisy, and test the same tail.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from markdown_table import row, table
from populations import mapped
from truth import RUNS, log_likelihoods

import quadpk
from quadpk.annealed import best_weights
from quadpk.bank import MAGNIFICATIONS
from quadpk.emulator.error_quadrature import error_nodes
from quadpk.storage import write_json
from quadpk.theory import spectrum
from quadpk.weights import Measurement

FILE, BANKS = RUNS / "tails.json", Path("out/tails")
ROWS = {"J0924": 1_500_000, "J1042": 400_000, "PSJ0147": 150_000}
LOG10_POWERS = (-0.4, 0.0, 0.4, 0.8)  # at 25/Mpc, by a change of n_s
WIDENING, ANNEALED_ROWS = 3, 40


def point(log10_power):
    return mapped(spectrum.LCDM + np.array([log10_power / np.log10(25), 0, 0]), amplitude_offset=0.5)


def widened(lens):
    covariance = (WIDENING**2 * np.array(lens.photometry.covariance)).tolist()
    photometry = lens.photometry.model_copy(update={"covariance": covariance})
    return lens.model_copy(update={"photometry": photometry})


def sums(weights):
    return {"rows": len(weights), "sum": weights.sum(), "sum_of_squares": weights @ weights}


def measure(lens, index, q_s):
    settings = quadpk.SimulateSettings(
        realizations=ROWS[lens.name], effective_rows=ANNEALED_ROWS, seed=2000 + index, fixed=q_s
    )
    (bank,) = quadpk.simulate_banks(BANKS / str(index), [lens], settings)
    columns = bank.read(["solved", *MAGNIFICATIONS])
    return {
        "plain": sums(Measurement(lens).weights(columns)),
        "annealed": sums(best_weights(bank)),
        "widened": sums(Measurement(widened(lens)).weights(columns)),
    }


def show(name, points, records):
    (emulator,) = quadpk.shipped_emulators([name], sample="jwst")
    wide = replace(emulator, arrays=emulator.arrays | error_nodes(Measurement(widened(emulator.lens))))
    table(name, "emulator", "brute force", "annealed", f"emulator, errors × {WIDENING}", "brute force")
    for log10_power, q_s, record in zip(LOG10_POWERS, points, records):
        plain, annealed, rough = (
            f"{value:.2f} ± {np.sqrt(variance):.2f}"
            for value, variance in zip(*log_likelihoods(record.values()))
        )
        ours, our_rough = (f"{e.log_likelihood(q_s):.2f}" for e in (emulator, wide))
        row(*(x.replace("-", "−") for x in (f"{log10_power:+.1f}", ours, plain, annealed, our_rough, rough)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lenses", nargs="*", default=list(ROWS))
    parser.add_argument("--no-simulation", action="store_true", help=f"only print what {FILE.name} holds")
    options = parser.parse_args()
    points = [point(log10_power) for log10_power in LOG10_POWERS]
    stored = json.loads(FILE.read_text())["lenses"] if FILE.exists() else {}
    for lens in quadpk.load_lenses(options.lenses, sample="jwst"):
        if not options.no_simulation:
            stored[lens.name] = [measure(lens, index, q_s) for index, q_s in enumerate(points)]
            write_json(FILE, {"points": points, "lenses": stored})
        show(lens.name, points, stored[lens.name])


if __name__ == "__main__":
    main()
