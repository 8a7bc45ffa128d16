"""The direct route: a family of spectra as a halo model of its own, with theory's tables in place of q_s."""

from functools import cache, partial

import numpy as np

from quadpk.arrays import Columns
from quadpk.errors import QuadpkError
from quadpk.theory.families import Family
from quadpk.theory.parameters import refuse_taken
from quadpk.theory.populations import Populations
from quadpk.theory.settings import HALO_SETTINGS, Theory
from quadpk.theory.terms import INFALL_REDSHIFT, TERM_CENTRES, TERM_PRIORS, THEORY_TERMS, responding

from .halo_model import (
    MASS_NODES_MSUN,
    PIVOT_NODE,
    REDSHIFT_NODES,
    HaloModel,
    HaloTables,
    Subhalos,
    lcdm_tables,
    subhalo_table,
)
from .q_s import PAPER_BOX, subhalo_nuisances
from .subhalo_amplitude import COUPLING, coupled_sigma_sub

_AT_INFALL = np.array(
    [np.interp(np.log1p(INFALL_REDSHIFT), np.log1p(REDSHIFT_NODES), x) for x in np.eye(len(REDSHIFT_NODES))]
)


def spectrum_halos(family: Family, theory: Theory, subhalos: Subhalos) -> HaloModel:
    terms, nuisances = (
        {**COUPLING, **(THEORY_TERMS if subhalos == "tidal" else {})},
        subhalo_nuisances(subhalos),
    )
    refuse_taken(family.name, family.parameters, [*terms, *nuisances], "a term of the subhalos or of theory")
    return HaloModel(
        family.name,
        {**family.parameters, **terms},
        partial(_halos, family, theory, subhalos),
        nuisances=nuisances,
        priors={name: prior for name, prior in TERM_PRIORS.items() if name in terms},
        lcdm={**family.lcdm, **{name: x for name, x in TERM_CENTRES.items() if name in terms}},
        labels=family.labels,
        family=family,
        table_settings=family.settings | HALO_SETTINGS | {"sigma_sub"},
    )


@cache
def _populations(theory: Theory) -> Populations:
    return Populations(MASS_NODES_MSUN, REDSHIFT_NODES[:, None], theory)


def _halos(family: Family, theory: Theory, subhalos: Subhalos, values: Columns) -> HaloTables:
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
    if subhalos == "tidal":
        usual_field, usual_c = populations.lcdm
        offset, of_c, of_n = (values[name][:, None, None] for name in THEORY_TERMS)
        log_field = responding(log_field, usual_field, of_n)
        log_c = responding(log_c, usual_c, of_c) + np.log(10) * offset
        change = _AT_INFALL @ (log_field - usual_field) + (usual_field - lcdm_tables()[0])[0]
        abundance, coupling = np.exp(change[:, PIVOT_NODE]), np.ones(1)
    else:
        change, coupling = log_field[:, 0] - lcdm_tables()[0][0], values["subhalo_slope_coupling"][:, None]
        abundance = np.exp(change[:, PIVOT_NODE]).clip(*PAPER_BOX["delta_los"])
    sigma_sub = coupled_sigma_sub(subhalos, abundance, quantile, theory.sigma_sub)
    tilt = coupling * (change - change[:, PIVOT_NODE, None])
    return HaloTables(log_field, log_c, subhalo_table(sigma_sub, values["subhalo_slope"], tilt))
