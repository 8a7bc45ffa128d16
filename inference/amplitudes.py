"""The reported amplitudes, x = log10[P(k)/P_ΛCDM].

A uniform prior on q_p is peaked in x, so, as in Gilman et al. 2022, the posterior density of x is
divided by its prior density, over the central 95% of the prior's range. That density vanishes at
its ends, where a chain has no draws to reweight. So the divided density is integrated directly,
on quasi-random points that crowd the prior's corners.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from math import factorial

import jax
import numpy as np
from scipy.stats import qmc

from ..halo_model import Bounds
from ..theory import spectrum
from ..theory.cosmology import Array
from .model import SpectrumModel

REPORTED_K_PER_MPC = (10, 25, 50)
PERCENTILES = (2.5, 16, 50, 84, 97.5)
REPORTED_RANGE = 0.95
_POINTS = 2**15


def log10_power(q_p: np.ndarray, k_per_mpc: float, pivot: float) -> np.ndarray:
    return spectrum.log_power_ratio(q_p, np.array([k_per_mpc]), pivot)[..., 0] / np.log(10)


@dataclass(frozen=True)
class AmplitudePrior:
    """The prior of x at one k: a sum of three uniforms."""

    centre: float
    half_widths: np.ndarray

    @classmethod
    def at(cls, k_per_mpc: float, pivot: float, priors: Bounds) -> "AmplitudePrior":
        low, high = np.transpose([priors[name] for name in spectrum.PARAMETERS])
        half_widths = log10_power(spectrum.LCDM + np.diag((high - low) / 2), k_per_mpc, pivot)
        return cls(float(log10_power((low + high) / 2, k_per_mpc, pivot)), half_widths)

    @property
    def reach(self) -> float:
        return float(self.half_widths.sum())

    def density(self, x: np.ndarray) -> np.ndarray:
        signs = np.array(list(product((1, -1), repeat=3)))
        ramps = np.maximum(-abs(x - self.centre)[..., None] + signs @ self.half_widths, 0) ** 2
        return ramps @ signs.prod(axis=1) / (factorial(2) * np.prod(2 * self.half_widths))


def percentiles(values: np.ndarray, weights: np.ndarray | None = None) -> dict[str, float]:
    found = np.percentile(values, PERCENTILES, weights=weights, method="inverted_cdf")
    return {f"p{percent:g}": float(value) for percent, value in zip(PERCENTILES, found)}


@dataclass(frozen=True)
class Integral:
    """The prior's volume, as weighted points with each lens's log-likelihood."""

    model: SpectrumModel
    q_p: np.ndarray
    prior_weights: np.ndarray
    log_likelihoods: np.ndarray  # (point, lens)

    @classmethod
    def over_prior(
        cls, model: SpectrumModel, by_lens: Callable[[Array], Array], points: int = _POINTS
    ) -> "Integral":
        unit = qmc.Sobol(len(model.priors), rng=model.settings.seed).random(points)
        weights = np.sin(np.pi * unit[:, :3]).prod(axis=1)
        unit[:, :3] = (1 - np.cos(np.pi * unit[:, :3])) / 2
        low, high = np.transpose(list(model.priors.values()))
        draws = low + unit * (high - low)

        def at(draw: Array) -> Array:
            return by_lens(model.halo_parameters(dict(zip(model.priors, draw)))[0])

        log_likelihoods = jax.jit(lambda draws: jax.lax.map(at, draws, batch_size=16))(draws)
        return cls(model, draws[:, :3], weights, np.asarray(log_likelihoods, float))

    def posterior_weights(self, without: int | None = None) -> np.ndarray:
        total = np.delete(self.log_likelihoods, [] if without is None else without, axis=1).sum(axis=1)
        return self.prior_weights * np.exp(total - total.max())

    def prior_of(self, k_per_mpc: float) -> AmplitudePrior:
        return AmplitudePrior.at(k_per_mpc, self.model.settings.pivot, self.model.priors)

    def divided(self, k_per_mpc: float, without: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """x at the points within the reported range, and their weights in the divided density."""
        x, prior = log10_power(self.q_p, k_per_mpc, self.model.settings.pivot), self.prior_of(k_per_mpc)
        reported = abs(x - prior.centre) <= REPORTED_RANGE * prior.reach
        return x[reported], self.posterior_weights(without)[reported] / prior.density(x[reported])
