"""The posterior as a weighted sum over quasi-random points, and the reported amplitudes x = log10[P(k)/P_ΛCDM].

A uniform prior on q_p is peaked in x, so, as in Gilman et al. 2022, the posterior density of x is
divided by its prior density, over the central 95% of the prior's range. That density vanishes at
its ends, where a chain has no draws to reweight. So the divided density is integrated directly,
on points that crowd the prior's corners.
"""

from dataclasses import dataclass
from itertools import product
from math import factorial

import numpy as np

from quadpk.emulator.joint import JointLikelihood
from quadpk.inference.sampled_model import SHOWN_K_PER_MPC, Model
from quadpk.theory import spectrum

REPORTED_K_PER_MPC = (10, 25, 50)
PERCENTILES = (2.5, 16, 50, 84, 97.5)
REPORTED_RANGE = 0.95
POINTS = 2**15
_LOW_WHERE_LIKELY = ("beta", "log10_c8")


def divides_prior(model: Model) -> bool:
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
    def at(cls, k_per_mpc: float, model: Model) -> "AmplitudePrior":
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


@dataclass(frozen=True)
class PriorPoints:
    model: Model
    values: dict[str, np.ndarray]
    weights: np.ndarray

    @classmethod
    def of(cls, model: Model, count: int) -> "PriorPoints":
        quantiles, weights = model.quasi_random_quantiles(count), np.ones(count)
        for name, u in zip(model.sampled, quantiles.T):
            if divides_prior(model) and name in spectrum.PARAMETERS:
                weights *= np.sin(np.pi * u)
                u[:] = (1 - np.cos(np.pi * u)) / 2
            elif name in _LOW_WHERE_LIKELY and model.priors[name].is_flat:
                weights *= u
                u[:] = u**2
        return cls(model, model.values(quantiles), weights)

    def reported(self, k_per_mpc: float = SHOWN_K_PER_MPC) -> tuple[np.ndarray, np.ndarray]:
        """x, or a halo model's headline, with the factor that turns posterior weights into reported ones."""
        model = self.model
        x = model.headline_values(self.values, k_per_mpc)
        if not divides_prior(model):
            return x, np.ones(len(x))
        prior = AmplitudePrior.at(k_per_mpc, model)
        within = abs(x - prior.centre) <= REPORTED_RANGE * prior.reach
        return x, within / np.where(within, prior.density(x), 1)


@dataclass(frozen=True)
class Integral:
    points: PriorPoints
    halos: np.ndarray  # (point, parameter)
    log_likelihoods: np.ndarray  # (point, lens)

    @classmethod
    def over_prior(cls, model: Model, joint: JointLikelihood, count: int = POINTS) -> "Integral":
        points = PriorPoints.of(model, count)
        halos, _ = model.halos_at_points(points.values)
        return cls(points, halos, joint.at_points(halos))

    def posterior_weights(self, without: int | list[int] | None = None) -> np.ndarray:
        total = np.delete(self.log_likelihoods, [] if without is None else without, axis=1).sum(axis=1)
        return self.points.weights * np.exp(total - total.max())

    def reported(
        self, k_per_mpc: float = SHOWN_K_PER_MPC, without: int | list[int] | None = None
    ) -> dict[str, float]:
        x, factor = self.points.reported(k_per_mpc)
        return percentiles(x, factor * self.posterior_weights(without))
