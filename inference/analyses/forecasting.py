"""Forecasts: the interval on P(k) to expect from more lenses, or better fluxes.

Each lens of the sample gets many mock observations from its neural density, at the true spectrum.
A survey is a random set of those. Image positions are not drawn afresh, so the likelihood is taken
given that a lens is solved: else a survey would count the same positions many times.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from quadpk.arrays import Array
from quadpk.emulator import any_fluxes
from quadpk.emulator.chunks import in_chunks
from quadpk.emulator.kinds.density import draw_log_magnifications, mixture
from quadpk.emulator.kinds.parts import ErrorNodes, Network
from quadpk.emulator.likelihood import Emulator, to_unit_box
from quadpk.emulator.outliers import mixed
from quadpk.errors import QuadpkError, suggestion
from quadpk.inference.posterior.integral import MOST_BATCHES
from quadpk.inference.posterior.points import PriorPoints
from quadpk.inference.sampled_model import REPORTED_K_PER_MPC, SHOWN_K_PER_MPC, SampledModel
from quadpk.inference.sources import Source, emulators_from
from quadpk.interrupts import interruptible
from quadpk.lenses.measurement import effective_sample_size
from quadpk.lenses.weights import OUTLIER_SCATTER
from quadpk.models.spaces import NUISANCE_TERMS, OUTLIER_SHARE
from quadpk.progress import progress_bars
from quadpk.settings import MAX_LENSES, InferSettings
from quadpk.theory.families import Values

from .figures import forecast_figure
from .studies import write_study

LENS_COUNTS = (10, 20, 28, 50, 100, 200)
PRECISIONS = (None, 0.1, 0.03, 0.01)  # None: each lens's own errors
_POINTS, _SURVEYS = 4096, 200
# The pool's own noise shifts every survey alike, by √(lenses/mocks) of its half-width.
_MOCKS_A_LENS, _FEWEST_MOCKS, _MOST_MOCKS = 20, 1200, 5000
_ENOUGH_POINTS = 200  # effective ones in the typical survey; their error averages down over the surveys


@interruptible()
def forecast(
    source: Source = None,
    lenses: Iterable[str] = (),
    settings: InferSettings | None = None,
    *,
    truth: Mapping[str, float] | None = None,
    lens_counts: Sequence[int] = LENS_COUNTS,
    precisions: Sequence[float | None] = PRECISIONS,
    out: str | Path | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """`truth` is ΛCDM where it is not given. A precision is the relative error of each flux ratio.

    Returns what `forecast.json` holds. That and its figure go to `out`, if it is given.
    """
    if not lens_counts or not all(1 <= count <= MAX_LENSES for count in lens_counts):
        raise QuadpkError(f"lens counts: must be from 1 to {MAX_LENSES}.")
    if not all(precision is None or 0.005 <= precision <= 0.5 for precision in precisions):
        raise QuadpkError("precision: must be a fraction from 0.005 to 0.5, such as 0.03 for 3%.")
    emulators = emulators_from(source, lenses)
    model = SampledModel.of(emulators, settings)
    true, rng = _truth(model, truth or {}), np.random.default_rng(model.settings.seed)
    (true_halos, held), points = model.halos_at_points(true), PriorPoints.of(model, _POINTS)
    rows, mocks = [], int(np.clip(_MOCKS_A_LENS * max(lens_counts), _FEWEST_MOCKS, _MOST_MOCKS))
    true_units = to_unit_box(model.box, true_halos).repeat(-(-mocks // len(emulators)), axis=0)
    with progress_bars(progress) as bars:
        for precision in bars.track(precisions, description="Forecasting"):
            pool = _Pool(
                model, [_mock_likelihoods(e, precision, true_units, model, rng) for e in emulators], points
            )
            rows += [
                {"lenses": count, "precision": precision, **_expected(*pool.surveys(count, rng))}
                for count in sorted(lens_counts)
            ]
    study = {
        "truth": {
            name: float(x[0]) for name, x in (true | {model.headline: model.headline_values(true)}).items()
        },
        "truth_held_at_edge": [name for name, is_held in zip(model.box, held[0]) if is_held],
        "rows": rows,
    }
    return write_study("forecast", model, emulators, study, forecast_figure, out)


def _truth(model: SampledModel, given: Mapping[str, float]) -> dict[str, np.ndarray]:
    """What is not given is ΛCDM's. Nuisance terms, and what ΛCDM leaves free, are at the middle of their priors."""
    space = model.space
    for name in given.keys() - model.priors.keys():
        raise QuadpkError(f"truth: {space.name} has no parameter {name}. {suggestion(name, model.priors)}")
    lcdm = model.values(np.full((1, len(model.sampled)), 0.5))
    lcdm |= {name: np.array([x], float) for name, x in space.lcdm.items() if name in model.sampled}
    unknown = [name for name in model.sampled if name not in (*given, *space.lcdm, *NUISANCE_TERMS)]
    is_lcdm = model.family and model.family.is_lcdm(lcdm)
    if unknown and not is_lcdm:
        raise QuadpkError(
            f"truth: {space.name} does not say which {unknown[0]} is ΛCDM's. Give --truth {unknown[0]}=VALUE."
        )
    values = lcdm | {name: np.array([x], float) for name, x in given.items()}
    for name, x in values.items():
        low, high = model.priors[name].bounds
        if not low <= x[0] <= high:
            raise QuadpkError(f"truth: {name} = {x[0]:g} is outside its prior, {low:g} to {high:g}.")
    return values


