"""The train stage: an emulator for each bank that lacks a current one."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from ..bank import Bank, open_banks
from ..progress import progress_bars
from ..settings import TrainSettings, available_cores
from .likelihood import Emulator
from .store import DamagedEmulatorError, emulators_folder, load_emulator, save_emulator


def train_emulators(
    run_folder: str | Path,
    lenses: Iterable[str] = (),
    settings: TrainSettings | None = None,
    *,
    progress: bool = False,
) -> list[Emulator]:
    """Train, validate and store an emulator for each named bank in `run_folder`, or for all of them."""
    settings, folder, banks = (
        settings or TrainSettings(),
        emulators_folder(run_folder),
        open_banks(run_folder, lenses),
    )
    emulators = {
        bank.lens.name: kept for bank in banks if (kept := _of_same_rows(folder, bank, settings.seed))
    }
    current = [emulator.lens for emulator in emulators.values() if emulator.kind == settings.emulator]
    if stale := [bank for bank in banks if bank.lens not in current]:
        from .fitting import fit_emulator  # torch takes seconds to import

        def train(bank: Bank) -> Emulator:
            fingerprint, earlier = bank.fingerprint, emulators.get(bank.lens.name)
            emulator = fit_emulator(bank, settings, earlier=earlier.arrays if earlier else None)
            emulator = replace(emulator, bank_fingerprint=fingerprint)
            save_emulator(emulator, folder)
            return emulator

        with _a_core_for_each(len(stale)) as pool, progress_bars(progress) as bars:
            for emulator in bars.track(pool.map(train, stale), len(stale), description="Training"):
                emulators[emulator.lens.name] = emulator
    return [emulators[bank.lens.name] for bank in banks]


def _of_same_rows(folder: Path, bank: Bank, seed: int) -> Emulator | None:
    with suppress(FileNotFoundError, DamagedEmulatorError):
        stored = load_emulator(folder / f"{bank.lens.name}.json")
        if (stored.bank_fingerprint, stored.seed) == (bank.fingerprint, seed):
            return stored
    return None


@contextmanager
def _a_core_for_each(lenses: int) -> Iterator[ThreadPoolExecutor]:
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
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
