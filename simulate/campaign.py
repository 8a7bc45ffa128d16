"""The simulate stage: fill banks with whichever of their rows are missing."""

import heapq
import shutil
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rich.progress import Progress

from quadpk.arrays import Columns
from quadpk.banks.bank import Bank, banks_folder, joined
from quadpk.errors import QuadpkError
from quadpk.interrupts import interruptible
from quadpk.lenses.catalogue import LensSource, load_lenses
from quadpk.models.stamps import is_users
from quadpk.progress import progress_bars
from quadpk.settings import DEFAULT_REALIZATIONS, SimulateSettings
from quadpk.simulate.annealing.passes import anneal_bank

from .draws.halo_parameters import HaloParameters
from .lens_check import refuse_faulty
from .smooth import refuse_names_of_columns
from .workers import Recipe, RowCost, Workers, simulate_batch, simulator_of, start_workers

SHARD_ROWS = 5000
LONGEST_UNSAVED_S = 20.0  # slow rows go into shorter shards
_FIRST_BATCH_ROWS = 8
_TIMED_ROWS, _TIMED_S = 600, 2.0
_FEWEST_BYTES_A_ROW = 80
_COMPRESSION = 0.8


@dataclass
class _Job:
    bank: Bank
    recipe: Recipe
    missing: list[range]
    number: int
    share: tuple[int, int]
    cost: RowCost = field(default_factory=RowCost)

    def blocks(self) -> Iterator[tuple[int, int, range]]:
        """The missing rows of this job's share, cut at multiples of a shard."""
        for gap in self.missing:
            for block in range(gap.start // SHARD_ROWS, -(-gap.stop // SHARD_ROWS)):
                if (block + self.number) % self.share[1] == self.share[0] - 1:
                    start, stop = max(block * SHARD_ROWS, gap.start), min((block + 1) * SHARD_ROWS, gap.stop)
                    yield start, self.number, range(start, stop)

    @property
    def row_count(self) -> int:
        return sum(map(len, self.missing if self.share[1] == 1 else (rows for *_, rows in self.blocks())))


def _plan(out: str | Path, lenses: Iterable[LensSource], settings: SimulateSettings) -> list[_Job]:
    jobs, physics = [], settings.physics
    for number, lens in enumerate(load_lenses(lenses)):
        lens = lens.under(physics.galaxy)
        if is_users(physics.halo_model):
            refuse_names_of_columns(settings.halos, lens)
        recipe = Recipe.of(lens, settings)
        bank = Bank(
            banks_folder(out) / lens.name, lens, physics, HaloParameters(settings.halos, physics).varied
        ).with_its_shards()
        missing = bank.missing_rows(settings.realizations or DEFAULT_REALIZATIONS)
        jobs.append(_Job(bank, recipe, missing, number, settings.shard or (1, 1)))
    return jobs


@interruptible()
def simulate_banks(
    out: str | Path,
    lenses: Iterable[LensSource] = (),
    settings: SimulateSettings | None = None,
    *,
    progress: bool = False,
) -> list[Bank]:
    """Bring each lens's bank under `out` up to `settings.realizations` rows. No lenses means the paper's eleven.

    With `settings.effective_rows`, a bank whose ABC weights have fewer is then annealed.
    The rows are the same whatever the workers, and however often the run is cut and resumed.
    """
    settings = settings or SimulateSettings()
    jobs = _plan(out, lenses, settings)
    total = sum(job.row_count for job in jobs)
    free_bytes = shutil.disk_usage(
        next(x for x in (Path(out), *Path(out).resolve().parents) if x.exists())
    ).free
    if total * _FEWEST_BYTES_A_ROW > free_bytes:
        raise QuadpkError(
            f"{out}: {total:,} more realizations need over {total * _FEWEST_BYTES_A_ROW / 1e9:.3g} GB, "
            f"and its disk has {free_bytes / 1e9:.3g} GB free."
        )
    for job in jobs:
        simulator_of(job.recipe)  # which refuses what it cannot draw
        refuse_faulty(job.bank.lens)
    for job in jobs:
        job.bank.record_lens()
    if total:
        with start_workers(settings) as workers, progress_bars(progress) as bars:
            _fill(jobs, total, workers, bars)
    if settings.effective_rows:
        for job in jobs:
            anneal_bank(job.bank, settings, settings.effective_rows, progress)
    return [job.bank for job in jobs]


def _fill(jobs: list[_Job], total: int, workers: Workers, bars: Progress) -> None:
    bar = bars.add_task(
        "Simulating" if len(jobs) > 1 else f"Simulating {jobs[0].bank.lens.name}", total=total
    )
    parts, saved_at = [], time.monotonic()
    for job, columns, ends_block in _finished_batches(jobs, workers):
        parts.append(columns)
        bars.advance(bar, len(columns["row"]))
        if ends_block or time.monotonic() - saved_at > LONGEST_UNSAVED_S:
            job.bank.write(range(parts[0]["row"][0], columns["row"][-1] + 1), joined(parts))
            parts, saved_at = [], time.monotonic()


def _finished_batches(jobs: list[_Job], workers: Workers) -> Iterator[tuple[_Job, Columns, bool]]:
    """In order. Lenses take turns, so that the estimate of the time left is fair."""
    pending: deque[tuple[_Job, Any, bool]] = deque()

    def oldest() -> tuple[_Job, Columns, bool]:
        job, future, ends_block = pending.popleft()
        columns, seconds = future.result()
        job.cost.add(len(columns["row"]), seconds)
        return job, columns, ends_block

    for _, number, rows in heapq.merge(*(job.blocks() for job in jobs)):
        job = jobs[number]
        while rows:
            size = job.cost.rows_in(workers.batch_s, until_timed=_FIRST_BATCH_ROWS)
            batch, rows = (
                rows[: min(size, workers.most_batch_rows)],
                rows[min(size, workers.most_batch_rows) :],
            )
            pending.append((job, workers.submit(job.recipe, batch), not rows))
            while len(pending) > 4 * workers.threads():
                yield oldest()
    while pending:
        yield oldest()


class Estimate(NamedTuple):
    lens: str
    rows: int  # still to simulate
    cpu_hours: float
    disk_gb: float


def estimate_campaign(
    out: str | Path, lenses: Iterable[LensSource] = (), settings: SimulateSettings | None = None
) -> list[Estimate]:
    """What `simulate_banks` would need, from a few hundred rows of each lens. Nothing is written."""
    estimates = []
    for job in _plan(out, lenses, settings or SimulateSettings()):
        columns, _ = simulate_batch(job.recipe, range(1))
        timed, seconds = 0, 0.0
        while timed < _TIMED_ROWS and seconds < _TIMED_S:
            rows = range(timed, timed + min(timed + _FIRST_BATCH_ROWS, 100))
            timed, seconds = rows.stop, seconds + simulate_batch(job.recipe, rows)[1]
        row_bytes, count = _COMPRESSION * sum(column.nbytes for column in columns.values()), job.row_count
        estimates.append(
            Estimate(job.bank.lens.name, count, count * seconds / timed / 3600, count * row_bytes / 1e9)
        )
    return estimates
