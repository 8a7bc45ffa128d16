"""Weighted points that stand for the prior, and the reported amplitudes x = log10[P(k)/P_ΛCDM].

A uniform prior on q_p is peaked in x, so, as in Gilman et al. 2022, the posterior density of x is
divided by its prior density, over the central 95% of the prior's range. That density vanishes at
its ends, where a chain has no draws to reweight. So the divided density is integrated directly,
on points that crowd the prior's corners.
"""

from dataclasses import dataclass
from itertools import product
from math import factorial
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import ndtr, ndtri

from quadpk.inference.sampled_model import SHOWN_K_PER_MPC, SampledModel
from quadpk.theory import spectrum

PERCENTILES = (2.5, 16, 50, 84, 97.5)
REPORTED_RANGE = 0.95
_TAIL_DEGREES = 5  # of the Student's t that added points come from
_WIDENING = 1.3  # of its covariance
_POINTS_TO_FIT, _FEWEST_TO_FIT = 10, 50  # for each parameter and besides
_LOW_WHERE_LIKELY = ("beta", "log10_c8")


def divides_prior(model: SampledModel) -> bool:
    """Only the running index's uniform prior is divided out. Any other is one that the user means."""
    return (
        model.name == "running"
        and all(model.priors[name].is_flat for name in spectrum.PARAMETERS)
        and (any(name in model.sampled for name in spectrum.PARAMETERS))
    )


@dataclass(frozen=True)
class AmplitudePrior:
    """The prior of x at one k: a sum of up to three uniforms."""

    centre: float
    half_widths: np.ndarray

    @classmethod
    def at(cls, k_per_mpc: float, model: SampledModel) -> "AmplitudePrior":
        low, high = np.transpose([model.priors[name].bounds for name in spectrum.PARAMETERS])
        q_p = np.vstack([(low + high) / 2, spectrum.LCDM + np.diag((high - low) / 2)[high > low]])
        centre, *half_widths = model.log10_power(dict(zip(spectrum.PARAMETERS, q_p.T)), [k_per_mpc])[:, 0]
        return cls(float(centre), np.array(half_widths))

    @property
    def reach(self) -> float:
        return float(self.half_widths.sum())

    def density(self, x: np.ndarray) -> np.ndarray:
        count = len(self.half_widths)
        signs = np.array(list(product((1, -1), repeat=count)))
        ramps = -abs(x - self.centre)[..., None] + signs @ self.half_widths
        ramps = np.where(ramps > 0, ramps ** (count - 1), 0)
        return ramps @ signs.prod(axis=1) / (factorial(count - 1) * np.prod(2 * self.half_widths))


def percentiles(values: np.ndarray, weights: np.ndarray | None = None) -> dict[str, float]:
    found = np.percentile(values, PERCENTILES, weights=weights, method="inverted_cdf")
    return {f"p{percent:g}": float(value) for percent, value in zip(PERCENTILES, found)}


def percentile_error(values: np.ndarray, weights: np.ndarray) -> float:
    """The largest standard error of `percentiles`, were the points random. Quasi-random ones do better."""
    shares, errors = weights / weights.sum(), []
    for percent, value in zip(PERCENTILES, percentiles(values, weights).values()):
        sd = 100 * np.linalg.norm(shares * ((values <= value) - percent / 100))
        ends = np.clip([percent - sd, percent + sd], 0, 100)
        errors.append(np.ptp(np.percentile(values, ends, weights=weights, method="inverted_cdf")) / 2)
    return float(max(errors))


@dataclass(frozen=True)
class PriorPoints:
    """The first fill the unit cube evenly. Each later batch comes from a Student's t in normal deviates."""

    model: SampledModel
    cube: np.ndarray  # (point, parameter)
    values: dict[str, np.ndarray]
    weights: np.ndarray
    batches: tuple[tuple[int, Any], ...] = ()  # the later ones' sizes and distributions

    @classmethod
    def of(cls, model: SampledModel, count: int) -> "PriorPoints":
        return cls._at(model, model.quasi_random_quantiles(count), ())

    @classmethod
    def _at(
        cls, model: SampledModel, cube: np.ndarray, batches: tuple[tuple[int, Any], ...]
    ) -> "PriorPoints":
        quantiles, weights = cube.copy(), np.ones(len(cube))
        for name, u in zip(model.sampled, quantiles.T):
            if divides_prior(model) and name in spectrum.PARAMETERS:
                weights *= np.sin(np.pi * u)
                u[:] = (1 - np.cos(np.pi * u)) / 2
            elif name in _LOW_WHERE_LIKELY and model.route and model.priors[name].is_flat:
                weights *= u
                u[:] = u**2
        if batches:  # every point counts as a draw from the mixture of all batches (Owen & Zhou 2000)
            deviates, even = ndtri(cube), len(cube) - sum(count for count, _ in batches)
            log_normal = stats.norm.logpdf(deviates).sum(axis=1)
            weights /= even + sum(count * np.exp(t.logpdf(deviates) - log_normal) for count, t in batches)
        return cls(model, cube, model.values(quantiles), weights, batches)

    def with_more(self, log_target: np.ndarray, count: int) -> "PriorPoints":
        """And `count` more at the end, about those that have the weights exp(`log_target`).

        Weights that are too uneven to fit are cut at the top, so that each batch closes in on the last.
        """
        deviates, size = ndtri(self.cube), self.cube.shape[1]
        highest = np.sort(log_target)[-_POINTS_TO_FIT * size - _FEWEST_TO_FIT]
        target = np.exp(np.minimum(log_target - highest, 0))
        shape = _WIDENING * np.atleast_2d(np.cov(deviates.T, aweights=target))
        t = stats.multivariate_t(np.average(deviates, 0, target), shape, _TAIL_DEGREES)
        drawn = t.rvs(count, np.random.default_rng([self.model.settings.seed, len(self.cube)]))
        added = ndtr(drawn.reshape(count, size)).clip(1e-9, 1 - 1e-9)
        return self._at(self.model, np.vstack([self.cube, added]), (*self.batches, (count, t)))

    @property
    def even_count(self) -> int:
        return len(self.cube) - sum(count for count, _ in self.batches)

    def last_values(self, count: int) -> dict[str, np.ndarray]:
        return {name: x[-count:] for name, x in self.values.items()}

    def reported(self, k_per_mpc: float = SHOWN_K_PER_MPC) -> tuple[np.ndarray, np.ndarray]:
        """x, or a halo model's headline, with the factor that turns posterior weights into reported ones."""
        model = self.model
        x = model.headline_values(self.values, k_per_mpc)
        if not divides_prior(model):
            return x, np.ones(len(x))
        prior = AmplitudePrior.at(k_per_mpc, model)
        within = abs(x - prior.centre) <= REPORTED_RANGE * prior.reach
        return x, within / np.where(within, prior.density(x), 1)

    def log_reported_weights(self, k_per_mpc: float = SHOWN_K_PER_MPC) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.weights * self.reported(k_per_mpc)[1])
