"""A Dask cluster whose workers may be pre-empted, and whose scheduler may be lost."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from quadpk.errors import QuadpkError

try:
    from distributed import Client, KilledWorker
    from distributed.comm import CommClosedError
except ImportError:
    raise QuadpkError('scheduler: this needs Dask. Install it with `pip install ".[dask]"`.') from None

CONNECTION_TIMEOUT_S = 20
# Dask itself gives a task up after four. A queue can take back more than that while one batch waits.
MOST_LOST_WORKERS = 12
_RESUME = "Finished rows are kept, up to the last save: run the same command again to resume."


class Cluster:
    def __init__(self, address: str) -> None:
        self._address = address
        try:
            self._client = Client(address, timeout=CONNECTION_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise QuadpkError(f"scheduler: no Dask scheduler answers at {address} ({error}).") from None

    def close(self) -> None:
        """A client that is trying to reconnect would log a traceback as it stops."""
        log, is_connected = logging.getLogger("distributed.client"), self._client.status == "running"
        was_disabled, log.disabled = log.disabled, log.disabled or not is_connected
        try:
            self._client.close()
        finally:
            log.disabled = was_disabled

    @contextmanager
    def naming_a_lost_scheduler(self) -> Iterator[None]:
        """Dask reports it in many ways. An error that a task raised leaves the connection open."""
        try:
            yield
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
                raise
            raise QuadpkError(f"scheduler: the connection to {self._address} was lost. {_RESUME}") from None

    def threads(self) -> int:
        with self.naming_a_lost_scheduler():
            return sum(self._client.nthreads().values())

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self.naming_a_lost_scheduler():
            return self._client.submit(function, *arguments, pure=False)


class PersistentTask:
    """A future that is submitted again when Dask gives it up. `name` says what it is, in a message."""

    def __init__(self, cluster: Cluster, name: str, *call: Any) -> None:
        self._cluster, self._name, self._call = cluster, name, call
        self._future, self._lost_workers = cluster.submit(*call), 0

    def result(self) -> Any:
        while self._lost_workers < MOST_LOST_WORKERS:
            try:
                with self._cluster.naming_a_lost_scheduler():
                    return self._future.result()
            except KilledWorker as error:
                self._lost_workers += error.allowed_failures + 1
                if self._lost_workers < MOST_LOST_WORKERS:
                    self._future = self._cluster.submit(*self._call)
        raise QuadpkError(
            f"{self._name}: {self._lost_workers} Dask workers in turn died while they held it. See their logs: "
            f"they may need more memory or a longer time limit. {_RESUME}"
        )
