"""The simulate stage: fill banks, on every core, with whichever of their rows are missing."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from ..bank import Bank, banks_folder
from ..catalogue import load_lenses
from ..lens import Lens
from ..progress import progress_bars
from ..settings import DEFAULT_REALIZATIONS, SimulateSettings, available_cores
from .simulator import Simulator

SHARD_ROWS = 5000
_BATCH_ROWS = 500  # long enough to hide NumPy's overheads, short enough to stop promptly


def simulate_banks(
    out: str | Path,
    lenses: Iterable[str | Path | Lens] = (),
    settings: SimulateSettings | None = None,
    *,
    progress: bool = False,
) -> list[Bank]:
    """Bring each lens's bank under `out` up to `settings.realizations` rows. No lenses means all shipped ones.

    The rows are the same whatever the number of workers, and however often the run is cut and resumed.
    """
    settings = settings or SimulateSettings()
    banks, shards = [], []
    for lens in load_lenses(lenses):
        simulator = Simulator(lens, settings.physics)
        bank = Bank(banks_folder(out) / lens.name, lens, settings.physics, simulator.priors.parameters)
        bank.check_shards()
        banks.append(bank)
        gaps = bank.missing_rows(settings.realizations or DEFAULT_REALIZATIONS)
        shards += [(simulator, bank, rows) for gap in gaps for rows in _split(gap, SHARD_ROWS)]
    for bank in banks:
        bank.record_lens()
    shards.sort(key=lambda shard: shard[2].start)  # lenses take turns, so the estimate of time left is fair

    batches = ((simulator, batch) for simulator, _, rows in shards for batch in _split(rows, _BATCH_ROWS))
    workers = settings.workers or available_cores()
    pool = ThreadPoolExecutor(workers)
    try:
        label = "Simulating" if len(banks) > 1 else f"Simulating {banks[0].lens.name}"
        with progress_bars(progress and bool(shards)) as bars:
            bar = bars.add_task(label, total=sum(len(rows) for _, _, rows in shards))
            finished = _in_order((pool.submit(s.columns, rows) for s, rows in batches), ahead=4 * workers)
            for _, bank, rows in shards:
                parts = []
                for batch in _split(rows, _BATCH_ROWS):
                    parts.append(next(finished))
                    bars.advance(bar, len(batch))
                bank.write(rows, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    finally:
        pool.shutdown(cancel_futures=True)
    return banks


def _split(rows: range, size: int) -> list[range]:
    """At multiples of `size`."""
    edges = [rows.start, *range(rows.start // size * size + size, rows.stop, size), rows.stop]
    return [range(start, stop) for start, stop in pairwise(edges)]


def _in_order(submissions: Iterator[Future], ahead: int) -> Iterator[dict[str, np.ndarray]]:
    pending = deque(islice(submissions, ahead))
    while pending:
        pending.extend(islice(submissions, 1))
        yield pending.popleft().result()
