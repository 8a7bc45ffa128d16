"""From P/P_ΛCDM to the q_s that the emulators are asked about. It runs in NumPy or JAX, on any leading shape."""

from functools import cache

import numpy as np

from quadpk.arrays import Array, Bounds, namespace
from quadpk.models.halo_model import Subhalos
from quadpk.models.subhalo_amplitude import coupled_sigma_sub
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
def _theory(settings: MapSettings, subhalos: Subhalos) -> tuple[HaloMap, Misfit]:
    return HaloMap(settings), Misfit(settings, follows_theory=subhalos == "tidal")


class QsRoute:
    def __init__(self, theory: Theory, box: Bounds, subhalos: Subhalos) -> None:
        self._map, self._misfit = _theory(
            MapSettings(**{name: getattr(theory, name) for name in HALO_SETTINGS}), subhalos
        )
        self._sigma_sub, (self._low, self._high) = theory.sigma_sub, np.transpose(list(box.values()))
        self._subhalos, self.k_per_mpc = subhalos, self._map.k_per_mpc

    def sigma_sub(self, abundance: Array, nuisances: Values) -> Array:
        if "sigma_sub" in nuisances:
            return nuisances["sigma_sub"] + 0 * abundance
        return coupled_sigma_sub(self._subhalos, abundance, nuisances["sigma_sub_quantile"], self._sigma_sub)

    def halos(self, power_ratio: Array, nuisances: Values) -> tuple[Array, Array]:
        """q_s on a last axis, and which of them are held at the box's edge."""
        mapped, at_infall = self._map.with_terms(power_ratio, nuisances)
        xp = namespace(mapped)
        abundance = (
            at_infall if self._subhalos == "tidal" else xp.clip(mapped[..., 0], self._low[0], self._high[0])
        )
        sigma_sub = xp.broadcast_to(self.sigma_sub(abundance, nuisances), mapped.shape[:-1])
        return self.held(xp.concatenate([mapped, sigma_sub[..., None]], axis=-1))

    def held(self, q_s: Array) -> tuple[Array, Array]:
        held = namespace(q_s).clip(q_s, self._low, self._high)
        return held, held != q_s

    def misfit_dex(self, power_ratio: Array) -> Array:
        """The larger of q_s's rms errors in abundance and in concentration, with the offsets at their middle."""
        return self._misfit(power_ratio, self.halos(power_ratio, MIDDLE)[0]).max(axis=-1)
