"""The direct route: a family of spectra as a halo model of its own, with theory's tables in place of q_s."""

from functools import cache, partial

import numpy as np

from quadpk.arrays import Columns
from quadpk.errors import QuadpkError
from quadpk.theory.families import Family
from quadpk.theory.parameters import refuse_taken
from quadpk.theory.populations import Populations
from quadpk.theory.settings import HALO_SETTINGS, Theory

from .halo_model import (
    MASS_NODES_MSUN,
    PIVOT_NODE,
    REDSHIFT_NODES,
    HaloModel,
    HaloTables,
    lcdm_tables,
    subhalo_table,
)
from .q_s import COUPLING, Q_S_BOX, SUBHALO_NUISANCES, coupled_sigma_sub


def spectrum_halos(family: Family, theory: Theory) -> HaloModel:
    refuse_taken(family.name, family.parameters, [*COUPLING, *SUBHALO_NUISANCES], "a term of the subhalos")
    return HaloModel(
        family.name,
        {**family.parameters, **COUPLING},
        partial(_halos, family, theory),
        nuisances=SUBHALO_NUISANCES,
        lcdm=family.lcdm,
        labels=family.labels,
        family=family,
        table_settings=family.settings | HALO_SETTINGS | {"sigma_sub"},
    )


@cache
def _populations(theory: Theory) -> Populations:
    return Populations(MASS_NODES_MSUN, REDSHIFT_NODES[:, None], theory)


def _halos(family: Family, theory: Theory, values: Columns) -> HaloTables:
    populations, quantile = _populations(theory), values["sigma_sub_quantile"]
    log_ratio = np.asarray(family.at(values, populations.k_per_mpc), float)
    ratio = np.exp(np.broadcast_to(log_ratio, (len(quantile), len(populations.k_per_mpc))))
    log_field, log_c = populations(ratio)
    if (failed := ~np.isfinite(log_field + log_c).all(axis=(1, 2))).any():
        where = "".join(f", {name} = {values[name][failed][0]:.4g}" for name in family.parameters)
        raise QuadpkError(
            f"{family.name}{where}: theory gives no halos for this spectrum. "
            "It must be finite, and its σ(R) must fall as R grows."
        )
    change = log_field[:, 0] - lcdm_tables()[0][0]
    at_pivot = change[:, PIVOT_NODE]
    sigma_sub = coupled_sigma_sub(np.exp(at_pivot).clip(*Q_S_BOX["delta_los"]), quantile, theory.sigma_sub)
    tilt = values["subhalo_slope_coupling"][:, None] * (change - at_pivot[:, None])
    return HaloTables(log_field, log_c, subhalo_table(sigma_sub, values["subhalo_slope"], tilt))
