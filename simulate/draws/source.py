"""The source: one Gaussian, or two."""

import numpy as np

from quadpk.arrays import Columns
from quadpk.lenses.lens import Lens
from quadpk.theory.cosmology import ARCSEC_PER_RADIAN, PLANCK18

FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))
_USUAL_STRETCH = 10


class Source:
    def __init__(self, lens: Lens) -> None:
        distance_pc = 1e6 * PLANCK18.comoving_distance_mpc(lens.z_source) / (1 + lens.z_source)
        self._arcsec_per_pc = ARCSEC_PER_RADIAN / distance_pc
        self._is_double = (second := lens.source.second_component) is not None
        reach_pc = 2 * lens.source.fwhm_pc[1] / FWHM_PER_SIGMA + (second.offset_pc[1] if second else 0)
        self._widest_beam = _USUAL_STRETCH * reach_pc * self._arcsec_per_pc

    def describe(self, columns: Columns, draws: np.ndarray) -> None:
        """Fill in the source's fields of `draws`."""
        sigma, shares = (
            columns["source_fwhm_pc"] * self._arcsec_per_pc / FWHM_PER_SIGMA,
            draws["source_share"],
        )
        draws["source_count"], draws["source_sigma"][:, 0], shares[:, 0] = 1, sigma, 1
        if self._is_double:
            flux_ratio = columns["second_peak_brightness_ratio"] * columns["second_size_ratio"] ** 2
            draws["source_count"], draws["source_sigma"][:, 1] = 2, sigma * columns["second_size_ratio"]
            draws["source_offset_y"][:, 1] = columns["second_offset_pc"] * self._arcsec_per_pc
            shares[:, 0], shares[:, 1] = 1 / (1 + flux_ratio), flux_ratio / (1 + flux_ratio)
        draws["widest_beam"] = self._widest_beam
        # A telescope's resolution, plus a source's 4σ edge stretched 25 times.
        draws["aperture"] = 0.1 + 25 * (4 * sigma + draws["source_offset_y"][:, 1])
