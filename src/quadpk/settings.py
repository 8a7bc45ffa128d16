"""What a user can choose, stage by stage. A run file is `RunSettings` in TOML."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from quadpk.files.records import Record, read_toml
from quadpk.models.choices import Q_S, WARM, HaloModelChoice, ModelChoice, family_of, label, resolve_priors
from quadpk.models.direct import SpectrumHalos
from quadpk.models.distributions import Prior
from quadpk.models.halo_model import ConcentrationLaw, HaloModel, PowerLawHalos
from quadpk.models.warm import WarmHalos
from quadpk.theory.families import Family
from quadpk.theory.halos import MassFunction
from quadpk.theory.variance import DEFAULT_K_MAX_PER_MPC

from .errors import QuadpkError
from .theory import spectrum

MAX_REALIZATIONS = 10**9
MAX_LENSES = 1000
MOST_ANNEALED_ROWS = 500
# With no number given, a bank gets the first, and `run` extends it as far as the second if it needs that.
DEFAULT_REALIZATIONS, MOST_AUTOMATIC_REALIZATIONS = 20_000, 100_000

Preset = Literal["default", "paper"]
Sample = Literal["gilman2022", "jwst"]
EmulatorKind = Literal["neural", "gp", "kde"]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class MapSettings(Record):
    mass_function: MassFunction = "sheth-tormen"
    pivot: Annotated[float, Field(ge=0.01, le=5)] = 1.0  # 1/Mpc
    k_max: Annotated[float, Field(ge=1e3, le=1e6)] = DEFAULT_K_MAX_PER_MPC  # 1/Mpc


class Theory(MapSettings):
    """All that stands between a spectrum and its halos."""

    sigma_sub: Annotated[float, Field(gt=0, le=0.125)] = 0.05  # ΛCDM's subhalo abundance, per kpc²


class _Drawing(Record):
    seed: Seed = 0
    fixed: dict[str, float] = Field(default_factory=dict)
    concentration_law: ConcentrationLaw = "default"
    position_tolerance: Literal["default", "paper"] = "default"
    proposal: Literal["focused", "lean", "deep", "uniform"] = "focused"
    theory: Theory | None = None  # for a halo model that is a family of spectra


class Origin(Record):
    """Of a bank that another program made."""

    program: str
    digest: str
    tried: int | None = None  # realizations drawn, if only those near the data were kept


class Physics(_Drawing):
    """All that decides a bank's rows, beside its lens."""

    halo_model: str = Q_S
    imported: Origin | None = None

    def halos(self, family: str | Family | None = None) -> HaloModel:
        """A family that does not ship with quadpk is not stored, and must be given again."""
        if self.imported:
            raise QuadpkError(
                f"This bank was made by {self.imported.program}, so quadpk cannot simulate its rows."
            )
        if self.halo_model in (Q_S, WARM):
            return WarmHalos() if self.halo_model == WARM else PowerLawHalos(self.concentration_law)
        theory = self.theory or Theory()
        found = family_of(
            family if family and label(family) == self.halo_model else self.halo_model, theory.pivot
        )
        if found is None:
            raise QuadpkError(f"This needs the family {self.halo_model}, exactly as it was simulated.")
        return SpectrumHalos(found, theory.mass_function, theory.k_max, theory.sigma_sub)


_PAPER_PHYSICS = {"concentration_law": "paper", "position_tolerance": "paper", "proposal": "uniform"}


class SimulateSettings(_Drawing):
    halo_model: HaloModelChoice = Q_S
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
        return {**_PAPER_PHYSICS, **fields} if is_paper else fields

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
        if self.halo_model != Q_S and self.concentration_law == "paper":
            raise ValueError("concentration_law: the paper's law belongs to the halo model q_s")
        if (
            self.halo_model == "running"
            and self.theory
            and self.theory.pivot not in spectrum.PRIOR_HALF_WIDTHS
        ):
            raise ValueError("halo_model: running can be simulated only with a pivot of 1, 0.5 or 0.1")
        return self

    @property
    def physics(self) -> Physics:
        theory = None if self.halo_model in (Q_S, WARM) else self.theory or Theory()
        drawing = {name: getattr(self, name) for name in _Drawing.model_fields}
        return Physics.model_validate(drawing | {"theory": theory, "halo_model": label(self.halo_model)})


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
        if self.model != "halos-free":  # whose parameters are whatever the emulators have
            resolve_priors(self.model, self.priors, self.pivot, self.sigma_sub)
        return self

    def changed(self, **changes: Any) -> "InferSettings":
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return InferSettings.checked(given | changes, "options")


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
        if str(infer.get("model")).lower() == WARM:
            implied = _overridden(implied, {"simulate": {"halo_model": WARM}})
        if str(halo_model := simulate.get("halo_model", Q_S)).lower() != Q_S:
            theory = {name: infer[name] for name in Theory.model_fields if name in infer}
            implied = _overridden(implied, {"simulate": {"theory": theory}, "infer": {"model": halo_model}})
        return _overridden(implied, fields) if implied else fields


def _table(stage: Any) -> Mapping[str, Any]:
    if isinstance(stage, Record):
        return {name: getattr(stage, name) for name in stage.model_fields_set}
    return stage if isinstance(stage, Mapping) else {}


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _overridden(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, SimulateSettings | TrainSettings | InferSettings):
            value = _table(value)
        if isinstance(value, Mapping) and isinstance(base.get(key, {}), Mapping):
            merged[key] = _overridden(base.get(key, {}), value)
        elif value is not None and not isinstance(value, Mapping):
            merged[key] = value
    return merged


def load_run(path: str | Path | None = None, overrides: Mapping[str, Any] | None = None) -> RunSettings:
    """Read a run file. Overrides that are None are ignored. The files that it names are relative to it."""
    fields = {} if path is None else _beside(Path(path).parent, read_toml(Path(path)))
    if "images" in fields:
        raise QuadpkError(f"{path}: is a lens, not a run file. Give it with --lens.")
    try:
        return RunSettings.checked(_overridden(fields, overrides or {}), "options")
    except QuadpkError:
        RunSettings.checked(fields, path)  # if the fault is the file's own, name the file
        raise


def _beside(folder: Path, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _beside(folder, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_beside(folder, item) for item in value]
    is_file = isinstance(value, str) and (
        value.lower().endswith((".toml", ".csv")) or ".py:" in value.lower()
    )
    return str(folder / value) if is_file else value
