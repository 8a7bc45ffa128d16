"""The tables of docs/results.md, from the shipped emulators.

quadpk simulate runs/MG0414-radio.toml -n 50000 --out out/radio
quadpk train out/radio
python benchmarks/results.py [SAMPLE ...] [--radio out/radio] [--wdm out/jwst-wdm]
"""

import argparse

from markdown_table import row, table

import quadpk
from quadpk.inference import summaries
from quadpk.inference.integral import POINTS, Integral
from quadpk.inference.model import Model

HEADINGS = ("median", "68%", "95%")


def cells(x):
    texts = (
        f"{x['p50']:+.2f}",
        f"{x['p16']:+.2f} to {x['p84']:+.2f}",
        f"{x['p2.5']:+.2f} to {x['p97.5']:+.2f}",
    )
    return [text.replace("-", "−") for text in texts]


def integral(emulators, **settings):
    return Integral.over_prior(
        Model.of(emulators, quadpk.InferSettings(**settings)), quadpk.JointLikelihood(emulators)
    )


def sample(name, radio):
    emulators = quadpk.shipped_emulators(sample=name)
    joint, model = quadpk.JointLikelihood(emulators), Model.of(emulators)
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
                Integral.over_prior(Model.of(emulators, quadpk.InferSettings(model=family)), joint).reported()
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
    table("Σ_sub", "lenses", "peak", "10:1 limit", "97.5th percentile")
    for without in ([], ["anomalous"], ["placeholder-redshift"]):
        emulators = quadpk.load_emulators(folder, without=without)
        for sigma_sub in (0.025, 0.05):
            found = integral(emulators, sigma_sub=sigma_sub)
            curve = summaries.densities(found)
            peak = curve["x"][curve["posterior"].index(max(curve["posterior"]))]
            row(
                str(sigma_sub),
                f"without {without[0]}" if without else "all",
                f"{peak:.1f}",
                f"{curve['ten_to_one_above']:.2f}",
                f"{found.reported()['p97.5']:.2f}",
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=["gilman2022", "jwst"])
    parser.add_argument("--radio", help="a run folder with MG0414 at its radio positions")
    parser.add_argument("--wdm", help="the run folder of runs/jwst-wdm.toml")
    options = parser.parse_args()
    for section in options.sections:
        sample(section, options.radio)
    if options.wdm:
        warm(options.wdm)


if __name__ == "__main__":
    main()
