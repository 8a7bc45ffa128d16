"""Every stage in turn."""

from pathlib import Path

from .catalogue import load_lenses
from .emulator.training import train_emulators
from .inference.posterior import sample_posterior
from .inference.report import write_report
from .result import REPORT_FILE, Result
from .settings import RunSettings
from .simulate.campaign import simulate_banks


def run(out: str | Path, settings: RunSettings | None = None, *, progress: bool = False) -> Result:
    """Simulate, train, infer and report, into `out`. A stage whose inputs have not changed is not redone."""
    settings = settings or RunSettings()
    lenses = load_lenses(settings.lenses)
    names = [lens.name for lens in lenses]
    simulate_banks(out, lenses, settings.simulate, progress=progress)
    train_emulators(out, names, settings.train, progress=progress)
    result = sample_posterior(out, names, settings.infer, progress=progress)
    if not (result.folder / REPORT_FILE).exists():
        write_report(out)
    return result
