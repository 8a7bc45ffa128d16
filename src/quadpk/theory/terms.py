"""What theory does not know, as terms that are common to all lenses. Their widths are a judgement of its errors."""

from collections.abc import Mapping

import numpy as np

from quadpk.arrays import Array, Bounds

SUBHALO_DEX = 0.25  # the width of the subhalos' log-normal amplitude
INFALL_REDSHIFT = 3.0  # at which a spectrum sets their number

# The mean and sd of each: a factor on every concentration, in dex, and the exponents of c/c_ΛCDM and n/n_ΛCDM.
_NORMAL = {
    "concentration_offset": (0.0, 0.04),
    "concentration_response": (1.0, 0.1),
    "abundance_response": (1.0, 0.15),
}
THEORY_TERMS: Bounds = {
    name: (round(mean - 4 * sd, 2), round(mean + 4 * sd, 2)) for name, (mean, sd) in _NORMAL.items()
}
TERM_PRIORS = {name: {"mean": mean, "sd": sd} for name, (mean, sd) in _NORMAL.items()}
TERM_CENTRES = {name: mean for name, (mean, _) in _NORMAL.items()}


def term(values: Mapping[str, Array], name: str) -> Array:
    """One that is not given changes nothing."""
    return values.get(name, np.array(TERM_CENTRES[name]))


def responding(ours: Array, lcdm: Array, exponent: Array) -> Array:
    """Of logarithms."""
    return ours + (exponent - 1) * (ours - lcdm)
