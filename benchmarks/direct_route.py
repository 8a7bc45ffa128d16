"""The joint ln L of the eleven lenses by the direct route, beside the q_s emulators'.

    python benchmarks/direct_route.py [DIR] [--effective-rows 400] [--seconds 4]

The direct route simulates theory's own halos, by brute force, into runs/direct_route.json. The q_s
route has no slope offset and half the amplitude offset. Both have Σ_sub and theory's other terms at the
middle of their priors, and no outlier term. No constant is removed. With no DIR, the emulators are the shipped ones.
The last column is the difference with slopes from heavy halos.
"""

import argparse

import numpy as np
from markdown_table import row, table
from populations import physics
from truth import RUNS, fill, log_likelihoods

import quadpk
from quadpk.lenses.catalogue import load_lenses
from quadpk.theory.terms import TERM_CENTRES

POINTS = [
    {"model": "running", "n_s": n_s, "a_run": a_run, "b_run": b_run}
    for n_s, a_run, b_run in [
        (0.6, -0.08, 0.0),
        (1.3, -0.2, -0.01),
        (0.5, 0.05, 0.012),
        (0.9645, 0.0, 0.0),
        (1.4, -0.05, -0.012),
        (1.0, 0.06, 0.008),
    ]
] + [{"model": "bump", "bump_height": 1.0, "log10_k_peak": 1.5, "bump_width": 1.0}]
MIDDLE = {"slope_offset": 0.0, "amplitude_offset": 0.5, "sigma_sub_quantile": 0.5}


def parameters(point):
    return {name: value for name, value in point.items() if name != "model"}


def physics_at(index, point):
    return physics(
        seed=2000 + index,
        halo_model=point["model"],
        fixed=parameters(point) | {"sigma_sub_quantile": 0.5} | TERM_CENTRES,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--effective-rows", type=float, default=400)
    parser.add_argument("--seconds", type=float, default=4)
    options = parser.parse_args()
    truth = fill(RUNS / "direct_route.json", POINTS, load_lenses(), physics_at, options)
    direct, variance = np.sum([log_likelihoods(records) for records in truth["lenses"].values()], axis=0)

    from quadpk.inference.posterior.integral import Integral
    from quadpk.inference.sampled_model import SampledModel

    emulators = quadpk.load_emulators(options.folder) if options.folder else quadpk.shipped_emulators()
    joint = quadpk.JointLikelihood(emulators)
    peak = Integral.over_prior(SampledModel(quadpk.InferSettings()), joint).unmixed.sum(axis=1).max()
    table(
        "spectrum", "log10 P(25)", "q_s route, less its peak", "direct, less the same", "difference", "heavy"
    )
    for point, theirs, noise in zip(truth["points"], direct, np.sqrt(variance)):
        model = SampledModel(quadpk.InferSettings(model=point["model"]))
        values = {name: np.array(value) for name, value in (parameters(point) | MIDDLE).items()}
        ours, heavy = (
            float(joint(model.halo_parameters(values | {"slope_offset": np.array(offset)})[0]))
            for offset in (0.0, 1.0)
        )
        row(
            f"{point['model']} {tuple(parameters(point).values())}",
            f"{model.log10_power(values, [25])[0]:+.2f}",
            f"{ours - peak:.2f}",
            f"{theirs - peak:.2f}",
            f"{ours - theirs:+.2f} ± {noise:.2f}",
            f"{heavy - theirs:+.2f}",
        )


if __name__ == "__main__":
    main()
