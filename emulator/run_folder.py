"""The emulators of a run folder, and whether each is still that of its bank."""

from collections.abc import Iterable
from pathlib import Path

from quadpk.banks.annealed import Annealed, useful_annealing
from quadpk.banks.bank import Bank, bank_folders
from quadpk.banks.shards import shards_in
from quadpk.errors import QuadpkError
from quadpk.lenses.catalogue import LensSource
from quadpk.lenses.selection import Selection
from quadpk.settings import TrainSettings

from .likelihood import Emulator
from .store import load_emulator


def emulators_folder(run_folder: str | Path) -> Path:
    return Path(run_folder) / "emulators"


def annealing_for(bank: Bank, settings: TrainSettings) -> Annealed | None:
    return useful_annealing(bank) if settings.takes_annealing else None


def is_of_bank(emulator: Emulator, bank: Bank) -> bool:
    """Whether it was trained on these rows, with this photometry and these annealed weights."""
    annealed, passes = (
        annealing_for(bank, emulator.training),
        getattr(emulator.validation, "annealing_passes", 0),
    )
    made = emulator.bank_fingerprint, emulator.lens.photometry, passes
    return made == (bank.fingerprint, bank.lens.photometry, annealed.passes if annealed else 0)


def load_emulators(
    run_folder: str | Path, lenses: Iterable[LensSource] = (), without: Iterable[str] = ()
) -> list[Emulator]:
    """Those of the named lenses, or of all in `run_folder`. A bank whose emulator is missing or older is refused."""
    paths = {path.stem: path for path in emulators_folder(run_folder).glob("[!.]*.json")}
    train, banks, picked = (
        f"Run `quadpk train {run_folder}`",
        bank_folders(run_folder),
        Selection(lenses, without),
    )
    if not paths:
        raise QuadpkError(f"{run_folder}: holds no emulators. {train} first.")
    names = picked.names(sorted(paths.keys() | banks.keys()), f"{run_folder}: has no emulator")
    found = picked.kept(
        [load_emulator(paths[name]) if name in paths else Bank.open(banks[name]) for name in names]
    )
    if untrained := [item.lens.name for item in found if isinstance(item, Bank)]:
        raise QuadpkError(
            f"{run_folder}: has a bank but no emulator for {', '.join(untrained)}. {train}, or use --without."
        )
    emulators = [item for item in found if isinstance(item, Emulator)]
    for emulator in emulators:
        folder = banks.get(name := emulator.lens.name)
        if folder and shards_in(folder) and not is_of_bank(emulator, Bank.open(folder)):
            raise QuadpkError(f"{name}: its bank or photometry has changed since training. {train}.")
    return emulators
