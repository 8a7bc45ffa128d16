"""What the lens's own halo does to the small ones: it holds subhalos, strips them, and gathers field halos."""

import numpy as np

from quadpk.lenses.lens import Lens
from quadpk.simulate.kernel.tracing.planes import PLANE_SPACING
from quadpk.theory.cosmology import C_KM_S, PLANCK18
from quadpk.theory.halos import halo_bias, log_concentration, mean_correlation
from quadpk.theory.variance import TopHat, Variance

_LOG10_MASSES = np.linspace(8, 17, 91)


class Host:
    def __init__(self, lens: Lens) -> None:
        self._z_lens = lens.z_lens
        self._variance = TopHat(10**_LOG10_MASSES).variance()
        self._z = np.unique(np.linspace(*lens.z_lens_range, 12))
        slice_width_mpc = PLANE_SPACING * C_KM_S / PLANCK18.hubble_km_s_mpc(self._z)
        self._correlation = mean_correlation(PLANCK18, slice_width_mpc, self._z)

    def describe(self, log10_mass: np.ndarray, draws: np.ndarray) -> None:
        """Fill in the host's fields of `draws`."""
        z = draws["z_lens"] if self._z_lens is None else self._z_lens
        variance = Variance(*(np.interp(log10_mass, _LOG10_MASSES, column) for column in self._variance))
        r200_kpc = 1e3 * PLANCK18.r200_mpc(10**log10_mass, z)
        bias = halo_bias(PLANCK18, variance.sigma, z)
        draws["two_halo_boost"] = 2 * bias * np.interp(z, self._z, self._correlation)
        draws["log_subhalo_scale"] = 0.88 * np.log(10) * (log10_mass - 13) + 1.7 * np.log(z + 0.5)
        draws["host_r200_kpc"] = r200_kpc
        draws["host_core_kpc"] = 0.25 * r200_kpc / np.exp(log_concentration(PLANCK18, variance, z))
