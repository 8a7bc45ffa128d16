"""How far the reported percentiles of log10 P(25/Mpc) move between emulators, and between banks.

    python benchmarks/agreement.py out/study out/second

The two folders hold banks of the same lenses with different seeds.
"""

import sys
from pathlib import Path

import numpy as np
from markdown_table import row, table

from quadpk import InferSettings, JointLikelihood, TrainSettings, train_emulators
from quadpk.inference.amplitudes import PERCENTILES, Integral, percentiles
from quadpk.inference.model import SpectrumModel


def reported(folder, kind):
    joint = JointLikelihood(train_emulators(folder, settings=TrainSettings(emulator=kind)))
    integral = Integral.over_prior(SpectrumModel(InferSettings(), joint), joint.by_lens)
    return np.array(list(percentiles(*integral.divided(25)).values()))


def main():
    table("bank", "emulator", *(f"{percent:g}%" for percent in PERCENTILES), "largest difference")
    first = None
    for folder in map(Path, sys.argv[1:]):
        for kind in ("neural", "gp"):
            found = reported(folder, kind)
            first = found if first is None else first
            row(folder.name, kind, *(f"{x:+.3f}" for x in found), f"{abs(found - first).max():.3f}")


if __name__ == "__main__":
    main()
