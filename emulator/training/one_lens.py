"""From one bank to one validated emulator."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from sklearn.model_selection import train_test_split

from quadpk.arrays import Columns
from quadpk.banks.bank import Bank
from quadpk.emulator.kinds import kde
from quadpk.emulator.kinds.error_quadrature import error_nodes
from quadpk.emulator.kinds.mean_weight import log_mean_weight
from quadpk.emulator.kinds.parts import Fit, Network
from quadpk.emulator.likelihood import Emulator, over_rows
from quadpk.emulator.outliers import odds_if_outliers
from quadpk.emulator.validation import Validation
from quadpk.errors import QuadpkError
from quadpk.lenses.measurement import Measurement
from quadpk.lenses.misreadings import misreading
from quadpk.lenses.weights import evenly_weighted
from quadpk.settings import TrainSettings

from .checkpoint import Checkpoint
from .fit_density import fit_density
from .fit_gp import fit_gp
from .held_out import held_out_checks
from .rows import Rows, load_rows

MIN_SOLVED_ROWS = 500
HELD_OUT_SHARE = 0.1
MOST_HELD_OUT_ROWS = 15_000
# How much ln L is expected to vary over the box, and how far the neural density is expected to be from it.
_GP_AMPLITUDE, _CORRECTION_AMPLITUDE = 1.0, 0.1
_COMPARED_ROWS = 20_000
_MOST_WEIGHT_AT_EDGE = 0.01  # in the outer tenth of the rows that another program kept


def fit_emulator(
    bank: Bank,
    settings: TrainSettings,
    columns: Columns | None = None,
    earlier: Network | None = None,
    checkpoint: Checkpoint | None = None,
) -> Emulator:
    """On the bank's rows, or on `columns` in their place.

    `earlier` is the density of an emulator with the same rows and seed, which is kept.
    """
    if not bank.parameters:
        raise QuadpkError(f"{bank.folder}: every halo parameter is fixed, so there is nothing to learn.")
    if bank.is_selected and settings.emulator == "neural":
        raise QuadpkError(
            f"{bank.folder}: holds only rows near the measured ratios, and a neural density of those would be "
            "wrong. Train it with `--emulator gp` or `--emulator kde`."
        )
    rows, drawn, effective_rows, effective_rows_before, annealed, weight_checks = load_rows(
        bank, settings, columns
    )
    measurement = Measurement(bank.lens)
    if (solved := (rows.solved & (rows.shares > 0)).sum()) < MIN_SOLVED_ROWS:
        raise QuadpkError(
            f"{bank.folder}: has {solved} solved rows{' within train.priors' * bool(settings.priors.given)}, "
            f"and training needs {MIN_SOLVED_ROWS}. Simulate more."
        )
    counts = Validation(
        rows=drawn,
        solved_fraction=rows.solved.mean(),
        effective_rows=effective_rows,
        effective_rows_before_narrowing=effective_rows_before,
        effective_rows_before_annealing=annealed.effective_rows_before if annealed else None,
        annealing_passes=annealed.passes if annealed else 0,
        outlier_odds=None if columns else odds_if_outliers(bank),
        **weight_checks,
    )
    _check_reach(bank, rows)
    emulator = Emulator(
        bank.lens,
        bank.physics,
        bank.parameters,
        Fit(),
        counts,
        settings,
        simulator_version=bank.simulator_version,
    )
    if bank.is_selected:
        _check_selection(bank, rows)
        fit, tolerance = _fit_at_observed(emulator, rows, drawn)
        return replace(emulator, fit=fit, validation=counts.model_copy(update={"abc_tolerance": tolerance}))

    held_out_count = min(int(HELD_OUT_SHARE * len(rows.solved)), MOST_HELD_OUT_ROWS)
    split = train_test_split(
        np.arange(len(rows.solved)), test_size=held_out_count, random_state=settings.seed
    )
    rows, held_out = map(rows.take, split)
    taught = rows.take(rows.shares > 0)
    network = earlier or fit_density(
        taught.unit,
        taught.solved,
        taught.log_mu,
        settings.seed,
        checkpoint,
        taught.shares if weight_checks else None,
    )
    fit, tolerance = _fit_at_observed(replace(emulator, fit=Fit(network, error_nodes(measurement))), rows)
    if checkpoint:
        checkpoint.end_if_stopped()
    emulator = replace(emulator, fit=fit)
    checks = held_out_checks(emulator, network, held_out, (rows.weights**2).sum() / rows.weights.sum())
    return replace(
        emulator, validation=Validation.model_validate(dict(counts) | checks | {"abc_tolerance": tolerance})
    )


def _fit_at_observed(emulator: Emulator, rows: Rows, drawn: int | None = None) -> tuple[Fit, float | None]:
    """The emulator's fit with the part that depends on the observed fluxes, and the ABC tolerance if there is one.

    `drawn` is given if the rows are those kept from that many uniform draws.
    """
    seed, fit = emulator.training.seed, emulator.fit
    if emulator.kind == "gp":
        process = fit_gp(
            rows.unit, rows.weights, _GP_AMPLITUDE, seed, uniform_draws=drawn, shares=rows.shares
        )
        return fit._replace(process=_single(process)), None
    if emulator.kind == "neural":
        log_guess = partial(over_rows, log_mean_weight, (), (fit.network, fit.nodes))
        process = fit_gp(rows.unit, rows.weights, _CORRECTION_AMPLITUDE, seed, log_guess, shares=rows.shares)
        return fit._replace(process=_single(process)), None
    importance, drawn = kde.importance_weights(rows.log_proposal), drawn or len(rows.solved)
    times_kept, tolerance = kde.accept(
        Measurement(emulator.lens), rows.log_mu, rows.solved, importance * rows.shares, seed, drawn
    )
    if emulator.physics.imported and times_kept.sum() > kde.NOISE_DRAWS * len(times_kept) / 4:
        raise QuadpkError(
            f"{emulator.lens.name}: the KDE would keep rows that the bank's own tolerance left out."
        )
    smoothed = kde.smooth(rows.unit, times_kept * importance * rows.shares)
    return fit._replace(
        kde=_single(smoothed._replace(log_level=np.log(rows.weights @ importance / drawn)))
    ), tolerance


def _check_reach(bank: Bank, rows: Rows) -> None:
    with np.errstate(divide="ignore"):
        compared = evenly_weighted(np.log(rows.solved * rows.shares), _COMPARED_ROWS)
    fault = misreading(bank.lens, rows.log_mu[compared])
    if fault or not (rows.weights**2).any():
        unreached = (
            "photometry: no simulation comes near the measured flux ratios. Check its labels and errors."
        )
        raise QuadpkError(f"{bank.lens.name}: {fault or unreached}")


def _check_selection(bank: Bank, rows: Rows) -> None:
    """The rows that were left out count as having no weight, which holds only if the outermost kept have none."""
    distance = bank.read(["distance"])["distance"]
    share = rows.weights[distance > np.percentile(distance, 90)].sum() / rows.weights.sum()
    if share > _MOST_WEIGHT_AT_EDGE:
        raise QuadpkError(
            f"{bank.folder}: its tolerance is too tight for these measurement errors: the farthest tenth of its rows "
            f"hold {share:.0%} of the ABC weight, so those beyond would matter too. Make it with a wider tolerance."
        )


def _single(part: Any) -> Any:
    return jax.tree.map(lambda x: np.asarray(x, np.float32 if x.dtype.kind == "f" else None), part)
