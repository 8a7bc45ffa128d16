"""The halo mass function of Benson et al. 2026 (arXiv:2606.12137).

Its window is smooth in k, with a scale and a steepness that follow the spectrum's local slope. So
it puts a bump's halos at the right mass, and leaves few below a cut-off, where a top hat fails.
"""

import numpy as np

from quadpk.arrays import Array, namespace

from .variance import TopHat

_SMOOTHING_IN_LN_K = 0.684
_FAINTEST_RATIO = 1e-12  # so that the slope exists beyond a sharp cut-off


class Benson:
    def __init__(self, top_hat: TopHat) -> None:
        """At that filter's masses and wavenumbers."""
        k, self._cosmology = top_hat.k_per_mpc, top_hat.cosmology
        log_k, lcdm = np.log(k), self._cosmology.dimensionless_power(k)
        self._log_kr, self._lcdm = (
            np.log(np.multiply.outer(top_hat.radii_mpc, k)),
            lcdm * (log_k[1] - log_k[0]),
        )
        offsets = (log_k[:, None] - log_k) / _SMOOTHING_IN_LN_K
        weights = np.exp(-0.5 * offsets**2)
        weights /= weights.sum(axis=0)
        slopes = weights * (offsets - (weights * offsets).sum(axis=0)) / _SMOOTHING_IN_LN_K
        power = lcdm / k**3
        self._smoothing, self._slope = (x * power[:, None] / (power @ weights) for x in (weights, slopes))

    def log_abundance(self, power_ratio: Array, z: np.ndarray) -> Array:
        """ln dn/d ln m as (…, redshift, mass) for a column of redshifts, less what no spectrum changes."""
        xp, ratio = namespace(power_ratio), power_ratio[..., None, :] + _FAINTEST_RATIO
        steepness = (ratio @ self._slope) / (ratio @ self._smoothing) + 2.6
        beta = 4.492 * xp.exp(np.log(1.3753) * steepness)
        exponent = beta * (self._log_kr - np.log(3.568) - np.log(0.7879) * steepness)
        cut = xp.exp(xp.clip(exponent, -40, 40))
        parts = self._lcdm * ratio / (1 + cut) ** 2
        variance = parts.sum(axis=-1)[..., None, :]
        slope = (parts * beta * cut / (1 + cut)).sum(axis=-1)[..., None, :] / variance  # −d ln σ / d ln R
        v = 0.92395 * (1.686 / self._cosmology.growth(z)) ** 2 / variance
        return 0.17962 * xp.log(v) + xp.log1p(v**0.38562) - 0.49786 * v**1.07331 + xp.log(slope)
