"""Where batches of rows are simulated: on this machine's threads, or on a Dask cluster."""

import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from quadpk import __version__
from quadpk.banks.bank import SIMULATOR_VERSION
from quadpk.errors import QuadpkError
from quadpk.lenses.lens import Lens
from quadpk.models.choices import HaloModelChoice
from quadpk.physics import Physics
from quadpk.settings import MAX_LENSES, SimulateSettings, available_cores

from .compiling import ensure_cached
from .simulator import Simulator

_RECOUNT_AFTER_S = 5.0


@dataclass(frozen=True)
class Recipe:
    """All that a worker needs to simulate a lens. Rows come back as arrays, so it needs no disk."""

    lens_json: str
    physics_json: str
    halo_model: HaloModelChoice = field(compare=False)  # `physics_json` has its stamp
    version: str = f"{__version__} with simulator {SIMULATOR_VERSION}"

    @classmethod
    def of(cls, lens: Lens, settings: SimulateSettings) -> "Recipe":
        return cls(lens.model_dump_json(), settings.physics.model_dump_json(), settings.halo_model)

    @property
    def lens_name(self) -> str:
        return json.loads(self.lens_json)["name"]


@lru_cache(MAX_LENSES)
def simulator_of(recipe: Recipe) -> Simulator:
    if recipe.version != Recipe.version:
        raise QuadpkError(
            f"A worker has quadpk {Recipe.version}, not {recipe.version}. Install the same on all."
        )
    physics = Physics.model_validate_json(recipe.physics_json)
    return Simulator(Lens.model_validate_json(recipe.lens_json), physics, physics.halos(recipe.halo_model))


def simulate_batch(recipe: Recipe, rows: range | np.ndarray) -> tuple[dict[str, np.ndarray], float]:
    """The rows' columns, and the CPU seconds that they took."""
    simulator, start = simulator_of(recipe), time.thread_time()
    return simulator.columns(rows), time.thread_time() - start


@dataclass
class RowCost:
    """A running estimate of the CPU time that one lens's rows take."""

    seconds_a_row: float | None = None

    def add(self, rows: int, seconds: float) -> None:
        latest = seconds / rows + 1e-9
        self.seconds_a_row = 0.7 * (self.seconds_a_row or latest) + 0.3 * latest

    def rows_in(self, seconds: float, until_timed: int) -> int:
        return int(seconds / self.seconds_a_row) + 1 if self.seconds_a_row else until_timed


class Workers(NamedTuple):
    submit: Callable[[Recipe, range | np.ndarray], Any]  # gives a future of `simulate_batch`
    threads: Callable[[], int]
    least_batch_s: float  # a shorter batch spends much of its time in Python
    batch_s: float  # long enough to hide the overheads, short enough to stop promptly
    most_batch_rows: int


def start_workers(settings: SimulateSettings) -> AbstractContextManager[Workers]:
    if settings.scheduler:
        return _on_dask(settings.scheduler)
    return _on_threads(settings.workers or available_cores())


@contextmanager
def _on_threads(count: int) -> Iterator[Workers]:
    ensure_cached()  # here, where Ctrl-C reaches it
    pool = ThreadPoolExecutor(count)
    try:
        yield Workers(
            lambda *batch: pool.submit(simulate_batch, *batch),
            lambda: count,
            least_batch_s=0.02,
            batch_s=0.5,
            most_batch_rows=500,
        )
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _on_dask(address: str) -> Iterator[Workers]:
    from .dask_cluster import Cluster, PersistentTask

    def submit(recipe: Recipe, rows: range | np.ndarray) -> PersistentTask:
        batch = f"from row {rows[0]}" if isinstance(rows, range) else "of annealing's walkers"
        return PersistentTask(cluster, f"{recipe.lens_name}, the batch {batch}", simulate_batch, recipe, rows)

    @lru_cache(1)
    def threads_during(_period: int) -> int:  # a queue's workers may start later
        return max(cluster.threads(), 1)

    def threads() -> int:
        return threads_during(int(time.monotonic() / _RECOUNT_AFTER_S))

    with closing(Cluster(address)) as cluster:
        yield Workers(submit, threads, least_batch_s=0.1, batch_s=1.0, most_batch_rows=1250)
