"""From P/P_ΛCDM to the q_s that the emulators are asked about. It runs in NumPy or JAX, on any leading shape."""

from functools import cache

import numpy as np

from quadpk.arrays import Array, Bounds, namespace
from quadpk.models.q_s import coupled_sigma_sub
from quadpk.theory.families import Values
from quadpk.theory.mapping import HaloMap
from quadpk.theory.misfit import Misfit
from quadpk.theory.settings import HALO_SETTINGS, MapSettings, Theory

MIDDLE = {
    "slope_offset": np.array(0.0),
    "amplitude_offset": np.array(0.5),
    "sigma_sub_quantile": np.array(0.5),
}


@cache
def _theory(settings: MapSettings) -> tuple[HaloMap, Misfit]:
    return HaloMap(settings), Misfit(settings)


class QsRoute:
    def __init__(self, theory: Theory, box: Bounds) -> None:
        self._map, self._misfit = _theory(
            MapSettings(**{name: getattr(theory, name) for name in HALO_SETTINGS})
        )
        self._sigma_sub, (self._low, self._high) = theory.sigma_sub, np.transpose(list(box.values()))
        self.k_per_mpc = self._map.k_per_mpc

    def sigma_sub(self, delta_los: Array, nuisances: Values) -> Array:
        if "sigma_sub" in nuisances:
            return nuisances["sigma_sub"] + 0 * delta_los
        return coupled_sigma_sub(delta_los, nuisances["sigma_sub_quantile"], self._sigma_sub)

    def halos(self, power_ratio: Array, nuisances: Values) -> tuple[Array, Array]:
        """q_s on a last axis, and which of the mapped four are held at the box's edge."""
        mapped = self._map(power_ratio, nuisances["slope_offset"], nuisances["amplitude_offset"])
        xp = namespace(mapped)
        held = xp.clip(mapped, self._low[:4], self._high[:4])
        sigma_sub = xp.clip(self.sigma_sub(held[..., 0], nuisances), self._low[4], self._high[4])
        return xp.concatenate([held, sigma_sub[..., None]], axis=-1), held != mapped

    def misfit_dex(self, power_ratio: Array) -> Array:
        """The larger of q_s's rms errors in abundance and in concentration, with the offsets at their middle."""
        return self._misfit(power_ratio, self.halos(power_ratio, MIDDLE)[0]).max(axis=-1)
