"""The differentiable map from a power spectrum to q_s, with its two systematic offsets.

Straight lines are fitted at z = 0 over 10⁷ … 10⁹ M☉: ln(n/n_ΛCDM) against ln m gives δ_LOS and Δα,
and ln c against ln σ_ΛCDM gives c8 and β. The offsets say how much the choice of window and
redshift matters:

- `slope_offset` (−1 … 1) moves β and Δα to their fits over lighter (−1) or heavier (+1) halos;
- `amplitude_offset` (0 … 1) adds that share of the amplitudes' change from z = 0 to 1, less ΛCDM's.

The `terms` then scale the departures from ΛCDM. The subhalos follow the abundance at 10⁸ M☉ at their infall.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from quadpk.arrays import Array, namespace
from quadpk.errors import QuadpkError

from . import spectrum
from .halos import MassFunction, PowerLaws
from .populations import Populations
from .settings import HaloTheory, MapSettings
from .terms import INFALL_REDSHIFT, responding, term
from .variance import DEFAULT_K_MAX_PER_MPC

MAPPED = ("delta_los", "beta", "log10_c8", "delta_alpha")
_WINDOWS_MSUN = ((1e6, 2e8), (1e7, 1e9), (9e7, 9e9))
_REDSHIFTS = np.array([[0.0], [1.0], [INFALL_REDSHIFT]])
_NODES = 4  # Gauss-Legendre nodes make each fit that of the continuous curve


class _Lines(NamedTuple):
    """Intercepts and slopes, as (redshift, window, …)."""

    abundance: Array
    abundance_slope: Array
    concentration: Array
    concentration_slope: Array


class HaloMap:
    def __init__(self, settings: MapSettings | None = None) -> None:
        nodes, weights = np.polynomial.legendre.leggauss(_NODES)
        masses = np.array([low * (high / low) ** ((nodes + 1) / 2) for low, high in _WINDOWS_MSUN])
        self._populations = Populations(masses.ravel(), _REDSHIFTS, settings or MapSettings())
        self.k_per_mpc, laws = self._populations.k_per_mpc, PowerLaws(masses.ravel())
        self._against_mass = _line_fitter(laws.log_mass.reshape(masses.shape), weights)
        self._against_sigma = _line_fitter(laws.log_sigma.reshape(masses.shape), weights)
        self._lcdm = self._fit(np.ones_like(self.k_per_mpc))

    def _fit(self, power_ratio: Array) -> _Lines:
        def fitted(curves: Array, fitter: Array) -> Array:
            lines = (curves.reshape(*curves.shape[:-2], 1, len(_REDSHIFTS), -1, _NODES) * fitter).sum(axis=-1)
            return namespace(lines).moveaxis(lines, (-3, -2, -1), (0, 1, 2))

        abundance, concentration = self._populations(power_ratio)
        return _Lines(
            *fitted(abundance - self._populations.standard_abundance, self._against_mass),
            *fitted(concentration, self._against_sigma),
        )

    def __call__(self, power_ratio: Array, slope_offset: Array = 0.0, amplitude_offset: Array = 0.0) -> Array:
        """δ_LOS, β, log10 c8 and Δα on a last axis, for P/P_ΛCDM at `self.k_per_mpc`. They may leave the box."""
        return self.with_terms(
            power_ratio, {"slope_offset": slope_offset, "amplitude_offset": amplitude_offset}
        )[0]

    def with_terms(self, power_ratio: Array, terms: Mapping[str, Array]) -> tuple[Array, Array]:
        """The same, and the abundance at infall over ΛCDM's."""
        slope_offset, amplitude_offset = terms["slope_offset"], terms["amplitude_offset"]
        xp, lines, lcdm = namespace(power_ratio, *terms.values()), self._fit(power_ratio), self._lcdm
        of_n, of_c = term(terms, "abundance_response"), term(terms, "concentration_response")

        def amplitude(ours: Array, usual: Array, exponent: Array) -> Array:
            later = ours[1, 1] - ours[0, 1] - (usual[1, 1] - usual[0, 1])
            return responding(ours[0, 1] + amplitude_offset * later, usual[0, 1], exponent)

        def slope(fits: Array) -> Array:
            light, middle, heavy = fits[0]
            return (
                middle + slope_offset * (heavy - light) / 2 + slope_offset**2 * ((heavy + light) / 2 - middle)
            )

        log_c8 = amplitude(lines.concentration, lcdm.concentration, of_c)
        mapped = (
            xp.exp(amplitude(lines.abundance, lcdm.abundance, of_n)),
            responding(slope(lines.concentration_slope), slope(lcdm.concentration_slope), of_c),
            log_c8 / np.log(10) + term(terms, "concentration_offset"),
            responding(slope(lines.abundance_slope), slope(lcdm.abundance_slope), of_n),
        )
        at_infall = xp.exp(of_n * (lines.abundance[2, 1] - lcdm.abundance[2, 1]) + lcdm.abundance[0, 1])
        return xp.stack(xp.broadcast_arrays(*mapped), axis=-1), at_infall


def _line_fitter(x: Array, weights: Array) -> Array:
    """Weights, as (intercept or slope, 1, window, node), that fit a line to values at `x` by least squares."""
    weights = weights / weights.sum()
    mean = (x @ weights)[:, None]
    slope = weights * (x - mean) / ((x - mean) ** 2 @ weights)[:, None]
    return np.stack([weights - mean * slope, slope])[:, None]


def map_spectrum(
    n_s: float = spectrum.LCDM_N_S,
    a_run: float = 0.0,
    b_run: float = 0.0,
    *,
    pivot: float = 1.0,
    mass_function: MassFunction = "sheth-tormen",
    k_max: float = DEFAULT_K_MAX_PER_MPC,
    halo_theory: HaloTheory = "benson-ludlow",
) -> dict[str, float]:
    """The halo parameters of one running spectrum, with no offsets. Wavenumbers are in 1/Mpc."""
    options = {"halo_theory": halo_theory, "mass_function": mass_function, "pivot": pivot, "k_max": k_max}
    halo_map = HaloMap(MapSettings.checked(options, "options"))
    with np.errstate(all="ignore"):
        mapped = halo_map(
            np.exp(spectrum.log_power_ratio(np.array([n_s, a_run, b_run]), halo_map.k_per_mpc, pivot))
        )
    if not np.isfinite(mapped).all():
        raise QuadpkError(
            f"n_s, a_run, b_run = {n_s}, {a_run}, {b_run} is too far from ΛCDM to give halo parameters."
        )
    return dict(zip(MAPPED, mapped.tolist()))
