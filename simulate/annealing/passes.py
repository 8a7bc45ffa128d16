"""Less noisy ABC weights for a lens that few rows fit, by sequential Monte Carlo (Del Moral et al. 2006).

Walkers start on the rows that fit if the measurement errors are widened. As the errors shrink to
their true size, each walker varies its galaxy, images and source, and shifts its halos on the sky.
No move changes the prior or the halo parameters. So the weight that a row's descendants end with
estimates the same mean as the row's own ABC weight does, and can stand in for it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, softmax

from quadpk.banks.annealed import Annealed, annealed_when_smaller, load_annealed, save_annealed
from quadpk.banks.bank import Bank, joined
from quadpk.lenses.measurement import Measurement, effective_sample_size
from quadpk.models.halo_model import KERNEL_LOG_MASSES
from quadpk.progress import progress_bars
from quadpk.settings import SimulateSettings
from quadpk.simulate.draws.priors import Priors
from quadpk.simulate.workers import Recipe, RowCost, Workers, simulator_of, start_workers

from .slices import shifting_halos, slice_step, varying_galaxy

WALKERS = 1000
_STARTING_ROWS = 1500  # effective ones, at the widest errors
_WIDEST = 100.0  # times the true errors
_FEWEST_STEPS, _MOST_STEPS = 4, 120
_ENOUGH_OF_LIMIT, _MOST_PASSES = 0.8, 20  # beyond these, a larger bank gains more than another pass
_LIMIT_MARGIN = 1.05  # a target this near the limit would take too many passes
_RESAMPLE_BELOW = 0.8  # of the walkers, in effective number
_BATCHES_PER_THREAD = 10  # walkers differ in cost
_HEAVY_BINS = KERNEL_LOG_MASSES[0, :-1] > np.log(
    3
)  # apart from the light ones, these can shift four times as far
_FIRST_SCALES = 0.3, 0.004, 0.001  # of the three kinds of move, for errors of the true size
_FIRST_TRIES_ACCEPTED, _ADAPTATION = 0.4, 4.0  # lenses need scales that differ tenfold, so each finds its own


def anneal_bank(bank: Bank, settings: SimulateSettings, effective_rows: int, progress: bool) -> None:
    """Add passes until the weights have `effective_rows`, or it is plain that they will not."""
    columns, measurement = bank.read(["row", *bank.weighing_columns]), Measurement(bank.lens)
    log_weights = measurement.log_weights(columns)
    rows, log_weights = (x[np.isfinite(log_weights)] for x in (columns["row"], log_weights))
    before, annealed = effective_sample_size(np.exp(log_weights)), load_annealed(bank)
    if before >= min(effective_rows, _starting_rows(log_weights)) or is_finished(annealed, effective_rows):
        return
    recipe = Recipe.of(bank.lens, settings)
    of_bank = {"row_count": bank.row_count, "effective_rows_before": before}
    priors, earlier = simulator_of(recipe).priors, annealed_when_smaller(bank)
    with start_workers(settings) as workers, progress_bars(progress) as bars:
        log_weights_of = _SimulatedLogWeights(workers, recipe, measurement)

        def one_pass(first_row: int, number: int) -> tuple[np.ndarray, np.ndarray]:
            if not (chosen := rows >= first_row).any():
                return rows[:0], log_weights[:0]
            rng, powers = np.random.default_rng([*priors.key, number]), _schedule(log_weights[chosen])
            return anneal(rows[chosen], log_weights[chosen], powers, priors, log_weights_of, rng)

        bar = bars.add_task(f"Annealing {bank.lens.name}", total=effective_rows)
        while not is_finished(annealed, effective_rows):
            bars.update(bar, completed=annealed.effective_rows)
            if earlier and not annealed.passes:
                annealed = earlier.with_new_rows(*one_pass(earlier.row_count, 0))
            else:
                annealed = annealed.with_pass(*one_pass(0, annealed.passes))
            save_annealed(bank, annealed.model_copy(update=of_bank))
        bars.remove_task(bar)


@dataclass
class _SimulatedLogWeights:
    workers: Workers
    recipe: Recipe
    measurement: Measurement
    cost: RowCost = field(default_factory=RowCost)

    def __call__(self, walkers: np.ndarray) -> np.ndarray:
        worthwhile = math.ceil(len(walkers) / self.cost.rows_in(self.workers.least_batch_s, until_timed=1))
        count = min(worthwhile, _BATCHES_PER_THREAD * self.workers.threads())
        futures = [self.workers.submit(self.recipe, batch) for batch in np.array_split(walkers, count)]
        batches, seconds = zip(*(future.result() for future in futures))
        self.cost.add(len(walkers), sum(seconds))
        return self.measurement.log_weights(joined(batches))


def is_finished(annealed: Annealed, effective_rows: int) -> bool:
    reached, share = annealed.effective_rows / effective_rows, annealed.share_of_limit
    is_out_of_reach = share > _ENOUGH_OF_LIMIT and reached < _LIMIT_MARGIN * share
    return reached >= 1 or is_out_of_reach or annealed.passes >= _MOST_PASSES


def _starting_rows(log_weights: np.ndarray) -> int:
    return min(_STARTING_ROWS, len(log_weights) // 2)


def _schedule(log_weights: np.ndarray) -> np.ndarray:
    """Powers of the ABC weight, up to 1. A power of 1/s² widens the errors s times."""

    def surplus(log_power: float) -> float:
        return effective_sample_size(softmax(np.exp(log_power) * log_weights)) - _starting_rows(log_weights)

    log_power = 0.0 if surplus(0) >= 0 else -2 * np.log(_WIDEST)
    if log_power and surplus(log_power) > 0:
        log_power = brentq(surplus, log_power, 0)
    return np.exp(np.linspace(log_power, 0, int(np.clip(5 * log_power**2, _FEWEST_STEPS, _MOST_STEPS)) + 1))


def anneal(
    rows: np.ndarray,
    log_weights: np.ndarray,
    powers: np.ndarray,
    priors: Priors,
    log_weights_of: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """One pass: each walker's row of origin, and its final weight."""
    chosen, log_shares = _resample(powers[0] * log_weights, rng)
    walkers = np.concatenate([priors.chance(range(row, row + 1)) for row in rows[chosen].tolist()])
    current, scales = log_weights[chosen], np.array(_FIRST_SCALES) / np.sqrt(powers[0])
    moves = (
        partial(varying_galaxy, priors),
        *(partial(shifting_halos, bins) for bins in (_HEAVY_BINS, ~_HEAVY_BINS)),
    )
    for step, (power, next_power) in enumerate(pairwise(powers)):
        kind = step % len(moves)
        line = moves[kind](walkers, scales[kind], rng)
        accepted = slice_step(walkers, current, power, line, log_weights_of, rng)
        scales[kind] = min(scales[kind] * np.exp(_ADAPTATION * (accepted - _FIRST_TRIES_ACCEPTED)), np.pi)
        log_shares += (next_power - power) * current
        if effective_sample_size(softmax(log_shares)) < _RESAMPLE_BELOW * WALKERS and next_power < 1:
            chosen, log_shares = _resample(log_shares, rng)
            walkers, current = walkers[chosen], current[chosen]
    return walkers["row"], np.exp(log_shares)


def _resample(log_shares: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Systematically, which keeps the most rows of origin: indices, and equal shares of the same total."""
    cumulative = np.cumsum(softmax(log_shares))
    chosen = np.searchsorted(cumulative, (np.arange(WALKERS) + rng.random()) / WALKERS * cumulative[-1])
    return chosen, np.full(WALKERS, logsumexp(log_shares) - np.log(WALKERS))
