"""What a user can choose, stage by stage. `run_file` reads these from TOML."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from .files.records import Record
from .lenses.lens import Galaxy
from .models.choices import (
    UNIFORM_PRIORS,
    HaloModelChoice,
    ModelChoice,
    as_choice,
    family_of,
    halo_model_of,
    needs_own_banks,
)
from .models.distributions import Prior
from .models.halo_model import HaloModel, Subhalos
from .models.q_s import Q_S, ConcentrationLaw
from .models.spaces import own_space, q_s_space
from .models.stamps import stamp
from .physics import FarHalos, Physics, PositionTolerance, Seed
from .theory.settings import HaloTheory, Theory

MAX_REALIZATIONS = 10**9
MAX_LENSES = 1000
MOST_ANNEALED_ROWS = 500
# With no number given, a bank gets the first, and `run` extends it as far as the second if it needs that.
DEFAULT_REALIZATIONS, MOST_AUTOMATIC_REALIZATIONS = 20_000, 100_000

Preset = Literal["default", "paper"]
Sample = Literal["gilman2022", "jwst"]
EmulatorKind = Literal["neural", "gp", "kde"]

PAPER_PHYSICS = {
    "galaxy": "gilman2022",
    "subhalos": "gilman2022",
    "concentration_law": "paper",
    "position_tolerance": "paper",
}


def usual_halo_theory(subhalos: Subhalos) -> HaloTheory:
    """The paper's halos come with the paper's theory, unless another is named."""
    return "benson-ludlow" if subhalos == "tidal" else "gilman2022"


def usual_far_halos(subhalos: Subhalos) -> FarHalos:
    return "merged" if subhalos == "tidal" else "each"


class SimulateSettings(Record):
    halo_model: HaloModelChoice = Q_S
    theory: Theory | None = None  # for a halo model that is a family of spectra
    seed: Seed = 0
    fixed: dict[str, float] = Field(default_factory=dict)
    galaxy: Galaxy = "weighted"
    subhalos: Subhalos = "tidal"
    concentration_law: ConcentrationLaw = "default"
    position_tolerance: PositionTolerance = "default"
    proposal: str | None = None  # None: the halo model's first
    far_halos: FarHalos | None = None  # None: merged, but for the paper's subhalos
    preset: Preset = "default"  # supplies the physics that is not given
    realizations: Annotated[int, Field(ge=1, le=MAX_REALIZATIONS)] | None = None
    effective_rows: Annotated[int, Field(ge=1, le=MOST_ANNEALED_ROWS)] | None = None  # to anneal up to
    workers: Annotated[int, Field(ge=1, le=1024)] | None = None  # None: every core
    scheduler: str | None = None  # a Dask scheduler's address
    shard: tuple[int, int] | None = None  # this job's number, from 1, and how many jobs there are

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, fields: Any) -> Any:
        is_paper = isinstance(fields, Mapping) and fields.get("preset") == "paper"
        if not is_paper:
            return fields
        unused = {"position_tolerance": "default"} if fields.get("galaxy") == "weighted" else {}
        return {**PAPER_PHYSICS, **unused, "proposal": "uniform", **fields}

    @field_validator("shard", mode="before")
    @classmethod
    def _split_shard(cls, given: Any) -> Any:
        return given.split("/") if isinstance(given, str) else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.shard and not 1 <= self.shard[0] <= self.shard[1]:
            raise ValueError("shard: I/N needs I from 1 to N, but is {}/{}".format(*self.shard))
        if self.shard and self.effective_rows:
            raise ValueError(
                "effective_rows: annealing needs the whole bank. Ask for it once every shard has ended"
            )
        if self.workers and self.scheduler:
            raise ValueError("workers: counts this machine's cores, and with a scheduler none is used")
        if self.galaxy == "weighted" and self.position_tolerance != "default":
            raise ValueError('position_tolerance: changes nothing unless galaxy = "gilman2022"')
        model = self.halos
        if self.proposal not in (None, "uniform", *model.proposals):
            choices = " or ".join([*model.proposals, "uniform"])
            raise ValueError(
                f"proposal: the halo model {model.name} is drawn by {choices}, not {self.proposal}"
            )
        changed = self.changed_fields & {"concentration_law"} | (self.theory or Theory()).changed_fields
        for name in sorted(changed - model.table_settings):
            raise ValueError(f"{name}: changes nothing in banks of the halo model {model.name}")
        if not np.isfinite(list(model.parameters.values())).all():
            raise ValueError(f"halo_model: {model.name} can be simulated only with a pivot of 1, 0.5 or 0.1")
        return self

    @property
    def _theory(self) -> Theory:
        given = (self.theory or Theory()).given_fields
        return Theory.model_validate({"halo_theory": usual_halo_theory(self.subhalos)} | given)

    @property
    def halos(self) -> HaloModel:
        model = halo_model_of(self.halo_model, self._theory, self.concentration_law, self.subhalos)
        assert model
        return model

    @property
    def physics(self) -> Physics:
        model = self.halos
        decided = {
            "halo_model": stamp(self.halo_model),
            "theory": self._theory if model.family else None,
            "proposal": self.proposal or next(iter(model.proposals), "uniform"),
            "far_halos": self.far_halos or usual_far_halos(self.subhalos),
        }
        return Physics.model_validate({name: x for name, x in self if name in Physics.model_fields} | decided)


class Narrowing(Record):
    """Factors on the priors that a bank was drawn from."""

    axis_ratio: Prior | None = None
    center_x: Prior | None = None
    center_y: Prior | None = None
    gamma: Prior | None = None
    shear: Prior | None = None
    source_fwhm_pc: Prior | None = None

    @model_validator(mode="after")
    def _has_width(self) -> Self:
        for name, prior in self.given.items():
            if prior.fixed is not None:
                raise ValueError(
                    f"{name}: no row has exactly that value. Give a range, or fix it when simulating"
                )
        return self

    @property
    def given(self) -> dict[str, Prior]:
        return {name: prior for name, prior in self if prior}


class TrainSettings(Record):
    emulator: EmulatorKind = "neural"
    priors: Narrowing = Field(default_factory=Narrowing)
    seed: Seed = 0

    @property
    def takes_annealing(self) -> bool:
        """The KDE and narrower priors need each row's own fluxes and galaxy."""
        return self.emulator != "kde" and not self.priors.given


