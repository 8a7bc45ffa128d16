"""Where batches of rows are simulated: on this machine's threads, or on a Dask cluster."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from quadpk import __version__
from quadpk.banks.bank import SIMULATOR_VERSION
from quadpk.errors import QuadpkError
from quadpk.lenses.lens import Lens
from quadpk.models.choices import HaloModelChoice
from quadpk.settings import MAX_LENSES, Physics, SimulateSettings, available_cores

from .compiling import ensure_cached
from .simulator import Simulator

_CONNECTION_TIMEOUT_S = 20
_RECOUNT_AFTER_S = 5.0


@dataclass(frozen=True)
class Recipe:
    """All that a worker needs to simulate a lens. Rows come back as arrays, so it needs no disk."""

    lens_json: str
    physics_json: str
    halo_model: HaloModelChoice = field(compare=False)  # `physics_json` has its label
    version: str = f"{__version__} with simulator {SIMULATOR_VERSION}"

    @classmethod
    def of(cls, lens: Lens, settings: SimulateSettings) -> "Recipe":
        return cls(lens.model_dump_json(), settings.physics.model_dump_json(), settings.halo_model)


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


class Workers(NamedTuple):
    submit: Callable[[Recipe, range | np.ndarray], Any]  # gives a future of `simulate_batch`
    threads: Callable[[], int]
    batch_s: float  # long enough to hide the overheads, short enough to stop promptly
    most_batch_rows: int


@contextmanager
def start_workers(settings: SimulateSettings) -> Iterator[Workers]:
    if settings.scheduler:
        with _dask_client(settings.scheduler) as client:

            @lru_cache(1)
            def threads(_: int) -> int:  # a queue's workers may start later
                return max(sum(client.nthreads().values()), 1)

            yield Workers(
                lambda *batch: client.submit(simulate_batch, *batch, pure=False),
                lambda: threads(int(time.monotonic() / _RECOUNT_AFTER_S)),
                batch_s=1.0,
                most_batch_rows=1250,
            )
        return
    ensure_cached()  # here, where Ctrl-C reaches it
    count = settings.workers or available_cores()
    pool = ThreadPoolExecutor(count)
    try:
        yield Workers(lambda *batch: pool.submit(simulate_batch, *batch), lambda: count, 0.5, 500)
    finally:
        pool.shutdown(cancel_futures=True)


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise QuadpkError('scheduler: this needs Dask. Install it with `pip install ".[dask]"`.') from None
    try:
        return Client(address, timeout=_CONNECTION_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise QuadpkError(f"scheduler: no Dask scheduler answers at {address} ({error}).") from None
