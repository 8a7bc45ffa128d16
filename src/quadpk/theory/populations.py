"""From a spectrum to the abundance and concentration of its halos, by either theory."""

import numpy as np

from quadpk.arrays import Array

from .benson import Benson
from .halos import halos_at
from .ludlow import Ludlow
from .settings import MapSettings
from .variance import TopHat


class Populations:
    """`gilman2022` puts the spectrum's top-hat σ into the mass function and Diemer & Joyce's concentrations.

    `benson-ludlow` takes those for ΛCDM alone, times Benson's and Ludlow's ratios to their own ΛCDM.
    """

    def __init__(self, masses_msun: np.ndarray, z: np.ndarray, settings: MapSettings) -> None:
        """`z` is a column."""
        self._top_hat, self._z, self._settings = TopHat(masses_msun, settings.k_max), z, settings
        self.k_per_mpc = self._top_hat.k_per_mpc
        lcdm = np.ones_like(self.k_per_mpc)
        self.standard_abundance = halos_at(self._top_hat, lcdm, z, "sheth-tormen")[0]  # q_s's unit
        self.lcdm = halos_at(self._top_hat, lcdm, z, settings.mass_function)
        if settings.halo_theory == "benson-ludlow":
            self._benson, self._ludlow = Benson(self._top_hat), Ludlow(self._top_hat, z)
            self._offsets = np.subtract(self.lcdm, self._responding(lcdm))

    def __call__(self, power_ratio: Array) -> tuple[Array, Array]:
        """ln dn/d ln m and ln c as (…, redshift, mass), for P/P_ΛCDM at `k_per_mpc`."""
        if self._settings.halo_theory == "gilman2022":
            return halos_at(self._top_hat, power_ratio, self._z, self._settings.mass_function)
        log_n, log_c = self._responding(power_ratio)
        return log_n + self._offsets[0], log_c + self._offsets[1]

    def _responding(self, power_ratio: Array) -> tuple[Array, Array]:
        return self._benson.log_abundance(power_ratio, self._z), self._ludlow.log_concentration(power_ratio)
