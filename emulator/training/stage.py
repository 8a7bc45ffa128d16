"""The train stage: an emulator for each bank that lacks a current one."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from quadpk import __version__
from quadpk.banks.bank import Bank, open_banks
from quadpk.emulator.kinds.density import SHAPE
from quadpk.emulator.likelihood import Emulator
from quadpk.emulator.run_folder import emulators_folder, is_of_bank
from quadpk.emulator.store import load_emulator, save_emulator
from quadpk.files.storage import DamagedFileError, fingerprint
from quadpk.interrupts import interruptible
from quadpk.lenses.catalogue import LensSource
from quadpk.progress import progress_bars
from quadpk.settings import TrainSettings, available_cores

from .checkpoint import Checkpoint

_MOST_ROWS_AT_ONCE = 12_000_000  # about 2.5 GB


@interruptible()
def train_emulators(
    run_folder: str | Path,
    lenses: Iterable[LensSource] = (),
    settings: TrainSettings | None = None,
    *,
    without: Iterable[str] = (),
    progress: bool = False,
) -> list[Emulator]:
    """Train, validate and store an emulator for each named bank in `run_folder`, or for all of them.

    A lens that is given as a file or a `Lens` brings its photometry, which the bank keeps from then on.
    """
    settings, folder, stop = settings or TrainSettings(), emulators_folder(run_folder), threading.Event()
    banks = open_banks(run_folder, lenses, without)
    emulators = {bank.lens.name: kept for bank in banks if (kept := _of_same_rows(folder, bank, settings))}
    stale = [bank for bank in banks if not _is_current(emulators.get(bank.lens.name), bank, settings)]
    for bank in banks:
        if bank not in stale:
            bank.record_lens()
    if stale:
        from .one_lens import fit_emulator  # torch takes seconds to import

        def train(bank: Bank) -> Emulator:
            rows, earlier = bank.fingerprint, emulators.get(bank.lens.name)
            inputs = fingerprint([__version__, SHAPE, rows, settings.model_dump(exclude={"emulator"})])
            checkpoint = Checkpoint(folder, bank.lens.name, inputs, stop)
            network = earlier.fit.network if earlier else None
            emulator = replace(fit_emulator(bank, settings, None, network, checkpoint), bank_fingerprint=rows)
            bank.record_lens()  # only now, so that photometry that is refused replaces nothing
            save_emulator(emulator, folder)
            checkpoint.discard()
            return emulator

        at_once = max(min(len(stale), _MOST_ROWS_AT_ONCE // max(bank.row_count for bank in stale)), 1)
        with _a_core_for_each(at_once, stop) as pool, progress_bars(progress) as bars:
            for emulator in bars.track(pool.map(train, stale), len(stale), description="Training"):
                emulators[emulator.lens.name] = emulator
    return [emulators[bank.lens.name] for bank in banks]


def _is_current(emulator: Emulator | None, bank: Bank, settings: TrainSettings) -> bool:
    return bool(
        emulator
        and (emulator.lens, emulator.training) == (bank.lens, settings)
        and is_of_bank(emulator, bank)
    )


def _of_same_rows(folder: Path, bank: Bank, settings: TrainSettings) -> Emulator | None:
    """The stored one, if training would give its density again."""
    with suppress(FileNotFoundError, DamagedFileError):
        stored = load_emulator(folder / f"{bank.lens.name}.json")
        same_draws = stored.training.model_copy(update={"emulator": settings.emulator}) == settings
        same_shape = stored.fit.network is None or stored.fit.network.shape == SHAPE
        if same_draws and same_shape and stored.bank_fingerprint == bank.fingerprint:
            return stored
    return None


@contextmanager
def _a_core_for_each(lenses: int, stop: threading.Event) -> Iterator[ThreadPoolExecutor]:
    """These networks are too small for torch's own threads to help, so lenses train side by side."""
    import torch
    from threadpoolctl import threadpool_limits

    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(
        min(lenses, available_cores()), initializer=threadpool_limits, initargs=(1, "openmp")
    )
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield pool
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
