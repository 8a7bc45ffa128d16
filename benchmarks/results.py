"""The tables of docs/results.md, from the shipped emulators.

quadpk simulate runs/MG0414-radio.toml -n 50000 --out out/radio
quadpk train out/radio
python benchmarks/results.py [gilman2022] [jwst] [wdm] [--radio out/radio] [--wdm out/jwst-wdm]
"""

import argparse

import numpy as np
from markdown_table import row, table
from tails import widened, with_errors_of

import quadpk
from quadpk.inference.posterior import summaries
from quadpk.inference.posterior.integral import POINTS, Integral
from quadpk.inference.sampled_model import SampledModel

HEADINGS = ("median", "68%", "95%")


def cells(x):
    texts = (
        f"{x['p50']:+.2f}",
        f"{x['p16']:+.2f} to {x['p84']:+.2f}",
        f"{x['p2.5']:+.2f} to {x['p97.5']:+.2f}",
    )
    return [text.replace("-", "−") for text in texts]


def integral(emulators, points=POINTS, **settings):
    model = SampledModel.of(emulators, quadpk.InferSettings(**settings))
    return Integral.over_prior(model, quadpk.JointLikelihood(emulators), points)


def sample(name, radio):
    emulators = quadpk.shipped_emulators(sample=name)
    joint, model = quadpk.JointLikelihood(emulators), SampledModel.of(emulators)
    whole = Integral.over_prior(model, joint)
    table(name, *HEADINGS)
    for k in (10, 25, 50):
        row(f"k = {k}/Mpc", *cells(whole.reported(k)))
    for title, found in summaries.sensitivity(model, joint, POINTS // 2).items():
        row(title, *cells(found))
    for family in ("broken-power-law", "bump", "band-powers"):
        row(
            family,
            *cells(
                Integral.over_prior(
                    SampledModel.of(emulators, quadpk.InferSettings(model=family)), joint
                ).reported()
            ),
        )
    groups = {
        tag: [i for i, e in enumerate(emulators) if tag in e.lens.tags]
        for e in emulators
        for tag in e.lens.tags
    }
    for title, left_out in (groups | {e.lens.name: i for i, e in enumerate(emulators)}).items():
        row(f"without {title}", *cells(whole.reported(without=left_out)))
    if radio and name == "gilman2022":
        others = [e for e in emulators if e.lens.name != "MG0414"]
        row(
            "MG0414 at its radio positions",
            *cells(integral(others + quadpk.load_emulators(radio)).reported()),
        )


def warm(folder):
    """The 10:1 limit on log10 of the half-mode mass, and how each lens pulls on it."""
    emulators = quadpk.load_emulators(folder)
    cases = {"all": emulators}
    for left_out in ("anomalous", "PSJ0147", "placeholder-redshift"):
        cases[f"without {left_out}"] = quadpk.load_emulators(folder, without=[left_out])
    cases |= {f"errors × {n}": [with_errors_of(widened(e.lens, n), e) for e in emulators] for n in (2, 4)}
    table("lenses", "Σ_sub = 0.025", "0.05")
    for title, chosen in cases.items():
        curves = (summaries.densities(integral(chosen, POINTS // 8, sigma_sub=x)) for x in (0.025, 0.05))
        row(title, *(f"{curve['ten_to_one_above']:.2f}" for curve in curves))
    cold, warmer = quadpk.JointLikelihood(emulators).at_points(np.array([[5.0, 0.05], [7.8, 0.05]]))
    table("lens", "effective rows", "ln L at 10^7.8 M☉ less that at 10^5")
    for change, e in sorted(zip(warmer - cold, emulators), key=lambda pair: pair[0]):
        row(e.lens.name, f"{e.validation.effective_rows:.0f}", f"{change:+.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=["gilman2022", "jwst"], help="samples, or wdm")
    parser.add_argument("--radio", help="a run folder with MG0414 at its radio positions")
    parser.add_argument("--wdm", default="out/jwst-wdm", help="the run folder of runs/jwst-wdm.toml")
    options = parser.parse_args()
    for section in options.sections:
        warm(options.wdm) if section == "wdm" else sample(section, options.radio)


if __name__ == "__main__":
    main()
