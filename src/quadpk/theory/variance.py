"""σ(R): the rms linear density in a top-hat sphere.

σ² is linear in P/P_ΛCDM, so for fixed masses it is one constant matrix times that ratio. The
spectrum is never renormalised to σ8.
"""

from typing import NamedTuple

import numpy as np

from quadpk.arrays import Array

from .cosmology import PLANCK18, Cosmology

DEFAULT_K_MAX_PER_MPC = 1e4
CONCENTRATION_SCALE = 0.41  # κ of Diemer & Joyce 2019: n_eff is taken at κR
_K_MIN_PER_MPC = 1e-3
_STEP_IN_LN_K = 0.04
_RINGING_ENDS_AT_KR = 20.0


class Variance(NamedTuple):
    """At z = 0, a value for each mass."""

    sigma: Array
    slope: Array  # d ln σ / d ln R
    inner_slope: Array  # the same at κR


class TopHat:
    """Filters for a fixed list of masses, integrated up to `k_max_per_mpc`."""

    def __init__(
        self,
        masses_msun: Array,
        k_max_per_mpc: float = DEFAULT_K_MAX_PER_MPC,
        cosmology: Cosmology = PLANCK18,
    ) -> None:
        self.masses_msun = np.asarray(masses_msun, dtype=float)
        self.cosmology, self.k_max_per_mpc = cosmology, k_max_per_mpc
        span = np.log(k_max_per_mpc / _K_MIN_PER_MPC)
        count = int(span / _STEP_IN_LN_K)
        self.k_per_mpc = _K_MIN_PER_MPC * np.exp((np.arange(count) + 0.5) * span / count)
        self.radii_mpc = np.cbrt(3 * self.masses_msun / (4 * np.pi * cosmology.matter_density_msun_mpc3))
        kr = np.multiply.outer(self.radii_mpc, self.k_per_mpc)
        windows = [*_window_and_slope(kr), *_window_and_slope(CONCENTRATION_SCALE * kr)]
        self._weights = np.stack(windows) * cosmology.dimensionless_power(self.k_per_mpc) * span / count

    @property
    def variance_weights(self) -> np.ndarray:
        """(mass, k): σ² is these times P/P_ΛCDM."""
        return self._weights[0]

    def variance(self, power_ratio: Array | None = None) -> Variance:
        """For P/P_ΛCDM given at `self.k_per_mpc` on its last axis, or for ΛCDM itself."""
        ratio = np.ones_like(self.k_per_mpc) if power_ratio is None else power_ratio
        xp = ratio.__array_namespace__()
        # One spectrum at a time, so that its rounding does not depend on how many come with it.
        sums = xp.asarray(self._weights) @ ratio[..., None, :, None]
        outer, outer_change, inner, inner_change = xp.moveaxis(sums[..., 0], -2, 0)
        return Variance(xp.sqrt(outer), outer_change / (2 * outer), inner_change / (2 * inner))


def _window_and_slope(kr: Array) -> tuple[Array, Array]:
    step = 1e-3
    change = (_squared_window(kr * np.exp(step)) - _squared_window(kr * np.exp(-step))) / (2 * step)
    return _squared_window(kr), change


def _squared_window(kr: Array) -> Array:
    """W², faded into its mean over an oscillation where the k grid would alias the ringing."""
    x = np.maximum(kr, 1e-2)
    exact = (3 * (np.sin(x) - x * np.cos(x)) / x**3) ** 2
    faded = -np.expm1(-((x / _RINGING_ENDS_AT_KR) ** 8))
    return exact + faded * (4.5 * (1 + x**2) / x**6 - exact)
