"""A bank as the emulators see it, after any narrowing of its priors."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from quadpk.arrays import Columns
from quadpk.banks.annealed import Annealed
from quadpk.banks.bank import Bank
from quadpk.emulator.likelihood import to_unit_box
from quadpk.emulator.run_folder import annealing_for
from quadpk.emulator.validation import galaxy_weight_checks
from quadpk.errors import QuadpkError
from quadpk.lenses.measurement import Measurement, effective_sample_size, log_magnifications
from quadpk.lenses.weights import LOG_WEIGHT, capping_factors, log_galaxy_weights
from quadpk.settings import TrainSettings

from .levelling import log_mean_weights


class Rows(NamedTuple):
    unit: np.ndarray  # (row, parameter), scaled to 0 … 1 across the box
    solved: np.ndarray
    log_mu: np.ndarray  # (row, 4)
    weights: np.ndarray  # the ABC weights, times `shares`
    shares: np.ndarray  # how much each row counts: its galaxy's weight, with a mean of 1 throughout the box
    log_proposal: np.ndarray

    def take(self, which: np.ndarray | slice) -> "Rows":
        return Rows(*(column[which] for column in self))


class Loaded(NamedTuple):
    rows: Rows
    drawn: int  # realizations, with those that narrowing or another program's tolerance left out
    effective_rows: float  # before levelling, as `run` and annealing count them
    effective_rows_before: float | None  # narrowing
    annealed: Annealed | None
    weight_checks: dict[str, Any]  # empty if the galaxies have no weights


def load_rows(bank: Bank, settings: TrainSettings, columns: Columns | None = None) -> Loaded:
    """A shard at a time, and in float32, so that ten million rows fit. `columns` stands in for the shards."""
    narrowing, measurement = settings.priors.given, Measurement(bank.lens)
    if narrowing and bank.physics.imported:
        raise QuadpkError(f"{bank.folder}: train.priors: an imported bank has no macromodels to reweight.")
    for name in narrowing.keys() & bank.physics.fixed.keys():
        raise QuadpkError(f"{bank.folder}: train.priors.{name}: it was simulated with {name} fixed.")
    needed = ["row", *bank.parameters, *bank.weighing_columns, "log_proposal"]
    shards: Iterable[Columns] = [columns] if columns else bank.read_shards(None if narrowing else needed)
    annealed = None if columns else annealing_for(bank, settings)
    parts, all_weights, rng = [], [], np.random.default_rng(settings.seed)
    for shard in shards:
        rows = Rows(
            to_unit_box(bank.parameters, shard).astype(np.float32),
            shard["solved"],
            log_magnifications(shard, bank.lens).astype(np.float32),
            annealed.weights(shard["row"]) if annealed else measurement.weights(shard),
            np.exp(log_galaxy_weights(shard)),
            shard["log_proposal"],
        )
        all_weights.append(rows.weights)
        parts.append(_narrowed(bank, settings, shard, rows, rng) if narrowing else rows)
    weights, origin = np.concatenate(all_weights), bank.physics.imported
    rows, weight_checks = Rows(*map(np.concatenate, zip(*parts))), {}
    effective_rows = effective_sample_size(rows.weights)
    if LOG_WEIGHT in shard and rows.shares.any():
        with np.errstate(divide="ignore"):
            rows = _scaled(rows, np.exp(-log_mean_weights(rows.unit, np.log(rows.shares))))
        rows, weight_checks = _scaled(rows, capping_factors(rows.shares)), galaxy_weight_checks(rows.shares)
    return Loaded(
        rows,
        origin.tried if origin and origin.tried else len(weights),
        effective_rows,
        effective_sample_size(weights) if narrowing else None,
        annealed,
        weight_checks,
    )


def _scaled(rows: Rows, factors: np.ndarray) -> Rows:
    return rows._replace(weights=rows.weights * factors, shares=rows.shares * factors)


def _narrowed(
    bank: Bank, settings: TrainSettings, shard: Columns, rows: Rows, rng: np.random.Generator
) -> Rows:
    """Weighted rows take the factors in their weights. Others are reweighted by rejection.

    A row rejected for a drawn quantity is dropped. What is solved for depends on the halos, so a row
    rejected for that stays, as unsolved: dropping it would hide that those halos need another galaxy.
    """
    ellipticity = np.hypot(shard["e1"], shard["e2"])
    values = {"axis_ratio": (1 - ellipticity) / (1 + ellipticity), **shard}
    if LOG_WEIGHT in shard:
        factor = np.prod(
            [prior.relative_density(values[name]) for name, prior in settings.priors.given.items()], axis=0
        )
        return _scaled(rows, factor)
    drawn = {"gamma", "source_fwhm_pc", "shear" if bank.lens.shear else "axis_ratio"}
    kept, solved, uniforms = np.ones_like(rows.solved), rows.solved.copy(), rng.random((len(rows.solved), 6))
    for (name, prior), u in zip(settings.priors.given.items(), uniforms.T):
        (kept if name in drawn else solved)[u >= prior.relative_density(values[name])] = False
    return rows._replace(solved=solved, weights=rows.weights * solved).take(kept)
