"""Halo models: named parameters, and the tables of abundance and concentration that they give.

The simulator's kernel sees only the tables, and the emulators only the named columns.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple, Protocol

import numpy as np

from .theory.cosmology import PLANCK18
from .theory.halos import log_mass_function
from .theory.variance import TopHat

Bounds = Mapping[str, tuple[float, float]]
Columns = Mapping[str, np.ndarray]
ConcentrationLaw = Literal["default", "paper"]

PIVOT_MASS_MSUN = 1e8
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
    """Sheth-Tormen's ln dn/d ln m at the nodes, and ln[σ(m)/σ(10⁸ M☉)]."""
    top_hat = TopHat(MASS_NODES_MSUN)
    variance = top_hat.variance()
    log_field = log_mass_function(top_hat, variance, REDSHIFT_NODES[:, None])
    return log_field, np.log(variance.sigma / variance.sigma[PIVOT_NODE])


def log_amplitude(amplitude: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(amplitude, 1e-20))[:, None]  # zero is allowed, and gives no halos


def subhalo_table(values: Columns, log_tilt: np.ndarray) -> np.ndarray:
    """`log_tilt` is the change from ΛCDM in the shape of the field's mass function."""
    power_law = (1 + values["subhalo_slope"][:, None]) * LOG_MASS_NODES
    tilt = values["subhalo_slope_coupling"][:, None] * log_tilt
    return (log_amplitude(values["sigma_sub"]) + power_law + tilt).astype(np.float32)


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
        log_field, log_sigma = lcdm_tables()
        beta, tilt = values["beta"][:, None], values["delta_alpha"][:, None] * LOG_MASS_NODES
        evolution = _LOG_GROWTH[None]
        if self.concentration_law == "paper":
            evolution = beta * _LOG_GROWTH + values["zeta"][:, None] * np.log1p(REDSHIFT_NODES)
        today = np.log(10) * values["log10_c8"][:, None] + beta * log_sigma
        return HaloTables(
            np.add(log_field, (log_amplitude(values["delta_los"]) + tilt)[:, None, :], dtype=np.float32),
            np.add(today[:, None, :], evolution[:, :, None], dtype=np.float32),
            subhalo_table(values, tilt),
        )
