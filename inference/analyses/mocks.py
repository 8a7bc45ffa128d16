"""Mock lens samples, from the simulator and never from an emulator."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from quadpk.banks.bank import SIMULATOR_VERSION, joined
from quadpk.emulator.likelihood import Emulator
from quadpk.errors import QuadpkError
from quadpk.inference.sampled_model import SampledModel
from quadpk.lenses.measurement import log_magnifications
from quadpk.lenses.weights import LOG_WEIGHT, OUTLIER_SCATTER
from quadpk.models.spaces import OUTLIER_SHARE
from quadpk.progress import progress_bars
from quadpk.settings import MAX_REALIZATIONS, available_cores, usual_far_halos
from quadpk.simulate.compiling import ensure_cached
from quadpk.simulate.simulator import Simulator

_ROUND = 256  # truths drawn at once
_MOST_TRIES_A_MOCK = 5000
_CANDIDATES = 100  # weighted rows, of which a mock picks one


class Mocks(NamedTuple):
    quantiles: np.ndarray  # (mock, parameter): the truths
    log_mu: np.ndarray  # (mock, lens, 4)
    tried: int


def simulate_mocks(
    model: SampledModel, emulators: Sequence[Emulator], count: int, progress: bool = False
) -> Mocks:
    """Truths from the prior, each with one fresh realization of every lens.

    With the paper's galaxy, one unsolved lens discards them all. With the weighted one, no truth is discarded.
    """
    if any(emulator.training.priors.given for emulator in emulators):
        raise QuadpkError("These emulators have narrowed priors, which the simulator does not draw from.")
    for emulator in emulators:
        if emulator.physics.imported or emulator.simulator_version != SIMULATOR_VERSION:
            raise QuadpkError(
                f"{emulator.lens.name}: another simulator made its bank, so quadpk cannot simulate its mocks."
            )
    sampling = {"seed": model.settings.seed, "far_halos": usual_far_halos(model.physics.subhalos)}
    physics = model.physics.model_copy(update=sampling)
    simulators = [Simulator(e.lens, physics, physics.halos(model.settings.model)) for e in emulators]
    if physics.galaxy == "weighted":
        return _weighted_mocks(model, simulators, count, progress)
    # Those that fail most often go first, since a failure ends the mock.
    order = np.argsort(
        [e.validation.solved_fraction if e.validation else 1 for e in emulators], kind="stable"
    )
    ensure_cached()
    rounds: list[dict[str, np.ndarray]] = []
    workers, found = available_cores(), 0
    with ThreadPoolExecutor(workers) as pool, progress_bars(progress) as bars:
        bar = bars.add_task("Simulating mocks", total=count)
        while found < count:
            if len(rounds) * _ROUND > _MOST_TRIES_A_MOCK * (found + 10):
                raise QuadpkError(
                    f"Only {found} of {len(rounds) * _ROUND:,} mocks had every lens solved. Use fewer lenses."
                )
            rounds += pool.map(
                partial(_round, model, simulators, order), range(len(rounds), len(rounds) + workers)
            )
            found = sum(len(kept["number"]) for kept in rounds)
            bars.update(bar, completed=min(found, count))
    mocks = joined(rounds)
    return Mocks(mocks["quantiles"][:count], mocks["log_mu"][:count], int(mocks["number"][count - 1]) + 1)


def _weighted_mocks(
    model: SampledModel, simulators: Sequence[Simulator], count: int, progress: bool
) -> Mocks:
    quantiles = np.random.default_rng([model.settings.seed, 0]).random((count, len(model.sampled)))
    values = model.values(quantiles)
    halos, shares = model.halos_at_points(values)[0], values.get(OUTLIER_SHARE, np.zeros(count))

    def mock(number: int) -> list[np.ndarray]:
        rng, log_mu = np.random.default_rng([model.settings.seed, number, 1]), []
        for simulator in simulators:
            is_outlier = rng.random() < shares[number]
            truth = (
                model.lcdm_halos if is_outlier and model.lcdm_halos else dict(zip(model.box, halos[number]))
            )
            log_mu.append(
                _picked(simulator, truth, number, rng) + is_outlier * rng.normal(0, OUTLIER_SCATTER, 4)
            )
        return log_mu

    with ThreadPoolExecutor(available_cores()) as pool, progress_bars(progress) as bars:
        try:
            found = list(bars.track(pool.map(mock, range(count)), count, description="Simulating mocks"))
        finally:
            pool.shutdown(cancel_futures=True)
    return Mocks(quantiles, np.array(found), count)


def _picked(
    simulator: Simulator, truth: Mapping[str, float], number: int, rng: np.random.Generator
) -> np.ndarray:
    """ln μ of one of the mock's own rows, in proportion to their weights."""
    given, first = (
        {name: np.full(_CANDIDATES, x) for name, x in truth.items()},
        MAX_REALIZATIONS + number * _MOST_TRIES_A_MOCK,
    )
    for start in range(first, first + _MOST_TRIES_A_MOCK, _CANDIDATES):
        columns = simulator.columns(range(start, start + _CANDIDATES), given)
        if np.isfinite(columns[LOG_WEIGHT]).any():
            return log_magnifications(columns, simulator.lens)[
                np.argmax(columns[LOG_WEIGHT] + rng.gumbel(size=_CANDIDATES))
            ]
    raise QuadpkError(f"{simulator.lens.name}: none of {_MOST_TRIES_A_MOCK} rows has any weight at {truth}.")


def _round(
    model: SampledModel, simulators: Sequence[Simulator], order: np.ndarray, number: int
) -> dict[str, np.ndarray]:
    quantiles = np.random.default_rng([model.settings.seed, number]).random((_ROUND, len(model.sampled)))
    halos, _ = model.halos_at_points(model.values(quantiles))
    first_row = MAX_REALIZATIONS + number * _ROUND  # past those of any bank
    alive, log_mu = np.arange(_ROUND), np.zeros((_ROUND, len(simulators), 4))
    for index in order:
        if len(alive):
            simulator = simulators[index]
            columns = simulator.columns(
                range(first_row, first_row + len(alive)), dict(zip(model.box, halos[alive].T))
            )
            log_mu[alive, index] = log_magnifications(columns, simulator.lens)
            alive = alive[columns["solved"]]
    return {"number": number * _ROUND + alive, "quantiles": quantiles[alive], "log_mu": log_mu[alive]}
