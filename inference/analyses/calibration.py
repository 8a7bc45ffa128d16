"""Simulation-based calibration: do the chains' intervals hold the truth as often as they claim?"""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from quadpk.arrays import Array
from quadpk.emulator import any_fluxes
from quadpk.emulator.likelihood import to_unit_box
from quadpk.emulator.padding import of_one_shape, stacked
from quadpk.errors import QuadpkError
from quadpk.inference.posterior.points import percentiles
from quadpk.inference.posterior.sampling import sample_chains
from quadpk.inference.sampled_model import SampledModel
from quadpk.inference.sources import Source, emulators_from
from quadpk.interrupts import interruptible
from quadpk.settings import InferSettings

from .figures import calibration_figure
from .mocks import simulate_mocks
from .studies import write_study

MAX_MOCKS = 100_000
LEVELS = (0.68, 0.95)
_WARMUP, _DRAWS = 120, 250  # one short chain for each mock: a rank needs no more


@interruptible()
def calibrate(
    source: Source = None,
    lenses: Iterable[str] = (),
    settings: InferSettings | None = None,
    *,
    mocks: int = 200,
    out: str | Path | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Draw truths from the prior, simulate every lens afresh, add noise, and run NUTS on each mock sample.

    Returns what `calibration.json` holds. That and its figure go to `out`, if it is given.
    """
    if not 10 <= mocks <= MAX_MOCKS:
        raise QuadpkError(f"mocks: must be from 10 to {MAX_MOCKS:,}, not {mocks}.")
    emulators = emulators_from(source, lenses)
    model, mock_lenses = (
        SampledModel.of(emulators, settings),
        [any_fluxes.MockLens(emulator) for emulator in of_one_shape(emulators)],
    )
    model.check_for_nuts()
    (truths, log_mu, tried), seed = simulate_mocks(model, emulators, mocks, progress), model.settings.seed
    rng = np.random.default_rng(seed)
    networks, nodes = stacked([(lens.network, lens.nodes) for lens in mock_lenses])
    observed = np.stack(
        [lens.node_centres(lens.observe(log_mu[:, i], rng)) for i, lens in enumerate(mock_lenses)], 1
    )

    log_outliers = np.zeros(observed.shape[:2], np.float32)
    if model.lcdm_halos:
        lcdm = to_unit_box(model.box, model.lcdm_halos)
        log_outliers = np.column_stack(
            [lens.log_outliers(observed[:, i], lcdm) for i, lens in enumerate(mock_lenses)]
        )

    def by_lens(node_centres: Array, halos: Array) -> Array:
        return jax.vmap(any_fluxes.log_likelihood, (0, 0, 0, None))(
            networks, nodes, node_centres, to_unit_box(model.box, halos)
        )

    quantiles, statistics = sample_chains(
        partial(model.numpyro_model, by_lens),
        len(model.sampled),
        list(zip(log_outliers, observed)),
        warmup=_WARMUP,
        draws=_DRAWS,
        seed=seed,
        progress=progress,
    )
    draws, true = (_with_headline(model, x) for x in (quantiles, truths))
    shown = dict.fromkeys([model.headline, *model.sampled])
    # The truth is one more draw among the chain's, so this is uniform if all is well.
    ranks = {name: ((draws[name] < true[name][:, None]).sum(axis=1) + 0.5) / (_DRAWS + 1) for name in shown}
    study = {
        "tried": tried,
        "divergent_share": statistics["diverging"].mean(),
        "coverage": [_coverage(ranks[model.headline], level) for level in LEVELS],
        "ranks": {name: rank.round(4).tolist() for name, rank in ranks.items()},
        "truths": true[model.headline].round(4).tolist(),
        "intervals": np.round([list(percentiles(x).values()) for x in draws[model.headline]], 4).tolist(),
    }
    return write_study("calibration", model, emulators, study, calibration_figure, out)


def _with_headline(model: SampledModel, quantiles: np.ndarray) -> dict[str, np.ndarray]:
    values = model.values(quantiles)
    return values | {model.headline: model.headline_values(values)}


def _coverage(ranks: np.ndarray, level: float) -> dict[str, Any]:
    covered, sd = (
        float(np.mean(abs(ranks - 0.5) < level / 2)),
        float(np.sqrt(level * (1 - level) / len(ranks))),
    )
    return {"level": level, "covered": covered, "binomial_sd": sd, "passed": abs(covered - level) <= 2 * sd}
