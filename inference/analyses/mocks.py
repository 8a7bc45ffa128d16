"""Mock lens samples, from the simulator and never from an emulator."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from quadpk.banks.bank import SIMULATOR_VERSION, joined
from quadpk.emulator.likelihood import Emulator
from quadpk.errors import QuadpkError
from quadpk.inference.sampled_model import SampledModel
from quadpk.lenses.measurement import log_magnifications
from quadpk.progress import progress_bars
from quadpk.settings import MAX_REALIZATIONS, available_cores
from quadpk.simulate.compiling import ensure_cached
from quadpk.simulate.simulator import Simulator

_ROUND = 256  # truths drawn at once
_MOST_TRIES_A_MOCK = 5000


class Mocks(NamedTuple):
    quantiles: np.ndarray  # (mock, parameter): the truths
    log_mu: np.ndarray  # (mock, lens, 4)
    tried: int


def simulate_mocks(
    model: SampledModel, emulators: Sequence[Emulator], count: int, progress: bool = False
) -> Mocks:
    """Truths from the prior, each with one fresh realization of every lens. One unsolved lens discards them all."""
    if any(emulator.training.priors.given for emulator in emulators):
        raise QuadpkError("These emulators have narrowed priors, which the simulator does not draw from.")
    for emulator in emulators:
        if emulator.physics.imported or emulator.simulator_version != SIMULATOR_VERSION:
            raise QuadpkError(
                f"{emulator.lens.name}: another simulator made its bank, so quadpk cannot simulate its mocks."
            )
    physics = model.physics.model_copy(update={"seed": model.settings.seed})
    simulators = [Simulator(e.lens, physics, physics.halos(model.settings.model)) for e in emulators]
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
