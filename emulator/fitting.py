"""From one bank to one validated emulator."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from sklearn.model_selection import train_test_split

from ..bank import MAGNIFICATIONS, Bank
from ..errors import QuadpkError
from ..halo_model import Columns
from ..settings import EmulatorKind, TrainSettings
from . import kde
from .density import LINEAR_WITHIN
from .error_quadrature import error_nodes
from .fit_density import fit_density
from .fit_gp import fit_gp
from .likelihood import Emulator, over_rows, to_unit_box
from .mean_weight import log_mean_weight
from .validation import Rows, validate
from .weights import Measurement, log_magnifications

MIN_SOLVED_ROWS = 500
HELD_OUT_SHARE = 0.1
MOST_HELD_OUT_ROWS = 15_000
# How much ln L is expected to vary over the box, and how far the neural density is expected to be from it.
_GP_AMPLITUDE, _CORRECTION_AMPLITUDE = 1.0, 0.1


def fit_emulator(
    bank: Bank, settings: TrainSettings, columns: Columns | None = None, earlier: Columns | None = None
) -> Emulator:
    """On the bank's rows, or on `columns` in their place.

    `earlier` is the arrays of an emulator with the same rows and seed, whose density is kept.
    """
    if not bank.parameters:
        raise QuadpkError(f"{bank.folder}: every halo parameter is fixed, so there is nothing to learn.")
    columns = columns or bank.read([*bank.parameters, "solved", *MAGNIFICATIONS, "log_proposal"])
    if (solved := columns["solved"].sum()) < MIN_SOLVED_ROWS:
        raise QuadpkError(
            f"{bank.folder}: has {solved} solved rows, and training needs {MIN_SOLVED_ROWS}. Simulate more."
        )
    measurement, values = Measurement(bank.lens), np.column_stack([columns[name] for name in bank.parameters])
    rows = Rows(
        values,
        columns["solved"],
        log_magnifications(columns),
        measurement.weights(columns),
        columns["log_proposal"],
    )
    held_out_count = min(int(HELD_OUT_SHARE * len(values)), MOST_HELD_OUT_ROWS)
    split = train_test_split(*rows, test_size=held_out_count, random_state=settings.seed)
    training, held_out = Rows(*split[::2]), Rows(*split[1::2])
    _check_reach(bank, measurement, training)

    unit = to_unit_box(bank.parameters, training.values)
    density = {name: x for name, x in (earlier or {}).items() if not name.startswith(("gp_", "kde_"))}
    density = density or fit_density(unit, training.solved, training.log_mu, settings.seed)
    arrays = _single(density | error_nodes(measurement))
    extra, tolerance = fit_at_observed(settings.emulator, measurement, arrays, unit, training, settings.seed)
    emulator = Emulator(
        settings.emulator, bank.lens, bank.physics, bank.parameters, arrays | extra, seed=settings.seed
    )
    validation = validate(emulator, rows, held_out, to_unit_box(bank.parameters, held_out.values), tolerance)
    return replace(emulator, validation=validation)


def fit_at_observed(
    kind: EmulatorKind,
    measurement: Measurement,
    density: Mapping[str, np.ndarray],
    unit: np.ndarray,
    rows: Rows,
    seed: int,
) -> tuple[dict[str, np.ndarray], float | None]:
    """The arrays that depend on the observed fluxes, and the ABC tolerance if there is one."""
    if kind == "gp":
        return _single(fit_gp(unit, rows.weights, _GP_AMPLITUDE, seed)), None
    if kind == "neural":
        correction = fit_gp(
            unit,
            rows.weights,
            _CORRECTION_AMPLITUDE,
            seed,
            lambda x: over_rows(log_mean_weight, (), density, x),
        )
        return _single(correction), None
    importance = kde.importance_weights(rows.log_proposal)
    times_kept, tolerance = kde.accept(measurement, rows.log_mu, rows.solved, importance, seed)
    level = {"kde_log_level": np.log(np.mean(rows.weights * importance))}  # puts it on the other kinds' scale
    return _single(kde.smooth(unit, times_kept * importance) | level), tolerance


def _check_reach(bank: Bank, measurement: Measurement, rows: Rows) -> None:
    usual = np.median(measurement.log_ratios(rows.log_mu[rows.solved]), axis=0)
    if (abs(np.log(measurement.ratios) - usual) > LINEAR_WITHIN).any() or not (rows.weights**2).any():
        raise QuadpkError(
            f"{bank.lens.name}: no simulation comes near the measured flux ratios, {measurement.ratios.round(3)}; "
            f"the simulated ones are about {np.exp(usual).round(3)}. Check the photometry's labels."
        )


def _single(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: np.asarray(x, np.float32 if x.dtype.kind == "f" else None) for name, x in arrays.items()}
