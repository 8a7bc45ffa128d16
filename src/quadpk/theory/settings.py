"""The choices that stand between a spectrum and its halos."""

from typing import Annotated

from pydantic import Field

from quadpk.files.records import Record

from .halos import MassFunction
from .variance import DEFAULT_K_MAX_PER_MPC


class MapSettings(Record):
    mass_function: MassFunction = "sheth-tormen"
    pivot: Annotated[float, Field(ge=0.01, le=5)] = 1.0  # 1/Mpc
    k_max: Annotated[float, Field(ge=1e3, le=1e6)] = DEFAULT_K_MAX_PER_MPC  # 1/Mpc


class Theory(MapSettings):
    sigma_sub: Annotated[float, Field(gt=0, le=0.125)] = 0.05  # ΛCDM's subhalo abundance, per kpc²
