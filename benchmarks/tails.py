"""The JWST lenses whose likelihoods lie farthest in the tail: the shipped emulators beside brute force.

    python benchmarks/tails.py [--no-simulation]

Each lens gets a bank of its own at each of three spectra, in out/tails. Plain means of its ABC weights
are the brute force. With wider errors they are far less noisy, and test the same tail.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from markdown_table import row, table
from populations import mapped
from truth import RUNS, sums

import quadpk
from quadpk.banks.bank import MAGNIFICATIONS
from quadpk.emulator.kinds.error_quadrature import error_nodes
from quadpk.files.storage import write_json
from quadpk.lenses.measurement import Measurement
from quadpk.theory import spectrum

FILE, BANKS = RUNS / "tails.json", Path("out/tails")
ROWS = {"J0924": 600_000, "J1042": 120_000, "PSJ0147": 100_000}
LOG10_POWERS = (-0.2, 0.2, 0.6)  # at 25/Mpc, by a change of n_s
WIDENINGS = (1, 2, 4)


def point(log10_power):
    return mapped(spectrum.LCDM + np.array([log10_power / np.log10(25), 0, 0]), amplitude_offset=0.5)


def widened(lens, widening):
    covariance = (widening**2 * np.array(lens.photometry.covariance)).tolist()
    photometry = lens.photometry.model_copy(update={"covariance": covariance})
    return Measurement(lens.model_copy(update={"photometry": photometry}))


def with_errors_of(measurement, emulator):
    return replace(emulator, fit=emulator.fit._replace(nodes=error_nodes(measurement)))


def measure(lens, index, q_s):
    settings = quadpk.SimulateSettings(realizations=ROWS[lens.name], seed=2000 + index, fixed=q_s)
    (bank,) = quadpk.simulate_banks(BANKS / str(index), [lens], settings)
    columns = bank.read(["solved", *MAGNIFICATIONS])
    return [sums(widened(lens, widening).weights(columns)) for widening in WIDENINGS]


def counts(emulator, widening, q_s, record):
    """Rows that fit, as seen and as expected. In units of Σw²/Σw their noise is about Poisson's."""
    measurement = widened(emulator.lens, widening)
    peak = np.exp(measurement.log_density(np.log(measurement.ratios)))
    dispersion = peak / np.sqrt(2) ** len(measurement.ratios)
    emulator = with_errors_of(measurement, emulator)
    return record["sum"] / dispersion, record["rows"] * np.exp(emulator.log_likelihood(q_s)) / dispersion


def show(truth):
    table("lens", "log10 P", *(f"errors × {widening}: seen, expected" for widening in WIDENINGS))
    for emulator in quadpk.shipped_emulators(truth["lenses"], sample="jwst"):
        name = emulator.lens.name
        for log10_power, q_s, records in zip(LOG10_POWERS, truth["points"], truth["lenses"][name]):
            pairs = (counts(emulator, widening, q_s, record) for widening, record in zip(WIDENINGS, records))
            cells = (f"{seen:.1f}, {expected:.1f}" for seen, expected in pairs)
            row(name, f"{log10_power:+.1f}".replace("-", "−"), *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-simulation", action="store_true", help=f"only print what {FILE.name} holds")
    if not parser.parse_args().no_simulation:
        points = [point(log10_power) for log10_power in LOG10_POWERS]
        lenses = {
            lens.name: [measure(lens, index, q_s) for index, q_s in enumerate(points)]
            for lens in quadpk.load_lenses(list(ROWS), sample="jwst")
        }
        write_json(FILE, {"points": points, "lenses": lenses})
    show(json.loads(FILE.read_text()))


if __name__ == "__main__":
    main()
