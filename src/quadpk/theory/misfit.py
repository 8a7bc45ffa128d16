"""How well q_s describes a spectrum's halos.

q_s is four numbers. A narrow bump or a cut-off bends the mass function and the concentrations more
than they can follow, and then the q_s emulators must not be asked.
"""

import numpy as np

from quadpk.arrays import Array, namespace

from .cosmology import PLANCK18
from .halos import PowerLaws
from .ludlow import ConcentrationHistory
from .populations import Populations
from .settings import MapSettings

TOLERANCE_DEX = 0.1
_MASSES_MSUN = np.geomspace(1e7, 1e10, 13)[1::2]  # the middles of equal steps, as are the redshifts
_REDSHIFTS = np.linspace(0, 3, 13)[1::2, None]


class Misfit:
    def __init__(self, settings: MapSettings, follows_theory: bool) -> None:
        """q_s's concentrations follow theory's history, or else the growth factor."""
        self._populations = Populations(_MASSES_MSUN, _REDSHIFTS, settings)
        self._laws, self._log_growth = PowerLaws(_MASSES_MSUN), np.log(PLANCK18.growth(_REDSHIFTS))
        self._history = ConcentrationHistory(_MASSES_MSUN, _REDSHIFTS) if follows_theory else None

    def __call__(self, power_ratio: Array, q_s: Array) -> Array:
        """The rms differences from theory in dex, of abundance and of concentration, on a last axis."""
        xp = namespace(power_ratio, q_s)
        log_n, log_c = self._populations(power_ratio)
        delta_los, beta, log10_c8, delta_alpha = (q_s[..., i, None] for i in range(4))
        today = self._laws.log_concentration(log10_c8, beta)
        errors = (
            self._populations.standard_abundance + self._laws.log_abundance(delta_los, delta_alpha) - log_n,
            (self._history(today[..., 0, :]) if self._history else self._log_growth + today) - log_c,
        )
        return xp.stack([xp.sqrt((x**2).mean(axis=(-2, -1))) for x in errors], axis=-1) / np.log(10)
