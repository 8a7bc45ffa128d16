"""The choices that stand between a spectrum and its halos."""

from typing import Annotated, Literal

from pydantic import Field

from quadpk.files.records import Record

from .halos import MassFunction
from .variance import DEFAULT_K_MAX_PER_MPC

HaloTheory = Literal["gilman2022", "benson-ludlow"]
HALO_SETTINGS = frozenset({"halo_theory", "mass_function", "k_max"})  # every spectrum's halos depend on these


class MapSettings(Record):
    halo_theory: HaloTheory = "benson-ludlow"
    mass_function: MassFunction = "sheth-tormen"
    pivot: Annotated[float, Field(ge=0.01, le=5)] = 1.0  # 1/Mpc
    k_max: Annotated[float, Field(ge=1e3, le=1e6)] = DEFAULT_K_MAX_PER_MPC  # 1/Mpc


class Theory(MapSettings):
    sigma_sub: Annotated[float, Field(gt=0, le=0.25)] = 0.05  # ΛCDM's subhalo abundance, per kpc²