@jax.jit
def _given_solved(network: Network, nodes: ErrorNodes, node_centres: Array, units: Array) -> Array:
    def at(unit: Array) -> Array:
        log_solved = jax.nn.logsumexp(mixture(jnp, network, unit[:, None]).log_weight) - np.log(
            network.shape.members
        )
        return any_fluxes.of_each_observation(network, nodes, node_centres, unit) - log_solved

    return jax.lax.map(at, units)


def _mock_likelihoods(
    emulator: Emulator,
    precision: float | None,
    true_units: np.ndarray,
    model: SampledModel,
    rng: np.random.Generator,
) -> Callable[[np.ndarray], Array]:
    """This lens's share of the pool: from points in the unit box to (point, mock)."""
    lens = any_fluxes.MockLens(emulator, precision)
    if not model.lcdm_halos:
        log_mu = draw_log_magnifications(lens.network, true_units, rng)
        return partial(_given_solved, lens.network, lens.nodes, lens.node_centres(lens.observe(log_mu, rng)))
    share, lcdm = (
        model.priors[OUTLIER_SHARE].quantile(np.array(0.5)),
        to_unit_box(model.box, model.lcdm_halos),
    )
    is_outlier = rng.random((len(true_units), 1)) < share
    log_mu = draw_log_magnifications(lens.network, np.where(is_outlier, lcdm, true_units), rng)
    centres = lens.node_centres(
        lens.observe(log_mu + is_outlier * rng.normal(0, OUTLIER_SCATTER, log_mu.shape), rng)
    )
    log_outliers = lens.log_outliers(centres, lcdm)
    return lambda units: mixed(
        np.asarray(_given_solved(lens.network, lens.nodes, centres, units)), log_outliers, np.float32(share)
    )


class _Pool:
    """Mock lenses' likelihoods on points of the prior, which are added to as the surveys narrow."""

    def __init__(
        self, model: SampledModel, lenses: Sequence[Callable[[np.ndarray], Array]], points: PriorPoints
    ) -> None:
        self._model, self._lenses, self._points = model, lenses, points
        self._log_likelihoods = self._at(points.values)

    def _at(self, values: Values) -> np.ndarray:
        """(mock, point)."""
        unit = to_unit_box(self._model.box, self._model.halos_at_points(values)[0])
        return np.vstack([in_chunks(lens, unit).T for lens in self._lenses])

    def surveys(self, count: int, rng: np.random.Generator) -> tuple[PriorPoints, np.ndarray]:
        """The points, and their posterior weights in each survey of `count` lenses."""
        mocks = len(self._log_likelihoods)
        chosen = rng.multinomial(count, np.full(mocks, 1 / mocks), _SURVEYS).astype(np.float32)
        while True:
            pool = self._log_likelihoods
            totals = (chosen @ (pool - pool.max(axis=1, keepdims=True))).astype(float)
            log_reported = log_softmax(totals + self._points.log_reported_weights(), axis=1)
            effective = np.median([effective_sample_size(survey) for survey in np.exp(log_reported)])
            if effective >= _ENOUGH_POINTS:
                return self._points, self._points.weights * softmax(totals, axis=1)
            if len(self._points.batches) == MOST_BATCHES:
                raise QuadpkError(
                    f"The posterior of {count} lenses is too narrow to integrate: {effective:.0f} points are "
                    f"effective, not {_ENOUGH_POINTS}. Narrow the priors, or forecast fewer lenses."
                )
            self._points = self._points.with_more(logsumexp(log_reported, axis=0), _POINTS // 2)
            self._log_likelihoods = np.hstack([pool, self._at(self._points.last_values(_POINTS // 2))])


def _expected(points: PriorPoints, weights: np.ndarray) -> dict[str, Any]:
    """Medians over the surveys."""

    def interval(x: np.ndarray, factor: np.ndarray | float) -> dict[str, float]:
        order = np.argsort(x)
        cumulative = np.cumsum((weights * factor)[:, order], axis=1)
        low, middle, high = (
            x[order][(cumulative < p * cumulative[:, -1:]).sum(axis=1)] for p in (0.16, 0.5, 0.84)
        )
        columns = {"p16": low, "p50": middle, "p84": high, "half_width": (high - low) / 2}
        return {name: float(np.median(column)) for name, column in columns.items()}

    by_k = {
        str(k): interval(*points.reported(k)) for k in (REPORTED_K_PER_MPC if points.model.family else ())
    }
    x, factor = points.reported(SHOWN_K_PER_MPC)
    return {"reported": interval(x, factor), "chain": interval(x, 1.0), "log10_power": by_k}
