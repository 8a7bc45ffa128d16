"""Where in q_s's box a bank's rows are drawn.

The power spectra that the prior allows map to a thin sheet of the box. The focused proposal spends
most rows on Gaussians strung along that sheet, and the rest on the whole box.

The lean proposal spends few rows at high power, which a sample rules out many times over, or in the
rest of the box. Those rows are also the slowest to simulate.

The deep proposal suits a lens whose fluxes need halos. At low power hardly any row fits it, yet
that is where it sets the lower limit, so half of the rows go there.
"""

import numpy as np

from quadpk.arrays import Bounds
from quadpk.theory import spectrum
from quadpk.theory.mapping import HaloMap
from quadpk.theory.settings import MapSettings

from .halo_model import LCDM_SIGMA_SUB, Subhalos
from .proposal import Focus
from .subhalo_amplitude import coupled_sigma_sub

# The share of rows on the sheet. The first kind is the default. The tidal box is wider, and its rows cost more.
KINDS = {
    "tidal": {"lean": 0.985, "focused": 0.96, "deep": 0.985},
    "gilman2022": {"focused": 0.75, "lean": 0.92, "deep": 0.92},
}
_KERNELS = 96
_LEAN_KEEPS_ONE_IN = 4  # of the spectra with over three times ΛCDM's power at 25/Mpc
_DEEP_COPIES = (5, 2, 1)  # of those more than 0.5 dex below it, those within, and those above


def sheet(kind: str, subhalos: Subhalos, box: Bounds) -> Focus:
    """q_s at an even spread of prior draws, which mostly lean to its corners, whose intervals are reported too."""
    spread = np.arange(0.5, _KERNELS)[:, None] * np.sqrt([2, 3, 5, 7, 11, 13]) % 1  # a Kronecker sequence
    steps = np.cos(np.pi * spread[:, :3]) if kind != "lean" else 1 - 2 * spread[:, :3]
    q_p = spectrum.LCDM - steps * spectrum.PRIOR_HALF_WIDTHS[1.0]
    log_power, copies = spectrum.log_power_ratio(q_p, [25.0], 1.0)[:, 0], np.ones(_KERNELS, int)
    if kind == "lean":
        copies[(log_power > np.log(3)) & (np.cumsum(log_power > np.log(3)) % _LEAN_KEEPS_ONE_IN > 0)] = 0
    if kind == "deep":
        copies = np.take(_DEEP_COPIES, np.digitize(log_power / np.log(10), [-0.5, 0.5]))
    q_p, spread = q_p.repeat(copies, axis=0), spread.repeat(copies, axis=0)
    halo_map = HaloMap(MapSettings(halo_theory="benson-ludlow" if subhalos == "tidal" else "gilman2022"))
    ratios = np.exp(spectrum.log_power_ratio(q_p, halo_map.k_per_mpc, 1.0))
    offsets = {"slope_offset": 2 * spread[:, 3] - 1, "amplitude_offset": spread[:, 4]}
    mapped, at_infall = halo_map.with_terms(ratios, offsets)
    if subhalos == "tidal":
        sigma_sub = coupled_sigma_sub(subhalos, at_infall, spread[:, 5], LCDM_SIGMA_SUB)
        least, shares = [0.05, 0.5, 0.06, 0.07, 0.004], [0.2, 0.15, 0.04, 0.0, 0.45]
    else:
        sigma_sub, least, shares = (
            0.045 * mapped[:, 0],
            [0.1, 0.4, 0.06, 0.06, 0.012],
            [0.1, 0.15, 0.05, 0.0, 0.1],
        )
    centres = np.clip(np.column_stack([mapped, sigma_sub]), *np.transpose(list(box.values())))
    widths = least + (abs(centres) if subhalos == "tidal" else centres) * shares
    return Focus(dict(zip(box, centres.T)), dict(zip(box, widths.T)), KINDS[subhalos][kind])
