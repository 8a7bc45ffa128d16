"""Where the headline's error comes from: each systematic term, and the emulators themselves."""

from typing import Any

import numpy as np

from quadpk.emulator.joint import JointLikelihood
from quadpk.inference.sampled_model import SampledModel
from quadpk.lenses.weights import evenly_weighted
from quadpk.models.distributions import Prior
from quadpk.models.spaces import NUISANCE_TERMS

from .integral import Integral
from .points import PERCENTILES

ALL_TERMS = "all"
MOST_OF_HALF_WIDTH = 1 / 3  # an emulators' error beyond this makes a result provisional
_POINTS, _ENOUGH = 2**12, 1000
_ERROR_POINTS = 400


def with_terms_fixed(model: SampledModel, joint: JointLikelihood) -> dict[str, Any]:
    """The headline with each sampled term in turn at its prior's median, and then with all of them."""
    terms = [name for name in model.sampled if name in NUISANCE_TERMS]
    if len(terms) == len(model.sampled) or model.headline in terms:
        return {}
    medians = {name: Prior(fixed=float(model.priors[name].quantile(np.array(0.5)))) for name in terms}
    choices = {name: {name: prior} for name, prior in medians.items()} | (
        {ALL_TERMS: medians} if terms[1:] else {}
    )
    found = {}
    for title, fixed in choices.items():
        settings = model.settings.changed(priors=model.settings.priors | fixed)
        variant = SampledModel(settings, model.physics, model.box)
        found[title] = Integral.for_variant(variant, joint, _POINTS, _ENOUGH).reported()
    return found


def emulator_errors(integral: Integral, joint: JointLikelihood) -> dict[str, float] | None:
    """One sd of each of the headline's percentiles. None for the KDE, which has no estimate of its error.

    An error δ in ln L changes the probability below a percentile by its covariance with being below it. That
    is a sum of δ over points of the posterior, whose sd each emulator knows.
    """
    if any(emulator.kind == "kde" for emulator in joint.emulators):
        return None
    x, log_weights, shares = (
        integral.points.reported()[0],
        integral.log_weights(),
        np.array(PERCENTILES) / 100,
    )
    order = np.argsort(x)
    chosen = order[evenly_weighted(log_weights[order], _ERROR_POINTS)]
    below = (np.arange(_ERROR_POINTS) + 0.5) / _ERROR_POINTS < shares[:, None]
    factors = (below - below.mean(axis=1, keepdims=True))[..., None] / _ERROR_POINTS
    by_lens = joint.sum_errors(integral.halos[chosen], factors * (1 - integral.outlier_probabilities[chosen]))
    steps = 0.4 * np.minimum(shares, 1 - shares).clip(max=0.2)
    weights = np.exp(log_weights - log_weights.max())
    low, high = np.quantile(x, [shares - steps, shares + steps], weights=weights, method="inverted_cdf")
    errors = np.linalg.norm(by_lens, axis=1) * (high - low) / (2 * steps)
    return {f"p{percent:g}": float(error) for percent, error in zip(PERCENTILES, errors)}


def error_budget(fixed: dict[str, Any], integral: Integral, joint: JointLikelihood) -> dict[str, Any]:
    headline, errors, problems = integral.reported(), emulator_errors(integral, joint), []
    half_width = (headline["p84"] - headline["p16"]) / 2
    if errors and (worst := max(errors.values())) > MOST_OF_HALF_WIDTH * half_width:
        problems.append(
            f"the emulators' own error on a percentile is {worst:.2g}, over a third of the half-width of "
            f"{half_width:.2g}. Larger banks would lower it"
        )
    return {"terms_fixed": fixed, "emulator_error": errors, "problems": problems}
