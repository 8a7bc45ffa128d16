"""The halo mass function of Benson et al. 2026 (arXiv:2606.12137).

Its window is smooth in k, with a scale and a steepness that follow the spectrum's local slope. So
it puts a bump's halos at the right mass, and leaves few below a cut-off, where a top hat fails.
"""

import numpy as np

from quadpk.arrays import Array, namespace

from .variance import TopHat

_SMOOTHING_IN_LN_K = 0.684
_FAINTEST_RATIO = 1e-12  # so that the slope exists beyond a sharp cut-off
_STRIDE = 4  # the window is smooth, so it is taken at every fourth wavenumber, and as a line between them
_FLAT_BELOW_PER_MPC = 0.05  # the window of any halo is 1 there


class Benson:
    def __init__(self, top_hat: TopHat) -> None:
        """At that filter's masses and wavenumbers."""
        k, self._cosmology = top_hat.k_per_mpc, top_hat.cosmology
        log_k, lcdm = np.log(k), self._cosmology.dimensionless_power(k)
        nodes = log_k[k > _FLAT_BELOW_PER_MPC][::-_STRIDE][::-1]
        self._log_kr = np.log(top_hat.radii_mpc)[:, None] + nodes
        tents = np.column_stack([np.interp(log_k, nodes, peak) for peak in np.eye(len(nodes))])
        offsets = (log_k[:, None] - nodes) / _SMOOTHING_IN_LN_K
        weights = np.exp(-0.5 * offsets**2)
        weights /= weights.sum(axis=0)
        slopes = weights * (offsets - (weights * offsets).sum(axis=0)) / _SMOOTHING_IN_LN_K
        power = lcdm / k**3
        smoothings = [x * power[:, None] / (power @ weights) for x in (weights, slopes)]
        self._sums = np.hstack([tents * (lcdm * (log_k[1] - log_k[0]))[:, None], *smoothings])

    def log_abundance(self, power_ratio: Array, z: np.ndarray) -> Array:
        """ln dn/d ln m as (…, redshift, mass) for a column of redshifts, less what no spectrum changes."""
        xp, ratio = namespace(power_ratio), power_ratio[..., None, :] + _FAINTEST_RATIO
        power, smoothed, change = xp.split(ratio @ self._sums, 3, axis=-1)
        steepness = change / smoothed + 2.6
        beta = 4.492 * xp.exp(np.log(1.3753) * steepness)
        exponent = beta * (self._log_kr - (np.log(3.568) + np.log(0.7879) * steepness))
        cut = xp.exp(xp.clip(exponent, -30, 30))
        window = 1 / (1 + cut)
        parts = power * window**2
        variance = parts.sum(axis=-1)[..., None, :]
        slope = (parts * beta * cut * window).sum(axis=-1)[..., None, :] / variance  # −d ln σ / d ln R
        v = 0.92395 * (1.686 / self._cosmology.growth(z)) ** 2 / variance
        return 0.17962 * xp.log(v) + xp.log1p(v**0.38562) - 0.49786 * v**1.07331 + xp.log(slope)
