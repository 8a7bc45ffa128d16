"""q_s: ΛCDM's halos, rescaled and tilted in number and in concentration.

Beside tidal subhalos, its concentrations follow theory's history in redshift. Beside the paper's, they
follow the growth factor, in a smaller box.
"""

from functools import cache, partial
from typing import Literal

import numpy as np

from quadpk.arrays import Bounds, Columns
from quadpk.theory.cosmology import PLANCK18
from quadpk.theory.ludlow import ConcentrationHistory

from .halo_model import (
    LOG_MASS_NODES,
    MASS_NODES_MSUN,
    REDSHIFT_NODES,
    SIGMA_SUB_LABEL,
    SUBHALO_SLOPE,
    HaloModel,
    HaloTables,
    Subhalos,
    lcdm_tables,
    power_laws,
    subhalo_table,
)
from .proposal import Focus
from .q_s_proposals import KINDS, sheet
from .subhalo_amplitude import MOST_SIGMA_SUB

ConcentrationLaw = Literal["default", "paper"]

Q_S = "q_s"
Q_S_BOX: Bounds = {
    "delta_los": (0.0, 3.0),
    "beta": (-3.0, 15.0),
    "log10_c8": (0.0, 4.0),
    "delta_alpha": (-0.6, 0.9),
    "sigma_sub": (0.0, MOST_SIGMA_SUB["tidal"]),
}
PAPER_BOX: Bounds = {
    **Q_S_BOX,
    "delta_los": (0.0, 2.5),
    "beta": (-0.2, 15.0),
    "sigma_sub": (0.0, MOST_SIGMA_SUB["gilman2022"]),
}
LCDM_HALOS = {"delta_los": 1.0, "beta": 0.82, "log10_c8": 1.27, "delta_alpha": 0.0, "sigma_sub": 0.05}
NO_HALOS = LCDM_HALOS | {"delta_los": 0.0, "sigma_sub": 0.0}
_LOG_GROWTH = np.log(PLANCK18.growth(REDSHIFT_NODES))


def subhalo_nuisances(subhalos: Subhalos) -> Bounds:
    return {"subhalo_slope": SUBHALO_SLOPE} | (
        {} if subhalos == "tidal" else {"subhalo_slope_coupling": (0.7, 1.0)}
    )


def power_law_halos(law: ConcentrationLaw = "default", subhalos: Subhalos = "tidal") -> HaloModel:
    return HaloModel(
        Q_S,
        Q_S_BOX if subhalos == "tidal" else PAPER_BOX,
        partial(_halos, law, subhalos),
        nuisances={**subhalo_nuisances(subhalos), **({"zeta": (-0.3, -0.2)} if law == "paper" else {})},
        proposals={kind: partial(_proposal, kind, subhalos) for kind in KINDS[subhalos]},
        lcdm=LCDM_HALOS,
        labels={
            "delta_los": r"$\delta_\mathrm{LOS}$",
            "beta": r"$\beta$",
            "log10_c8": r"$\log_{10} c_8$",
            "delta_alpha": r"$\Delta\alpha$",
            "sigma_sub": SIGMA_SUB_LABEL,
        },
        headline="log10_c8",
        table_settings=frozenset({"concentration_law"}),
    )


@cache
def _proposal(kind: str, subhalos: Subhalos) -> Focus:
    return sheet(kind, subhalos, Q_S_BOX if subhalos == "tidal" else PAPER_BOX)


@cache
def _history() -> ConcentrationHistory:
    return ConcentrationHistory(MASS_NODES_MSUN, REDSHIFT_NODES[:, None])


def _halos(law: ConcentrationLaw, subhalos: Subhalos, values: Columns) -> HaloTables:
    today = power_laws().log_concentration(values["log10_c8"], values["beta"])
    if law == "paper":
        evolution = values["beta"][:, None] * _LOG_GROWTH + values["zeta"][:, None] * np.log1p(REDSHIFT_NODES)
        log_c = np.add(today[:, None, :], evolution[:, :, None], dtype=np.float32)
    elif subhalos == "tidal":
        log_c = _history()(today)
    else:
        log_c = np.add(today[:, None, :], _LOG_GROWTH[:, None], dtype=np.float32)
    abundance = power_laws().log_abundance(values["delta_los"], values["delta_alpha"])
    tilt = values["delta_alpha"][:, None] * LOG_MASS_NODES
    if subhalos != "tidal":
        tilt *= values["subhalo_slope_coupling"][:, None]
    return HaloTables(
        np.add(lcdm_tables()[0], abundance[:, None, :], dtype=np.float32),
        log_c,
        subhalo_table(values["sigma_sub"], values["subhalo_slope"], tilt),
    )
