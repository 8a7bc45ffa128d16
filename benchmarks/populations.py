"""The halo populations that the benchmarks visit."""

import numpy as np

from quadpk import SimulateSettings
from quadpk.models.q_s import Q_S_BOX
from quadpk.models.subhalo_amplitude import coupled_sigma_sub
from quadpk.theory import spectrum
from quadpk.theory.mapping import HaloMap

_MAP = HaloMap()
_LOW, _HIGH = np.transpose(list(Q_S_BOX.values()))


def physics(**settings):
    return SimulateSettings(**settings).physics


def named(q_s):
    return dict(zip(Q_S_BOX, np.clip(q_s, _LOW, _HIGH).tolist()))


def mapped(q_p, slope_offset=0.0, amplitude_offset=0.0, sigma_sub_quantile=0.5):
    ratio = np.exp(spectrum.log_power_ratio(np.array(q_p), _MAP.k_per_mpc, 1.0))
    q_s, at_infall = _MAP.with_terms(
        ratio, {"slope_offset": slope_offset, "amplitude_offset": amplitude_offset}
    )
    return named([*q_s, coupled_sigma_sub("tidal", at_infall, np.array(sigma_sub_quantile), 0.05)])


def tilted(power):
    """q_s where a change of n_s gives that many times ΛCDM's power at 25/Mpc."""
    return mapped(spectrum.LCDM + np.array([np.log(power) / np.log(25), 0, 0]), amplitude_offset=0.5)


LCDM = mapped(spectrum.LCDM)


def prior_draw(rng, lowest=0.0, highest=np.inf):
    """q_s at a draw from the q_p prior whose power at k = 25/Mpc is between these multiples of ΛCDM's."""
    while True:
        q_p = spectrum.LCDM + rng.uniform(-1, 1, 3) * spectrum.PRIOR_HALF_WIDTHS[1.0]
        if lowest <= np.exp(spectrum.log_power_ratio(q_p, [25.0], 1.0)[0]) <= highest:
            return mapped(q_p, rng.uniform(-1, 1), rng.uniform(), rng.uniform())


def box_draw(rng):
    return named(rng.uniform(_LOW, _HIGH))


def corner_draw(rng):
    while True:
        corner = named(np.where(rng.integers(2, size=len(_LOW)), _HIGH, _LOW))
        if corner["delta_los"] or corner["sigma_sub"]:  # else there are no halos
            return corner
