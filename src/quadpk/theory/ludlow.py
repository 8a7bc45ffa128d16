"""The concentrations of Ludlow et al. 2016 (arXiv:1601.02624).

A halo's core is 650 times as dense as the universe was when its progenitors, of 2% of its mass or
more, held the core's mass. At each redshift c then depends on the spectrum through one number,
σ²(0.02 m) − σ²(m), so one table serves every spectrum.
"""

import numpy as np

from quadpk.arrays import Array, namespace

from .cosmology import Cosmology
from .halos import halos_at
from .variance import TopHat

_PROGENITOR_SHARE, _CORE_CONTRAST, _EINASTO_SHAPE = 0.02, 650.0, 0.18
_NODES, _STEP = 2000, 0.0125  # in ln(1 + the root of that difference)


class Ludlow:
    def __init__(self, top_hat: TopHat, z: np.ndarray) -> None:
        """At that filter's masses and wavenumbers, for a column of redshifts."""
        progenitors = TopHat(
            _PROGENITOR_SHARE * top_hat.masses_msun, top_hat.k_max_per_mpc, top_hat.cosmology
        )
        self._difference = (progenitors.variance_weights - top_hat.variance_weights).T
        self._table = np.concatenate([_log_concentrations(top_hat.cosmology, one) for one in z.ravel()])
        self._starts = _NODES * np.arange(len(z))[:, None]

    def log_concentration(self, power_ratio: Array) -> Array:
        """ln of the median c200c, as (…, redshift, mass)."""
        xp = namespace(power_ratio)
        difference = xp.maximum(power_ratio[..., None, :] @ self._difference, 1e-12)
        position = xp.minimum(xp.log1p(xp.sqrt(difference)) / _STEP, _NODES - 1.5)
        node, table = xp.floor(position), xp.asarray(self._table)
        index = xp.nan_to_num(node).astype(int) + self._starts
        return table[index] + (position - node) * (table[index + 1] - table[index])


class ConcentrationHistory:
    """Carries concentrations from z = 0 to other redshifts as `Populations` does, with no spectrum."""

    def __init__(self, masses_msun: np.ndarray, z: np.ndarray) -> None:
        """`z` is a column."""
        top_hat, with_today = TopHat(masses_msun), np.vstack([[0.0], z])
        lcdm = np.ones_like(top_hat.k_per_mpc)
        usual = halos_at(top_hat, lcdm, with_today, "sheth-tormen")[1]
        offsets = usual - Ludlow(top_hat, with_today).log_concentration(lcdm)
        self._offset_today, self._offsets = offsets[0], offsets[1:] - offsets[0]
        today, *later = (_log_concentrations(top_hat.cosmology, one) for one in with_today.ravel())
        self._first, grid = today[0], today[0] + _STEP * np.arange(_NODES)
        self._changes = np.column_stack([np.interp(grid, today, x - today) for x in later])

    def __call__(self, log_c_today: Array) -> Array:
        """(…, redshift, mass), from (…, mass). Below the least that theory gives, c keeps its ratio to that."""
        xp = namespace(log_c_today)
        position = xp.clip((log_c_today - self._offset_today - self._first) / _STEP, 0, _NODES - 1.5)
        node, changes = xp.nan_to_num(xp.floor(position)).astype(int), xp.asarray(self._changes)
        change = changes[node] + (position - node)[..., None] * (changes[node + 1] - changes[node])
        return xp.swapaxes(change, -1, -2) + (log_c_today[..., None, :] + self._offsets)


def _log_concentrations(cosmology: Cosmology, z: float) -> np.ndarray:
    """At the nodes. The two equations are explicit in c, and are inverted by interpolation."""
    from scipy.special import erfcinv, gammainc

    c = np.geomspace(1.9, 1e12, 3000)  # from just under that of a halo which has only now formed
    shape = _EINASTO_SHAPE
    core_share = gammainc(3 / shape, 2 / shape) / gammainc(3 / shape, 2 / shape * c**shape)
    matter = cosmology.omega_m
    density = 200 / _CORE_CONTRAST * c**3 * core_share * (matter * (1 + z) ** 3 + 1 - matter)
    z_formed = np.cbrt((density - 1 + matter) / matter) - 1
    root = (
        1.686
        * (1 / cosmology.growth(z_formed) - 1 / cosmology.growth(z))
        / (np.sqrt(2) * erfcinv(core_share))
    )
    return np.interp(_STEP * np.arange(_NODES), np.log1p(root), np.log(c))
