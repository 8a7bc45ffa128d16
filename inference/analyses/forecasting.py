"""Forecasts: the interval on P(k) to expect from more lenses, or better fluxes.

Each lens of the sample gets many mock observations from its neural density, at the true spectrum.
A survey is a random set of those. Image positions are not drawn afresh, so the likelihood is taken
given that a lens is solved: else a survey would count the same positions many times.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from quadpk.arrays import Array
from quadpk.emulator import any_fluxes
from quadpk.emulator.chunks import in_chunks
from quadpk.emulator.kinds.density import MEMBERS, draw_log_magnifications, mixture
from quadpk.emulator.likelihood import Emulator, to_unit_box
from quadpk.errors import QuadpkError, suggestion
from quadpk.inference.posterior.integral import REPORTED_K_PER_MPC, PriorPoints
from quadpk.inference.sampled_model import SHOWN_K_PER_MPC, Model
from quadpk.inference.sources import Source, emulators_from
from quadpk.progress import progress_bars
from quadpk.settings import MAX_LENSES, InferSettings
from quadpk.theory import spectrum

from .figures import forecast_figure
from .studies import write_study

LENS_COUNTS = (10, 20, 28, 50, 100, 200)
PRECISIONS = (None, 0.1, 0.03, 0.01)  # None: each lens's own errors
_POINTS, _SURVEYS = 4096, 200
# The pool's own noise shifts every survey alike, by √(lenses/mocks) of its half-width.
_MOCKS_A_LENS, _FEWEST_MOCKS, _MOST_MOCKS = 20, 1200, 5000
_LCDM = dict(zip(spectrum.PARAMETERS, spectrum.LCDM)) | {"delta_n": 0.0, "bump_height": 0.0}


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
    model = Model.of(emulators, settings)
    true, points, rng = (
        _truth(model, truth or {}),
        PriorPoints.of(model, _POINTS),
        np.random.default_rng(model.settings.seed),
    )
    true_unit, unit = (to_unit_box(model.box, model.halos_at_points(x)[0]) for x in (true, points.values))
    rows, mocks = [], int(np.clip(_MOCKS_A_LENS * max(lens_counts), _FEWEST_MOCKS, _MOST_MOCKS))
    mocks_each = -(-mocks // len(emulators))
    with progress_bars(progress) as bars:
        for precision in bars.track(precisions, description="Forecasting"):
            pool = np.vstack(
                [_mock_likelihoods(e, precision, mocks_each, true_unit, unit, rng) for e in emulators]
            )
            rows += [
                {"lenses": n, "precision": precision, **_expected(points, pool, n, rng)}
                for n in sorted(lens_counts)
            ]
    study = {
        "lenses": [emulator.lens.name for emulator in emulators],
        "settings": model.settings.model_dump(mode="json", exclude={"chains", "warmup", "draws"}),
        "quantity": model.headline,
        "truth": {
            name: float(x[0]) for name, x in (true | {model.headline: model.headline_values(true)}).items()
        },
        "rows": rows,
    }
    return write_study("forecast", study, forecast_figure, out)


def _truth(model: Model, given: Mapping[str, float]) -> dict[str, np.ndarray]:
    """What is neither given nor set by ΛCDM is at the middle of its prior."""
    for name in given.keys() - model.priors.keys():
        raise QuadpkError(f"truth: {model.name} has no parameter {name}. {suggestion(name, model.priors)}")
    values = model.values(np.full((1, len(model.sampled)), 0.5))
    values |= {
        name: np.array([x], float) for name, x in (_LCDM | dict(given)).items() if name in model.priors
    }
    for name, x in values.items():
        low, high = model.priors[name].bounds
        if not low <= x[0] <= high:
            raise QuadpkError(f"truth: {name} = {x[0]:g} is outside its prior, {low:g} to {high:g}.")
    return values


@jax.jit
def _given_solved(arrays: Mapping[str, Array], node_centres: Array, units: Array) -> Array:
    def at(unit: Array) -> Array:
        log_solved = jax.nn.logsumexp(mixture(jnp, arrays, unit[:, None]).log_weight) - np.log(MEMBERS)
        return jax.vmap(any_fluxes.log_likelihood, (None, 0, None))(arrays, node_centres, unit) - log_solved

    return jax.lax.map(at, units)


def _mock_likelihoods(
    emulator: Emulator,
    precision: float | None,
    mocks: int,
    true_unit: np.ndarray,
    unit: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """(mock, point), for this lens's share of the pool."""
    lens = any_fluxes.MockLens(emulator, precision)
    log_mu = draw_log_magnifications(lens.arrays, true_unit.repeat(mocks, axis=0), rng)
    return in_chunks(
        partial(_given_solved, lens.arrays, lens.node_centres(lens.observe(log_mu, rng))), unit
    ).T


def _expected(points: PriorPoints, pool: np.ndarray, count: int, rng: np.random.Generator) -> dict[str, Any]:
    """Medians over surveys of `count` lenses."""
    chosen = rng.multinomial(count, np.full(len(pool), 1 / len(pool)), _SURVEYS).astype(np.float32)
    totals = (chosen @ (pool - pool.max(axis=1, keepdims=True))).astype(float)
    weights = points.weights * np.exp(totals - totals.max(axis=1, keepdims=True))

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
