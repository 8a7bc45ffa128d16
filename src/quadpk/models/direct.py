"""The direct route: a family of spectra as a halo model of its own, with theory's tables in place of q_s."""

import numpy as np

from quadpk.arrays import Array, Bounds, Columns
from quadpk.errors import QuadpkError
from quadpk.theory.families import Family
from quadpk.theory.halos import MassFunction, halos_at
from quadpk.theory.variance import TopHat

from .distributions import truncated_normal
from .halo_model import (
    MASS_NODES_MSUN,
    PIVOT_NODE,
    Q_S_BOX,
    REDSHIFT_NODES,
    SUBHALO_NUISANCES,
    HaloTables,
    lcdm_tables,
    subhalo_table,
)

SUBHALO_SCATTER = 0.2  # of Σ_sub over its ΛCDM value, about δ_LOS


def coupled_sigma_sub(delta_los: Array, quantile: Array, lcdm_value: float) -> Array:
    """Σ_sub / its ΛCDM value is normal about δ_LOS, cut to the box."""
    low, high = Q_S_BOX["sigma_sub"]
    return truncated_normal(quantile, lcdm_value * delta_los, lcdm_value * SUBHALO_SCATTER, low, high)


class SpectrumHalos:
    def __init__(self, family: Family, mass_function: MassFunction, k_max: float, sigma_sub: float) -> None:
        self._family, self._mass_function, self._sigma_sub = family, mass_function, sigma_sub
        self._top_hat = TopHat(MASS_NODES_MSUN, k_max)

    @property
    def parameters(self) -> Bounds:
        return {**self._family.parameters, "sigma_sub_quantile": (0.0, 1.0)}

    @property
    def nuisances(self) -> Bounds:
        return SUBHALO_NUISANCES

    def tables(self, values: Columns) -> HaloTables:
        k, quantile = self._top_hat.k_per_mpc, values["sigma_sub_quantile"]
        with np.errstate(all="ignore"):
            ratio = np.exp(
                np.broadcast_to(np.asarray(self._family.at(values, k), float), (len(quantile), len(k)))
            )
            log_field, log_c = halos_at(self._top_hat, ratio, REDSHIFT_NODES[:, None], self._mass_function)
        if (failed := ~np.isfinite(log_field + log_c).all(axis=(1, 2))).any():
            where = "".join(f", {name} = {values[name][failed][0]:.4g}" for name in self._family.parameters)
            raise QuadpkError(
                f"{self._family.name}{where}: theory gives no halos for this spectrum. "
                "It must be finite, and its σ(R) must fall as R grows."
            )
        change = log_field[:, 0] - lcdm_tables()[0][0]
        at_pivot = change[:, PIVOT_NODE]
        sigma_sub = coupled_sigma_sub(np.exp(at_pivot).clip(*Q_S_BOX["delta_los"]), quantile, self._sigma_sub)
        tilt = values["subhalo_slope_coupling"][:, None] * (change - at_pivot[:, None])
        return HaloTables(
            log_field.astype(np.float32),
            log_c.astype(np.float32),
            subhalo_table(sigma_sub, values["subhalo_slope"], tilt),
        )
