"""Warm dark matter, with the suppression formulas of the JWST lensed quasar survey (arXiv:2511.07765)."""

import numpy as np

from quadpk.arrays import Columns
from quadpk.theory.settings import Theory
from quadpk.theory.terms import SUBHALO_DEX, TERM_PRIORS, THEORY_TERMS, term

from .halo_model import (
    MASS_NODES_MSUN,
    SIGMA_SUB_LABEL,
    SUBHALO_SLOPE,
    HaloModel,
    HaloTables,
    Subhalos,
    lcdm_tables,
    subhalo_table,
)
from .subhalo_amplitude import MOST_SIGMA_SUB

WARM = "wdm"
_LEAST_CONCENTRATION = 1.2
_PAPER_SIGMA_SUB_DEX, _PAPER_MOST_SIGMA_SUB = 0.2, 0.2
_COLDEST = 4.0  # log10 of the half-mode mass, a hundredth of the lightest halo's


def warm_halos(theory: Theory, subhalos: Subhalos) -> HaloModel:
    """ΛCDM's halos, with fewer and less concentrated ones below the half-mode mass."""
    is_tidal = subhalos == "tidal"
    terms = ["concentration_offset"] * is_tidal
    most, dex = (
        (MOST_SIGMA_SUB[subhalos], SUBHALO_DEX) if is_tidal else (_PAPER_MOST_SIGMA_SUB, _PAPER_SIGMA_SUB_DEX)
    )
    return HaloModel(
        WARM,
        {"log10_half_mode_mass": (_COLDEST, 10.0), "sigma_sub": (0.0, most)}
        | {name: THEORY_TERMS[name] for name in terms},
        _halos,
        nuisances={"subhalo_slope": SUBHALO_SLOPE, "delta_los": (0.9, 1.1)},
        priors={"sigma_sub": {"median": theory.sigma_sub, "dex": dex}}
        | {name: TERM_PRIORS[name] for name in terms},
        lcdm={"log10_half_mode_mass": _COLDEST, "sigma_sub": theory.sigma_sub} | dict.fromkeys(terms, 0.0),
        labels={"log10_half_mode_mass": r"$\log_{10}\,m_\mathrm{hm}/M_\odot$", "sigma_sub": SIGMA_SUB_LABEL},
        prior_settings=frozenset({"sigma_sub"}),
    )


def _halos(values: Columns) -> HaloTables:
    log_field, log_c = lcdm_tables()
    warmth = 10.0 ** values["log10_half_mode_mass"][:, None] / MASS_NODES_MSUN
    fewer, flatter = -np.log1p(1.95 * warmth**0.8), -0.17 * np.log1p(60 * warmth)
    flatter += np.log(10) * term(values, "concentration_offset")[..., None]
    return HaloTables(
        np.add(log_field, (np.log(values["delta_los"])[:, None] + fewer)[:, None], dtype=np.float32),
        np.maximum(log_c + flatter[:, None], np.log(_LEAST_CONCENTRATION), dtype=np.float32),
        subhalo_table(values["sigma_sub"], values["subhalo_slope"], fewer),
    )
