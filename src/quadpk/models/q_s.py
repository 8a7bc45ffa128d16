"""q_s: ΛCDM's halos, rescaled and tilted in number and in concentration.

The power spectra that the prior allows map to a thin sheet of its box. The focused proposal spends
most rows on Gaussians strung along that sheet, and the rest on the whole box.

The lean proposal suits a large sample, which rules out high power many times over. It spends few
rows there or in the rest of the box, where they are also the slowest to simulate.

The deep proposal suits a lens whose fluxes need halos. At low power hardly any row fits it, yet
that is where it sets the lower limit, so half of the rows go there.
"""

from functools import cache, partial
from typing import Literal

import numpy as np

from quadpk.arrays import Array, Bounds, Columns
from quadpk.theory import spectrum
from quadpk.theory.cosmology import PLANCK18
from quadpk.theory.mapping import HaloMap

from .distributions import truncated_normal
from .halo_model import (
    LOG_MASS_NODES,
    REDSHIFT_NODES,
    SIGMA_SUB_LABEL,
    SUBHALO_SLOPE,
    HaloModel,
    HaloTables,
    lcdm_tables,
    power_laws,
    subhalo_table,
)
from .proposal import Focus

ConcentrationLaw = Literal["default", "paper"]

Q_S = "q_s"
Q_S_BOX: Bounds = {
    "delta_los": (0.0, 2.5),
    "beta": (-0.2, 15.0),
    "log10_c8": (0.0, 4.0),
    "delta_alpha": (-0.6, 0.9),
    "sigma_sub": (0.0, 0.125),
}
LCDM_HALOS = {"delta_los": 1.0, "beta": 0.82, "log10_c8": 1.27, "delta_alpha": 0.0, "sigma_sub": 0.05}
NO_HALOS = LCDM_HALOS | {"delta_los": 0.0, "sigma_sub": 0.0}
SUBHALO_NUISANCES: Bounds = {"subhalo_slope": SUBHALO_SLOPE, "subhalo_slope_coupling": (0.7, 1.0)}
COUPLING: Bounds = {"sigma_sub_quantile": (0.0, 1.0)}
_SUBHALO_SCATTER = 0.2  # of Σ_sub over its ΛCDM value, about δ_LOS
_LOG_GROWTH = np.log(PLANCK18.growth(REDSHIFT_NODES))
_SHEET_SHARES = {"focused": 0.75, "lean": 0.92, "deep": 0.92}
_KERNELS = 96
_LEAN_KEEPS_ONE_IN = 4  # of the spectra with over three times ΛCDM's power at 25/Mpc
_DEEP_COPIES = (5, 2, 1)  # of those more than 0.5 dex below it, those within, and those above


def power_law_halos(law: ConcentrationLaw = "default") -> HaloModel:
    return HaloModel(
        Q_S,
        Q_S_BOX,
        partial(_halos, law),
        nuisances={**SUBHALO_NUISANCES, **({"zeta": (-0.3, -0.2)} if law == "paper" else {})},
        proposals={kind: partial(_sheet, kind) for kind in _SHEET_SHARES},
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


def coupled_sigma_sub(delta_los: Array, quantile: Array, lcdm_value: float) -> Array:
    """Σ_sub / its ΛCDM value is normal about δ_LOS. It is cut to the box."""
    low, high = Q_S_BOX["sigma_sub"]
    return truncated_normal(quantile, lcdm_value * delta_los, lcdm_value * _SUBHALO_SCATTER, low, high)


def _halos(law: ConcentrationLaw, values: Columns) -> HaloTables:
    evolution = _LOG_GROWTH[None]
    if law == "paper":
        evolution = values["beta"][:, None] * _LOG_GROWTH + values["zeta"][:, None] * np.log1p(REDSHIFT_NODES)
    abundance = power_laws().log_abundance(values["delta_los"], values["delta_alpha"])
    today = power_laws().log_concentration(values["log10_c8"], values["beta"])
    tilt = values["subhalo_slope_coupling"][:, None] * (values["delta_alpha"][:, None] * LOG_MASS_NODES)
    return HaloTables(
        np.add(lcdm_tables()[0], abundance[:, None, :], dtype=np.float32),
        np.add(today[:, None, :], evolution[:, :, None], dtype=np.float32),
        subhalo_table(values["sigma_sub"], values["subhalo_slope"], tilt),
    )


@cache
def _sheet(kind: str) -> Focus:
    """q_s at an even spread of prior draws, which mostly lean to its corners, whose intervals are reported too."""
    spread = np.arange(0.5, _KERNELS)[:, None] * np.sqrt([2, 3, 5, 7, 11]) % 1  # a Kronecker sequence
    steps = np.cos(np.pi * spread[:, :3]) if kind != "lean" else 1 - 2 * spread[:, :3]
    q_p = spectrum.LCDM - steps * spectrum.PRIOR_HALF_WIDTHS[1.0]
    log_power, copies = spectrum.log_power_ratio(q_p, [25.0], 1.0)[:, 0], np.ones(_KERNELS, int)
    if kind == "lean":
        copies[(log_power > np.log(3)) & (np.cumsum(log_power > np.log(3)) % _LEAN_KEEPS_ONE_IN > 0)] = 0
    if kind == "deep":
        copies = np.take(_DEEP_COPIES, np.digitize(log_power / np.log(10), [-0.5, 0.5]))
    q_p, spread = q_p.repeat(copies, axis=0), spread.repeat(copies, axis=0)
    halo_map = HaloMap()
    ratios = np.exp(spectrum.log_power_ratio(q_p, halo_map.k_per_mpc, 1.0))
    mapped = halo_map(ratios, 2 * spread[:, 3] - 1, spread[:, 4])
    centres = np.clip(np.column_stack([mapped, 0.045 * mapped[:, 0]]), *np.transpose(list(Q_S_BOX.values())))
    widths = np.array([0.1, 0.4, 0.06, 0.06, 0.012]) + centres * [0.1, 0.15, 0.05, 0.0, 0.1]
    return Focus(dict(zip(Q_S_BOX, centres.T)), dict(zip(Q_S_BOX, widths.T)), _SHEET_SHARES[kind])
