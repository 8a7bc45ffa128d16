"""Every stage in turn."""

import math
from pathlib import Path

from quadpk.banks.annealed import best_weights
from quadpk.banks.bank import Bank
from quadpk.emulator.outliers import odds_if_outliers
from quadpk.emulator.training.stage import train_emulators
from quadpk.emulator.validation import are_too_few, effective_rows_wanted, rows_needed
from quadpk.inference.posterior.stage import sample_posterior
from quadpk.inference.report.page import write_report
from quadpk.inference.sampled_model import SampledModel
from quadpk.lenses.catalogue import load_lenses
from quadpk.lenses.measurement import effective_sample_size
from quadpk.simulate.annealing.passes import anneal_bank
from quadpk.simulate.campaign import simulate_banks

from .errors import QuadpkError
from .result import Result
from .settings import MOST_AUTOMATIC_REALIZATIONS, RunSettings


def run(out: str | Path, settings: RunSettings | None = None, *, progress: bool = False) -> Result:
    """Simulate, train, infer and report, into `out`. A stage whose inputs have not changed is not redone."""
    settings = settings or RunSettings()
    lenses = load_lenses(settings.lenses, settings.sample, settings.without)
    if settings.simulate.shard:
        raise QuadpkError("simulate.shard: is for `quadpk simulate`. Run the rest once every job has ended.")
    if settings.simulate.effective_rows and not settings.train.takes_annealing:
        raise QuadpkError("simulate.effective_rows: the KDE and train.priors cannot use annealed weights.")
    physics = settings.simulate.physics
    box = {
        name: bounds
        for name, bounds in settings.simulate.halos.parameters.items()
        if name not in physics.fixed
    }
    SampledModel.checked(settings.infer, physics, box).check_for_nuts()  # before hours are spent
    names = [lens.name for lens in lenses]
    plain = settings.simulate.model_copy(update={"effective_rows": None})
    for bank in simulate_banks(out, lenses, plain, progress=progress):
        while settings.simulate.realizations is None and (wanted := rows_wanted(bank)) > bank.row_count:
            larger = plain.model_copy(update={"realizations": wanted})
            simulate_banks(out, [bank.lens], larger, progress=progress)
        if effective_rows := _annealing_target(settings, bank):
            anneal_bank(bank, plain, effective_rows, progress)
    train_emulators(out, names, settings.train, progress=progress)
    result = sample_posterior(out, names, settings.infer, progress=progress)
    write_report(out, redo=False)
    return result


def _annealing_target(settings: RunSettings, bank: Bank) -> int | None:
    is_automatic = settings.simulate.realizations is None and settings.train.takes_annealing
    return settings.simulate.effective_rows or (
        math.ceil(effective_rows_wanted(odds_if_outliers(bank))) if is_automatic else None
    )


def rows_wanted(bank: Bank) -> int:
    """More than the bank has, if its lens's ABC weights are too rare for that many."""
    weights, odds = best_weights(bank), odds_if_outliers(bank)
    if not are_too_few(effective_rows := effective_sample_size(weights), odds):
        return len(weights)
    return min(rows_needed(len(weights), effective_rows, odds), MOST_AUTOMATIC_REALIZATIONS)
