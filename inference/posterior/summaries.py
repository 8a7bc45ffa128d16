"""What a result says beyond its chains. The report draws these, and so needs no emulator."""

from collections.abc import Iterator
from typing import Any, get_args

import numpy as np

from quadpk.emulator.any_fluxes import MockLens
from quadpk.emulator.joint import JointLikelihood
from quadpk.emulator.kinds.density import draw_log_magnifications
from quadpk.emulator.likelihood import Emulator, to_unit_box
from quadpk.emulator.outliers import mixed
from quadpk.inference.sampled_model import SHOWN_K_PER_MPC, SampledModel
from quadpk.lenses.weights import USUAL_OUTLIER_SHARE
from quadpk.models.choices import Q_S_MODES
from quadpk.models.distributions import Prior
from quadpk.models.spaces import NUISANCE_TERMS, OFFSETS
from quadpk.settings import InferSettings
from quadpk.theory import spectrum
from quadpk.theory.families import Values
from quadpk.theory.settings import HaloTheory

from .integral import Integral
from .points import AmplitudePrior, divides_prior, percentiles

_BAND_END_PER_MPC = 70.0
_BINS = 40
_VARIANT_POINTS, _HALO_POINTS, _HALO_DRAWS = 2**12, 2**14, 8000
_OFFSET_ENDS = {
    "slopes from light halos": ("slope_offset", -1),
    "slopes from heavy halos": ("slope_offset", 1),
    "amplitudes at z = 0": ("amplitude_offset", 0),
    "amplitudes at z = 1": ("amplitude_offset", 1),
}


def lens_summary(emulator: Emulator, integral: Integral, index: int, halos: np.ndarray) -> dict[str, Any]:
    """`halos` are posterior draws of the emulator's parameters."""
    validation, headline = emulator.validation, integral.points.model.headline
    (x, _), alone = integral.points.reported(), integral.unmixed[:, index]
    if integral.points.model.lcdm_halos:
        alone = mixed(alone, integral.log_outliers[index], np.array(USUAL_OUTLIER_SHARE))
    low, high = np.percentile(x[: integral.points.even_count], [1, 99])
    edges = np.linspace(low, high, 17)
    totals, counts = (
        np.histogram(x, edges, weights=integral.points.weights * w)[0]
        for w in (np.exp(alone - alone.max()), 1)
    )
    log_weights = integral.log_weights()
    filled = (totals > 0) & (counts > 0)
    return {
        "emulator": emulator.kind,
        "validation": validation and validation.model_dump(mode="json"),
        "problems": emulator.problems,
        "narrowed_priors": emulator.training.priors.model_dump(mode="json", exclude_none=True),
        f"{headline}_without": integral.reported(without=index),
        "outlier_probability": float(
            np.average(
                integral.outlier_probabilities[:, index], weights=np.exp(log_weights - log_weights.max())
            )
        ),
        "alone": {
            "x": _middles(edges)[filled].tolist(),
            "log_likelihood": np.log(totals[filled] / counts[filled]).tolist(),
        },
        "ratios": _predictive(emulator, halos) if emulator.has_density else {},
    }


def _predictive(emulator: Emulator, halos: np.ndarray) -> dict[str, Any]:
    """Each measured ratio among those that the posterior predicts, with measurement noise."""
    mock, rng, (reference, *others) = (
        MockLens(emulator),
        np.random.default_rng(0),
        emulator.lens.photometry.labels,
    )
    log_mu = draw_log_magnifications(mock.network, to_unit_box(emulator.parameters, halos), rng)
    return {
        f"{label}/{reference}": {"observed": observed, "share_below": np.mean(x < observed), **percentiles(x)}
        for label, observed, x in zip(others, mock.measurement.ratios, np.exp(mock.observe(log_mu, rng)).T)
    }


def _middles(edges: np.ndarray) -> np.ndarray:
    return (edges[1:] + edges[:-1]) / 2


