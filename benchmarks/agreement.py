"""How far the percentiles of log10 P(25/Mpc) move between emulators, and between banks.

    python benchmarks/agreement.py out/gilman2022 out/other

The two folders hold banks of the same lenses that share no rows. Differences are from the first line.
"""

import sys
from pathlib import Path

import numpy as np
from markdown_table import row, table

from quadpk import JointLikelihood, TrainSettings, open_banks, train_emulators
from quadpk.emulator.training.one_lens import fit_emulator
from quadpk.inference.posterior.integral import Integral
from quadpk.inference.posterior.points import PERCENTILES, percentiles
from quadpk.inference.sampled_model import SampledModel


def both_kinds(folder):
    neural, settings = train_emulators(folder), TrainSettings(emulator="gp")
    gp = [fit_emulator(bank, settings, earlier=e.fit.network) for bank, e in zip(open_banks(folder), neural)]
    return {"neural": neural, "gp": gp}


def quantiles(emulators):
    """Those reported, with the prior divided out, and the posterior's own."""
    integral = Integral.over_prior(SampledModel.of(emulators), JointLikelihood(emulators))
    own = percentiles(integral.points.reported()[0], integral.posterior_weights())
    return np.array([list(integral.reported().values()), list(own.values())])


def main():
    table("bank", "emulator", *(f"{x:g}%" for x in PERCENTILES), "largest difference", "the same, undivided")
    first = None
    for folder in map(Path, sys.argv[1:]):
        for kind, emulators in both_kinds(folder).items():
            found = quantiles(emulators)
            first = found if first is None else first
            row(
                folder.name,
                kind,
                *(f"{x:+.3f}" for x in found[0]),
                *(f"{x:.3f}" for x in abs(found - first).max(axis=1)),
            )


if __name__ == "__main__":
    main()
