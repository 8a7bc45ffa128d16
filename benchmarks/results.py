"""The tables of docs/results.md, from the shipped emulators.

python benchmarks/results.py [gilman2022] [jwst]
"""

import sys

from markdown_table import row, table

import quadpk
from quadpk.inference.posterior import summaries
from quadpk.inference.posterior.error_budget import emulator_errors, with_terms_fixed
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


def sample(name):
    emulators = quadpk.shipped_emulators(sample=name)
    joint, model = quadpk.JointLikelihood(emulators), SampledModel.of(emulators)
    whole = Integral.over_prior(model, joint)
    table(name, *HEADINGS)
    for k in (10, 25, 50):
        row(f"k = {k}/Mpc", *cells(whole.reported(k)))
    row("the emulators' error", *(f"{p}: {x:.3f}" for p, x in emulator_errors(whole, joint).items()))
    for term, found in with_terms_fixed(model, joint).items():
        row(f"{term} fixed", *cells(found), f"{(found['p84'] - found['p16']) / 2:.2f}")
    for title, found in summaries.sensitivity(model, joint).items():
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


if __name__ == "__main__":
    for name in sys.argv[1:] or ["gilman2022", "jwst"]:
        sample(name)