def densities(integral: Integral) -> dict[str, Any]:
    """Of the headline quantity, and the value above which its reported density is under a tenth of its peak."""
    points, posterior = integral.points, integral.posterior_weights()
    (x, factor), model = points.reported(), points.model
    edges = np.linspace(x.min() - 1e-6, x.max() + 1e-6, _BINS + 1)
    found = {"prior": points.weights, "posterior": posterior} | (
        {"divided": factor * posterior} if divides_prior(model) else {}
    )
    curves = {
        name: np.histogram(x, edges, weights=weights, density=True)[0] for name, weights in found.items()
    }
    reported = np.maximum(list(curves.values())[-1], 1e-30)
    last = np.flatnonzero(reported >= reported.max() / 10)[-1]
    pair = [last + 1, last]
    limit = (
        np.interp(np.log(reported.max() / 10), np.log(reported[pair]), _middles(edges)[pair])
        if last < _BINS - 1
        else None
    )
    named = {"k": SHOWN_K_PER_MPC} if model.family else {}
    return (
        named
        | {"x": _middles(edges).tolist(), "ten_to_one_above": limit}
        | {name: y.tolist() for name, y in curves.items()}
    )


def band(integral: Integral, draws: Values) -> dict[str, Any]:
    """Reported percentiles by k, and the chains' own mean and covariance, since only they are a joint distribution."""
    points, model = integral.points, integral.points.model
    pivot = model.settings.pivot if model.name == "running" else 0.0
    wavenumbers = np.geomspace(max(1.05 * pivot, 1.0), _BAND_END_PER_MPC, 25)
    chain, rows = model.log10_power(draws, wavenumbers), []
    for k, x in zip(wavenumbers, chain.T):
        if divides_prior(model):
            centre, reach = (prior := AmplitudePrior.at(k, model)).centre, prior.reach
        else:
            low, *_, high = percentiles(points.reported(k)[0], points.weights).values()
            centre, reach = (high + low) / 2, (high - low) / 2
        rows.append(
            {
                "k": k,
                **integral.reported(k),
                "prior_centre": centre,
                "prior_reach": reach,
                "chain_mean": x.mean(),
            }
        )
    return {"band": rows, "band_covariance": np.cov(chain.T).tolist()}


def variants(model: SampledModel) -> Iterator[tuple[str, InferSettings]]:
    """The settings with one choice changed at a time."""
    settings = model.settings
    for title, (name, end) in _OFFSET_ENDS.items():
        yield title, settings.changed(priors=settings.priors | {name: Prior(fixed=end)})
    choices: dict[str, tuple[Any, ...]] = {
        "mass_function": ("sheth-tormen", "bhattacharya", "rodriguez-puebla"),
        "k_max": (1e3, 1e4, 1e5),
    }
    if model.physics.subhalos == "tidal":
        choices["halo_theory"] = get_args(HaloTheory)
    elif "sigma_sub" not in model.priors:
        choices["sigma_sub"] = (0.05, 0.025)
    if model.name == "running" and not settings.priors.keys() - {*NUISANCE_TERMS, "sigma_sub"}:
        choices["pivot"] = tuple(spectrum.PRIOR_HALF_WIDTHS)
    for name, options in choices.items():
        for option in options:
            if option != getattr(settings, name):
                yield (
                    f"{name} = {option if isinstance(option, str) else f'{option:g}'}",
                    settings.changed(**{name: option}),
                )


def sensitivity(model: SampledModel, joint: JointLikelihood, count: int = _VARIANT_POINTS) -> dict[str, Any]:
    if not set(model.sampled) - set(OFFSETS):
        return {}
    return {
        title: Integral.for_variant(SampledModel(settings, model.physics, model.box), joint, count).reported()
        for title, settings in variants(model)
    }


def halo_posteriors(model: SampledModel, joint: JointLikelihood) -> np.ndarray:
    """Draws of q_s itself, as (mode, prior or posterior, draw, parameter), for each of `Q_S_MODES`."""
    found, steps = [], (np.arange(_HALO_DRAWS) + 0.5) / _HALO_DRAWS
    for mode in Q_S_MODES:
        settings = InferSettings(model=mode, sigma_sub=model.settings.sigma_sub, seed=model.settings.seed)
        integral = Integral.for_variant(SampledModel(settings, model.physics, model.box), joint, _HALO_POINTS)
        weights = integral.points.weights, integral.posterior_weights()
        found.append([integral.halos[np.searchsorted(np.cumsum(w) / w.sum(), steps)] for w in weights])
    return np.array(found, np.float32)
