"""Halo models: named parameters, and the tables of abundance and concentration that they give.

The simulator's kernel sees only the tables, and the emulators only the named columns.
"""

from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple, Protocol

import numpy as np

from quadpk.arrays import Bounds, Columns
from quadpk.theory.cosmology import PLANCK18
from quadpk.theory.halos import PIVOT_MASS_MSUN, PowerLaws, halos_at
from quadpk.theory.variance import TopHat

ConcentrationLaw = Literal["default", "paper"]

MASS_NODES_MSUN = np.geomspace(1e6, 1e10, 17)
LOG_MASS_NODES = np.log(MASS_NODES_MSUN / PIVOT_MASS_MSUN)
LOG_MASS_STEP = float(LOG_MASS_NODES[1] - LOG_MASS_NODES[0])
PIVOT_NODE = 8
REDSHIFT_STEP = float(np.log(12) / 31)  # in ln(1 + z)
REDSHIFT_NODES = np.expm1(REDSHIFT_STEP * np.arange(32))

Q_S_BOX: Bounds = {
    "delta_los": (0.0, 2.5),
    "beta": (-0.2, 15.0),
    "log10_c8": (0.0, 4.0),
    "delta_alpha": (-0.6, 0.9),
    "sigma_sub": (0.0, 0.125),
}
LCDM_HALOS = {"delta_los": 1.0, "beta": 0.82, "log10_c8": 1.27, "delta_alpha": 0.0, "sigma_sub": 0.05}
NO_HALOS = LCDM_HALOS | {"delta_los": 0.0, "sigma_sub": 0.0}
SUBHALO_NUISANCES: Bounds = {"subhalo_slope": (-1.95, -1.85), "subhalo_slope_coupling": (0.7, 1.0)}


class HaloTables(NamedTuple):
    """Natural logarithms in float32, at the redshift and mass nodes, for each realization."""

    field: np.ndarray  # (rows, redshifts, masses): dn/d ln m per comoving Mpc³
    concentration: np.ndarray  # (rows, redshifts, masses): the median c200c
    subhalos: np.ndarray  # (rows, masses): d²N/d ln m dA per kpc², for a 10¹³ M☉ host at z = 0.5


class HaloModel(Protocol):
    @property
    def parameters(self) -> Bounds:
        """What the emulators learn the likelihood of."""

    @property
    def nuisances(self) -> Bounds:
        """Drawn uniformly for each realization, and so averaged over."""

    def tables(self, values: Columns) -> HaloTables: ...


@cache
def lcdm_tables() -> tuple[np.ndarray, np.ndarray]:
    """Sheth-Tormen's ln dn/d ln m, and Diemer & Joyce's ln c, at the nodes."""
    top_hat = TopHat(MASS_NODES_MSUN)
    return halos_at(top_hat, np.ones_like(top_hat.k_per_mpc), REDSHIFT_NODES[:, None], "sheth-tormen")


@cache
def power_laws() -> PowerLaws:
    return PowerLaws(MASS_NODES_MSUN)


def subhalo_table(sigma_sub: np.ndarray, slope: np.ndarray, log_change: np.ndarray) -> np.ndarray:
    """A power law in mass, times exp(`log_change`)."""
    return (power_laws().log_abundance(sigma_sub, 1 + slope) + log_change).astype(np.float32)


_LOG_GROWTH = np.log(PLANCK18.growth(REDSHIFT_NODES))


@dataclass(frozen=True)
class PowerLawHalos:
    """q_s: ΛCDM's halos, rescaled and tilted in number and in concentration."""

    concentration_law: ConcentrationLaw = "default"

    @property
    def parameters(self) -> Bounds:
        return Q_S_BOX

    @property
    def nuisances(self) -> Bounds:
        return {**SUBHALO_NUISANCES, **({"zeta": (-0.3, -0.2)} if self.concentration_law == "paper" else {})}

    def tables(self, values: Columns) -> HaloTables:
        evolution = _LOG_GROWTH[None]
        if self.concentration_law == "paper":
            evolution = values["beta"][:, None] * _LOG_GROWTH + values["zeta"][:, None] * np.log1p(
                REDSHIFT_NODES
            )
        abundance = power_laws().log_abundance(values["delta_los"], values["delta_alpha"])
        today = power_laws().log_concentration(values["log10_c8"], values["beta"])
        tilt = values["subhalo_slope_coupling"][:, None] * (values["delta_alpha"][:, None] * LOG_MASS_NODES)
        return HaloTables(
            np.add(lcdm_tables()[0], abundance[:, None, :], dtype=np.float32),
            np.add(today[:, None, :], evolution[:, :, None], dtype=np.float32),
            subhalo_table(values["sigma_sub"], values["subhalo_slope"], tilt),
        )
