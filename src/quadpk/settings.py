"""What a user can choose, stage by stage. A run file is `RunSettings` in TOML."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from .halo_model import ConcentrationLaw
from .records import Range, Record, read_toml
from .theory import spectrum
from .theory.halos import MassFunction
from .theory.variance import DEFAULT_K_MAX_PER_MPC

MAX_REALIZATIONS = 10**9
MAX_LENSES = 1000
# With no number given, a bank gets the first, and `run` extends it as far as the second if it needs that.
DEFAULT_REALIZATIONS, MOST_AUTOMATIC_REALIZATIONS = 20_000, 100_000

Preset = Literal["default", "paper"]
EmulatorKind = Literal["neural", "gp", "kde"]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Physics(Record):
    """All that decides a bank's rows, beside its lens."""

    seed: Seed = 0
    fixed: dict[str, float] = Field(default_factory=dict)
    concentration_law: ConcentrationLaw = "default"
    position_tolerance: Literal["default", "paper"] = "default"
    proposal: Literal["focused", "uniform"] = "focused"


_PAPER_PHYSICS = {"concentration_law": "paper", "position_tolerance": "paper", "proposal": "uniform"}


class SimulateSettings(Physics):
    preset: Preset = "default"  # supplies the physics that is not given
    realizations: Annotated[int, Field(ge=1, le=MAX_REALIZATIONS)] | None = None
    workers: Annotated[int, Field(ge=1, le=1024)] | None = None  # None: every core

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, fields: Any) -> Any:
        is_paper = isinstance(fields, Mapping) and fields.get("preset") == "paper"
        return {**_PAPER_PHYSICS, **fields} if is_paper else fields

    @property
    def physics(self) -> Physics:
        return Physics(**{name: getattr(self, name) for name in Physics.model_fields})


class TrainSettings(Record):
    emulator: EmulatorKind = "neural"
    seed: Seed = 0


class Priors(Record):
    """Uniform ranges. A range that is left out is the standard one for the pivot."""

    n_s: Range | None = None
    a_run: Range | None = None
    b_run: Range | None = None


class MapSettings(Record):
    mass_function: MassFunction = "sheth-tormen"
    pivot: Annotated[float, Field(ge=0.01, le=5)] = 1.0  # 1/Mpc
    k_max: Annotated[float, Field(ge=1e3, le=1e6)] = DEFAULT_K_MAX_PER_MPC  # 1/Mpc


class InferSettings(MapSettings):
    sigma_sub: Annotated[float, Field(gt=0, le=0.125)] = 0.05  # ΛCDM's subhalo abundance, per kpc²
    priors: Priors = Field(default_factory=Priors)
    chains: Annotated[int, Field(ge=2, le=64)] = 4
    warmup: Annotated[int, Field(ge=10, le=100_000)] = 500
    draws: Annotated[int, Field(ge=10, le=100_000)] = 1000
    seed: Seed = 0

    @model_validator(mode="after")
    def _has_priors(self) -> Self:
        if self.pivot not in spectrum.PRIOR_HALF_WIDTHS and None in dict(self.priors).values():
            raise ValueError(
                f"pivot: only {', '.join(map(str, spectrum.PRIOR_HALF_WIDTHS))} have standard priors. "
                f"For {self.pivot}, give n_s, a_run and b_run under [infer.priors] in a run file"
            )
        for name, (low, high) in self.prior_ranges.items():
            if low == high:
                raise ValueError(f"priors.{name}: the range has no width")
        return self

    @property
    def prior_ranges(self) -> dict[str, tuple[float, float]]:
        half_widths = spectrum.PRIOR_HALF_WIDTHS.get(self.pivot, (0, 0, 0))
        return {
            name: getattr(self.priors, name) or (centre - half, centre + half)
            for name, centre, half in zip(spectrum.PARAMETERS, spectrum.LCDM, half_widths)
        }


class RunSettings(Record):
    preset: Preset = "default"
    lenses: Annotated[list[str], Field(max_length=MAX_LENSES)] = Field(default_factory=list)  # none: all
    simulate: SimulateSettings = Field(default_factory=SimulateSettings)
    train: TrainSettings = Field(default_factory=TrainSettings)
    infer: InferSettings = Field(default_factory=InferSettings)

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, fields: Any) -> Any:
        if not isinstance(fields, Mapping) or fields.get("preset") != "paper":
            return fields
        return _overridden({"simulate": {"preset": "paper"}, "train": {"emulator": "kde"}}, fields)


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _overridden(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(base.get(key, {}), Mapping):
            merged[key] = _overridden(base.get(key, {}), value)
        elif value is not None and not isinstance(value, Mapping):
            merged[key] = value
    return merged


def load_run(path: str | Path | None = None, overrides: Mapping[str, Any] | None = None) -> RunSettings:
    """Read a run file. Overrides that are None are ignored. Its lens files are relative to it."""
    fields = {} if path is None else read_toml(Path(path))
    if path is not None:
        lenses = RunSettings.checked(fields, path).lenses
        fields["lenses"] = [str(Path(path).parent / x) if x.lower().endswith(".toml") else x for x in lenses]
    return RunSettings.checked(_overridden(fields, overrides or {}), "options")
