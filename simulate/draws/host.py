"""What the lens's own halo does to the small ones: it holds subhalos, strips them, and gathers field halos."""

import numpy as np
from scipy.special import ndtr, ndtri

from quadpk.arrays import Columns
from quadpk.lenses.lens import Lens
from quadpk.models.halo_model import KERNEL_LOG_MASSES, PIVOT_MASS_MSUN, Subhalos
from quadpk.simulate.kernel.tracing.planes import PLANE_SPACING
from quadpk.theory.cosmology import C_KM_S, PLANCK18
from quadpk.theory.halos import halo_bias, log_concentration, mean_correlation
from quadpk.theory.variance import TopHat, Variance

from .chance import Supply

_LOG10_MASSES = np.linspace(8, 17, 91)
_SCATTER, _PAPER_SCATTER = 0.15 * np.log(10), 0.2  # in ln c, of every halo
_INFALL_OVER_SIGMA_SUB = 2.5  # all halos that ever fell in, over `sigma_sub`
_HOST_CONCENTRATIONS = (4.0, 8.0)
_LONGEST_DELAY, _LONGEST_PAPER_DELAY = 15.0, 6.0  # from infall, in redshift
_LONGEST_EVOLVING = 10.0  # one subhalo in 2000 fell in earlier, and takes the concentration of that time


def _infall_table(mean: np.ndarray, sd: np.ndarray, longest: float) -> np.ndarray:
    return np.stack([mean, sd, ndtr(-mean / sd), ndtr((longest - mean) / sd)], axis=-2)


class Host:
    def __init__(self, lens: Lens, subhalos: Subhalos) -> None:
        self._z_lens, self._is_tidal = lens.z_lens, subhalos == "tidal"
        self._variance = TopHat(10**_LOG10_MASSES).variance()
        self._z = np.unique(np.linspace(*lens.z_lens_range, 12))
        slice_width_mpc = PLANE_SPACING * C_KM_S / PLANCK18.hubble_km_s_mpc(self._z)
        self._correlation = mean_correlation(PLANCK18, slice_width_mpc, self._z)

    def describe(self, log10_mass: np.ndarray, supply: Supply, draws: np.ndarray) -> Columns:
        """Fill in the host's fields of `draws`."""
        z = draws["z_lens"] if self._z_lens is None else self._z_lens
        variance = Variance(*(np.interp(log10_mass, _LOG10_MASSES, column) for column in self._variance))
        bias, log_c = halo_bias(PLANCK18, variance.sigma, z), log_concentration(PLANCK18, variance, z)
        draws["two_halo_boost"] = 2 * bias * np.interp(z, self._z, self._correlation)
        if self._is_tidal:
            concentration = np.exp(log_c + _SCATTER * ndtri(next(supply))).clip(*_HOST_CONCENTRATIONS)
            _describe_tidal(log10_mass, concentration, draws)
            return {"host_concentration": concentration}
        _describe_papers(log10_mass, log_c, z, draws)
        return {}


def _describe_tidal(log10_mass: np.ndarray, concentration: np.ndarray, draws: np.ndarray) -> None:
    draws["is_tidal"], draws["concentration_scatter"] = True, _SCATTER
    scale = 10 ** (0.55 * (log10_mass - 13)) * (draws["z_lens"] + 0.5) ** 0.37
    draws["log_subhalo_scale"] = np.log(_INFALL_OVER_SIGMA_SUB * scale)
    log10_masses = np.log10(PIVOT_MASS_MSUN) + KERNEL_LOG_MASSES[1] / np.log(10)
    contrast = (log10_mass[:, None] - log10_masses).clip(0.5, 5)
    mean, sd = 3.3555 / (1 + 3.2055 * contrast**-2.9108), 1.9788 / (1 + 4.1739 * contrast**-2.1443)
    draws["infall"], draws["longest_infall_delay"] = (
        _infall_table(mean, sd, _LONGEST_DELAY),
        _LONGEST_EVOLVING,
    )
    draws["log_host_concentration"] = np.log(concentration)


def _describe_papers(
    log10_mass: np.ndarray, log_c: np.ndarray, z: float | np.ndarray, draws: np.ndarray
) -> None:
    draws["concentration_scatter"], draws["longest_infall_delay"] = _PAPER_SCATTER, _LONGEST_PAPER_DELAY
    draws["log_subhalo_scale"] = 0.88 * np.log(10) * (log10_mass - 13) + 1.7 * np.log(z + 0.5)
    cubed = (KERNEL_LOG_MASSES[0] - KERNEL_LOG_MASSES[0, 0]) ** 3
    sd, tilt = 3.21509 - 1.0466e-3 * cubed, 0.30336 - 3.2777e-4 * cubed
    draws["infall"] = _infall_table(-tilt * sd**2, sd, _LONGEST_PAPER_DELAY)
    draws["host_r200_kpc"] = 1e3 * PLANCK18.r200_mpc(10**log10_mass, z)
    draws["host_core_kpc"] = 0.25 * draws["host_r200_kpc"] / np.exp(log_c)
