"""A halo model: named parameters, and the tables of abundance and concentration that they give.

The simulator's kernel sees only the tables, and the emulators only the named columns. All else
that is particular to a model travels in the same value.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from quadpk.arrays import Bounds, Columns
from quadpk.errors import QuadpkError, file_of, users_code
from quadpk.theory.families import Family
from quadpk.theory.halos import PIVOT_MASS_MSUN, PowerLaws, halos_at
from quadpk.theory.parameters import check_known, check_ranges, refuse_taken
from quadpk.theory.settings import Theory
from quadpk.theory.variance import TopHat

from .proposal import UNIFORM, Focus

Subhalos = Literal["tidal", "gilman2022"]

MASS_NODES_MSUN = np.geomspace(1e6, 10**10.75, 20)
LOG_MASS_NODES = np.log(MASS_NODES_MSUN / PIVOT_MASS_MSUN)
# The kernel has sixteen bins. They end at 10¹⁰ M☉ beside the paper's subhalos, and at 10^10.7 beside tidal ones.
KERNEL_LOG_MASSES = np.log(np.geomspace(1e6, [1e10, 10**10.7], 17).T / PIVOT_MASS_MSUN).copy()
_TO_TIDAL_NODES = np.array(
    [np.interp(KERNEL_LOG_MASSES[1], LOG_MASS_NODES, peak) for peak in np.eye(len(LOG_MASS_NODES))],
    np.float32,
)
PIVOT_NODE = 8
REDSHIFT_STEP = float(np.log(12) / 31)  # in ln(1 + z)
REDSHIFT_NODES = np.expm1(REDSHIFT_STEP * np.arange(32))

SUBHALO_SLOPE = (-1.95, -1.85)
LCDM_SIGMA_SUB = Theory().sigma_sub
SIGMA_SUB_LABEL = r"$\Sigma_\mathrm{sub}$ [kpc$^{-2}$]"
_NO_HALOS, _MOST_HALOS = -80.0, 30.0  # logarithms that the kernel's float32 can take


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
    return power_laws().log_abundance(sigma_sub, 1 + slope) + log_change


@dataclass(frozen=True)
class HaloTables:
    """Natural logarithms for each realization, at `HaloTables.redshifts` and `HaloTables.masses_msun`."""

    masses_msun: ClassVar[np.ndarray] = MASS_NODES_MSUN
    redshifts: ClassVar[np.ndarray] = REDSHIFT_NODES

    field: np.ndarray  # (rows, redshifts, masses): dn/d ln m per comoving Mpc³
    concentration: np.ndarray  # (rows, redshifts, masses): the median c200c
    subhalos: (
        np.ndarray
    )  # (rows, masses): d²N/d ln m dA per kpc², for a 10¹³ M☉ host at z = 0.5, as `sigma_sub` counts

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.field, self.concentration, self.subhalos))

    def for_kernel(self, subhalos: Subhalos) -> list[np.ndarray]:
        """At its mass nodes."""
        if subhalos == "tidal":
            return [
                (table.reshape(len(table), -1, table.shape[-1]) @ _TO_TIDAL_NODES).reshape(
                    *table.shape[:-1], -1
                )
                for table in self
            ]
        return [table[..., : KERNEL_LOG_MASSES.shape[1]].copy() for table in self]

    @classmethod
    def from_lcdm(
        cls,
        *,
        log_number: ArrayLike = 0.0,
        log_concentration: ArrayLike = 0.0,
        sigma_sub: ArrayLike = LCDM_SIGMA_SUB,
        subhalo_slope: ArrayLike = -1.9,
    ) -> "HaloTables":
        """ΛCDM's halos, with the first two, which broadcast to (rows, masses), added at every redshift."""
        (field, concentration), number = lcdm_tables(), np.atleast_2d(log_number)
        return cls(
            field + number[:, None],
            concentration + np.atleast_2d(log_concentration)[:, None],
            subhalo_table(np.asarray(sigma_sub), np.asarray(subhalo_slope), number),
        )


@dataclass(frozen=True)
class HaloModel:
    """`halos(values)` gives the `HaloTables` of a batch of realizations. Each value is a NumPy array, by row.

    The emulators learn the likelihood of `parameters`. `nuisances` are drawn uniformly for each
    realization, and so averaged over. `priors` are the standard ones where they are not uniform,
    `lcdm` is the point that stands for ΛCDM, and `headline` is the parameter that results lead
    with. Banks are drawn by the first of `proposals`, or uniformly if there is none.
    """

    name: str
    parameters: Bounds
    halos: Callable[[Columns], HaloTables]
    nuisances: Bounds = field(default_factory=dict)
    priors: Mapping[str, Any] = field(default_factory=dict)
    proposals: Mapping[str, Focus | Callable[[], Focus]] = field(default_factory=dict)
    lcdm: Mapping[str, float] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    headline: str = ""
    family: Family | None = None  # of spectra, if the halos are theirs
    table_settings: frozenset[str] = frozenset()  # the names of the settings that its tables were built from
    prior_settings: frozenset[str] = frozenset()  # and its priors

    def check(self) -> None:
        check_ranges(self.name, self.parameters)
        check_ranges(self.name, self.nuisances)
        refuse_taken(self.name, self.nuisances, self.parameters, "one of its parameters")
        named = {"priors": self.priors, "lcdm": self.lcdm, "labels": self.labels}
        check_known(self.name, self.parameters, headline=filter(None, [self.headline]), **named)
        for name in self.proposals:
            focus = self.focus(name)
            check_known(self.name, self.parameters, proposals=focus.centres)
            focus.check(f"{self.name}: proposals.{name}")

    def focus(self, proposal: str) -> Focus:
        found = self.proposals.get(proposal, UNIFORM)
        return found() if callable(found) else found

    def tables(self, values: Columns) -> HaloTables:
        """Whole, and in the precision of the kernel, which checks no bounds."""
        grid = (len(next(iter(values.values()))), len(REDSHIFT_NODES), len(MASS_NODES_MSUN))
        with users_code(f"the halo model {self.name}", file_of(self.halos)), np.errstate(all="ignore"):
            tables = [
                np.maximum(np.broadcast_to(table, shape), _NO_HALOS, dtype=np.float32, order="C")
                for table, shape in zip(self.halos(values), (grid, grid, grid[::2]), strict=True)
            ]
        for table in tables:
            if (failed := ~(table.reshape(len(table), -1).max(axis=1) < _MOST_HALOS)).any():
                where = "".join(f", {name} = {values[name][failed][0]:.4g}" for name in self.parameters)
                raise QuadpkError(
                    f"{self.name}{where}: its tables hold NaN or a value over {_MOST_HALOS:g}. "
                    "They are natural logarithms."
                )
        return HaloTables(*tables)
