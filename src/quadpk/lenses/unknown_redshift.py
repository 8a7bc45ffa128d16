"""Where a lens with no measured redshift probably lies."""

from functools import cache

import numpy as np

from quadpk.theory.cosmology import ARCSEC_PER_RADIAN, C_KM_S, PLANCK18

# The velocity function of early-type galaxies (Choi, Park & Vogeley 2007): dn/d ln σ ∝ σ^α exp[−(σ/σ*)^β].
_SIGMA_STAR_KM_S, _ALPHA, _BETA = 161.0, 2.32, 2.67
_NEAREST, _FARTHEST, _NEGLIGIBLE = 0.05, 4.0, 1e-3


@cache
def likely_redshifts(einstein_radius_arcsec: float, z_source: float) -> tuple[np.ndarray, np.ndarray]:
    """Redshifts and their density: the number of isothermal galaxies at each that would have that radius."""
    z = np.linspace(_NEAREST, min(z_source - _NEAREST, _FARTHEST), 200)
    distance, to_source = PLANCK18.comoving_distance_mpc(z), PLANCK18.comoving_distance_mpc(z_source)
    sigma = C_KM_S * np.sqrt(
        einstein_radius_arcsec / ARCSEC_PER_RADIAN / (4 * np.pi * (1 - distance / to_source))
    )
    log_density = (
        np.log(distance**2 / PLANCK18.hubble_km_s_mpc(z) * sigma**_ALPHA)
        - (sigma / _SIGMA_STAR_KM_S) ** _BETA
    )
    density = np.exp(log_density - log_density.max())
    return z[density > _NEGLIGIBLE], density[density > _NEGLIGIBLE]
