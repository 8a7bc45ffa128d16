"""The posterior density: power spectrum → halo parameters → the lenses' likelihoods."""

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.special import ndtr, ndtri
from numpyro.distributions import Uniform

from ..halo_model import Q_S_BOX
from ..settings import InferSettings
from ..theory import spectrum
from ..theory.cosmology import Array
from ..theory.mapping import MAPPED, HaloMap

SUBHALO_SCATTER = 0.2  # of Σ_sub over its ΛCDM value, about δ_LOS
NUISANCES = {"slope_offset": (-1.0, 1.0), "amplitude_offset": (0.0, 1.0), "sigma_sub_quantile": (0.0, 1.0)}
_LOW, _HIGH = np.transpose([Q_S_BOX[name] for name in MAPPED])


class SpectrumModel:
    """Every sampled quantity has a uniform prior. Σ_sub is sampled as a quantile, which keeps NUTS off a ridge."""

    def __init__(self, settings: InferSettings, log_likelihood: Callable[[Array], Array]) -> None:
        """`log_likelihood` takes q_s as an array."""
        self.settings, self.log_likelihood = settings, log_likelihood
        self.priors = {**settings.prior_ranges, **NUISANCES}
        self._map = HaloMap(settings.mass_function, settings.k_max)

    def halo_parameters(self, draw: Mapping[str, Array]) -> tuple[Array, Array]:
        """q_s, and which of the mapped four are held at the box's edge."""
        q_p = jnp.stack([draw[name] for name in spectrum.PARAMETERS])
        ratio = jnp.exp(spectrum.log_power_ratio(q_p, self._map.k_per_mpc, self.settings.pivot))
        mapped = self._map(ratio, draw["slope_offset"], draw["amplitude_offset"])
        held = jnp.clip(mapped, _LOW, _HIGH)
        sigma_sub = _coupled_sigma_sub(held[0], draw["sigma_sub_quantile"], self.settings.sigma_sub)
        return jnp.append(held, sigma_sub), held != mapped

    def __call__(self) -> None:
        """The NumPyro model."""
        draw = {name: numpyro.sample(name, Uniform(*bounds)) for name, bounds in self.priors.items()}
        numpyro.factor("lenses", self.log_likelihood(self.halo_parameters(draw)[0]))

    def derived(self, draws: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """`halo_parameters` for arrays of draws."""
        shape = draws["n_s"].shape
        flat = {name: draws[name].ravel() for name in self.priors}
        q_s, held = jax.jit(lambda flat: jax.lax.map(self.halo_parameters, flat, batch_size=256))(flat)
        return np.asarray(q_s, float).reshape(*shape, -1), np.asarray(held).reshape(*shape, -1)


def _coupled_sigma_sub(delta_los: Array, quantile: Array, lcdm_value: float) -> Array:
    """Σ_sub / its ΛCDM value is normal about δ_LOS, cut to the box."""
    top = Q_S_BOX["sigma_sub"][1] / lcdm_value
    below, within = ndtr(-delta_los / SUBHALO_SCATTER), ndtr((top - delta_los) / SUBHALO_SCATTER)
    deviate = ndtri(jnp.clip(below + quantile * (within - below), 1e-30, 1 - 1e-7))
    return lcdm_value * jnp.clip(delta_los + SUBHALO_SCATTER * deviate, 0, top)