class InferSettings(Theory):
    model: ModelChoice = "running"  # if it is not given, emulators of another halo model than q_s supply it
    priors: dict[str, Prior] = Field(default_factory=dict)
    smoothness: Annotated[float, Field(gt=0, le=2)] = (
        0.1  # dex by which a band leaves the line of the last two
    )
    chains: Annotated[int, Field(ge=2, le=64)] = 4
    warmup: Annotated[int, Field(ge=10, le=100_000)] = 500
    draws: Annotated[int, Field(ge=10, le=100_000)] = 1000
    seed: Seed = 0

    @model_validator(mode="after")
    def _has_priors(self) -> Self:
        if needs_own_banks(self.model) and (model := halo_model_of(self.model, self)):
            own_space(model, model.parameters, self.priors).with_outliers().resolved_priors(self.priors)
        elif self.model != UNIFORM_PRIORS:  # whose parameters are whatever the emulators have
            q_s_space(self.model, self, self.priors).with_outliers().resolved_priors(self.priors)
        return self

    @property
    def theory(self) -> Theory:
        return Theory(**{name: x for name, x in self.given_fields.items() if name in Theory.model_fields})

    def changed(self, **changes: Any) -> "InferSettings":
        return InferSettings.checked(self.given_fields | changes, "options")


class RunSettings(Record):
    preset: Preset = "default"
    sample: Sample = "gilman2022"
    lenses: Annotated[list[str], Field(max_length=MAX_LENSES)] = Field(
        default_factory=list
    )  # none: the sample
    without: list[str] = Field(default_factory=list)  # lenses, or their tags
    simulate: SimulateSettings = Field(default_factory=SimulateSettings)
    train: TrainSettings = Field(default_factory=TrainSettings)
    infer: InferSettings = Field(default_factory=InferSettings)

    @model_validator(mode="before")
    @classmethod
    def _share_between_stages(cls, fields: Any) -> Any:
        if not isinstance(fields, Mapping):
            return fields
        implied: dict[str, Any] = {}
        if fields.get("preset") == "paper":
            implied = {"simulate": {"preset": "paper"}, "train": {"emulator": "kde"}}
        simulate, infer = (_table(fields.get(stage)) for stage in ("simulate", "infer"))
        if needs_own_banks(model := as_choice(infer.get("model"))):
            implied = overridden(implied, {"simulate": {"halo_model": model}})
        if (halo_model := as_choice(simulate.get("halo_model", Q_S))) != Q_S:
            implied = overridden(implied, {"infer": {"model": halo_model}})
        if family_of(halo_model):
            theory = {name: infer[name] for name in Theory.model_fields if name in infer}
            implied = overridden(implied, {"simulate": {"theory": theory}})
        return overridden(implied, fields) if implied else fields


def _table(stage: Any) -> Mapping[str, Any]:
    if isinstance(stage, Record):
        return stage.given_fields
    return stage if isinstance(stage, Mapping) else {}


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def overridden(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Table by table. A change that is None is no change."""
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, SimulateSettings | TrainSettings | InferSettings | Theory):
            value = _table(value)
        if isinstance(value, Mapping) and isinstance(base.get(key, {}), Mapping):
            merged[key] = overridden(base.get(key, {}), value)
        elif value is not None and not isinstance(value, Mapping):
            merged[key] = value
    return merged
