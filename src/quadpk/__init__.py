"""The primordial power spectrum on sub-galactic scales, from the flux ratios of quadruply imaged quasars.

    lenses → simulate_banks → train_emulators → sample_posterior → write_report

Names load when first used, so that each stage imports only the heavy libraries that it needs.
"""

from typing import TYPE_CHECKING

__version__ = "0.1.0"

_HOMES = {
    "bank": ["Bank", "open_banks"],
    "catalogue": ["load_lens", "shipped_lenses"],
    "emulator.likelihood": ["Emulator", "JointLikelihood"],
    "emulator.store": ["load_emulators"],
    "emulator.training": ["train_emulators"],
    "errors": ["QuadpkError"],
    "inference.posterior": ["sample_posterior"],
    "inference.report": ["write_report"],
    "lens": ["Lens"],
    "pipeline": ["run"],
    "result": ["Result"],
    "settings": ["InferSettings", "RunSettings", "SimulateSettings", "TrainSettings", "load_run"],
    "simulate.audit": ["verify_banks"],
    "simulate.campaign": ["simulate_banks"],
    "simulate.realization": ["Realization", "rebuild_row"],
    "theory.mapping": ["map_spectrum"],
}

if TYPE_CHECKING:
    from .bank import Bank as Bank
    from .bank import open_banks as open_banks
    from .catalogue import load_lens as load_lens
    from .catalogue import shipped_lenses as shipped_lenses
    from .emulator.likelihood import Emulator as Emulator
    from .emulator.likelihood import JointLikelihood as JointLikelihood
    from .emulator.store import load_emulators as load_emulators
    from .emulator.training import train_emulators as train_emulators
    from .errors import QuadpkError as QuadpkError
    from .inference.posterior import sample_posterior as sample_posterior
    from .inference.report import write_report as write_report
    from .lens import Lens as Lens
    from .pipeline import run as run
    from .result import Result as Result
    from .settings import InferSettings as InferSettings
    from .settings import RunSettings as RunSettings
    from .settings import SimulateSettings as SimulateSettings
    from .settings import TrainSettings as TrainSettings
    from .settings import load_run as load_run
    from .simulate.audit import verify_banks as verify_banks
    from .simulate.campaign import simulate_banks as simulate_banks
    from .simulate.realization import Realization as Realization
    from .simulate.realization import rebuild_row as rebuild_row
    from .theory.mapping import map_spectrum as map_spectrum
else:
    __all__ = sorted(name for names in _HOMES.values() for name in names)

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f".{module}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
