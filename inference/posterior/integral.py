"""The posterior as a weighted sum over points, which are added to until enough of them count."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from quadpk.emulator.joint import JointLikelihood
from quadpk.inference.sampled_model import REPORTED_K_PER_MPC, SHOWN_K_PER_MPC, SampledModel
from quadpk.lenses.measurement import effective_sample_size
from quadpk.models.spaces import OUTLIER_SHARE

from .points import PriorPoints, percentile_error, percentiles

POINTS = 2**15
ENOUGH_POINTS = (
    2000  # effective ones. They give a median to 3% of the 68% half-width, and the 2.5% limit to 6%
)
ENOUGH_FOR_VARIANTS = 400  # such as the result with a lens left out
MOST_BATCHES = 32
_BATCH_POINTS = 4096

Wanted = tuple[np.ndarray, int]  # ln of weights, and how many of them should be effective


@dataclass(frozen=True)
class Integral:
    points: PriorPoints
    halos: np.ndarray  # (point, parameter)
    unmixed: np.ndarray  # (point, lens): ln L, before the outlier term
    log_outliers: np.ndarray

    @cached_property
    def log_likelihoods(self) -> np.ndarray:
        return self.points.model.with_outliers(self.unmixed, self.log_outliers, self.points.values)

    @property
    def outlier_probabilities(self) -> np.ndarray:
        """(point, lens)."""
        share = self.points.values.get(OUTLIER_SHARE, np.zeros(len(self.halos)))[:, None]
        return 1 - (1 - share) * np.exp(self.unmixed - self.log_likelihoods)

    @classmethod
    def over_prior(cls, model: SampledModel, joint: JointLikelihood, count: int = POINTS) -> "Integral":
        """Refined for every figure of a result."""
        found = cls.unrefined(model, joint, count)
        return found._refined(joint, Integral._wanted_for_result)

    @classmethod
    def for_variant(
        cls, model: SampledModel, joint: JointLikelihood, count: int, enough: int = ENOUGH_FOR_VARIANTS
    ) -> "Integral":
        """Refined for the headline alone, and more roughly."""
        found = cls.unrefined(model, joint, count)
        return found._refined(joint, lambda x: [(x.log_weights(), enough)])

    @classmethod
    def unrefined(cls, model: SampledModel, joint: JointLikelihood, count: int) -> "Integral":
        points = PriorPoints.of(model, count)
        halos, _ = model.halos_at_points(points.values)
        return cls(points, halos, joint.at_points(halos), model.log_outliers(joint))

    def _refined(
        self, joint: JointLikelihood, wanted: Callable[["Integral"], Iterable[Wanted]]
    ) -> "Integral":
        found = self
        for _ in range(MOST_BATCHES):
            if _share_of_enough(worst := min(wanted(found), key=_share_of_enough)) >= 1:
                break
            points = found.points.with_more(worst[0], _BATCH_POINTS)
            halos, _ = points.model.halos_at_points(points.last_values(_BATCH_POINTS))
            unmixed = np.vstack([found.unmixed, joint.at_points(halos)])
            found = Integral(points, np.vstack([found.halos, halos]), unmixed, found.log_outliers)
        return found

    @property
    def _reported_k(self) -> tuple[int, ...]:
        return REPORTED_K_PER_MPC if self.points.model.family else (SHOWN_K_PER_MPC,)

    def _wanted_for_result(self) -> Iterator[Wanted]:
        yield from ((self.log_weights(k), ENOUGH_POINTS) for k in self._reported_k)
        with_all = self.log_weights()
        yield from ((with_all - lens, ENOUGH_FOR_VARIANTS) for lens in self.log_likelihoods.T)

    def diagnose(self) -> dict[str, Any]:
        """Of the reported percentiles: the fewest effective points behind any, and the largest error of any."""
        pairs = [(self.points.reported(k)[0], softmax(self.log_weights(k))) for k in self._reported_k]
        log_weights, enough = min(self._wanted_for_result(), key=_share_of_enough)
        fewest = effective_sample_size(softmax(log_weights))
        return {
            "points": len(self.halos),
            "effective_points": min(effective_sample_size(weights) for _, weights in pairs),
            "percentile_error": max(percentile_error(*pair) for pair in pairs),
            "problems": [f"the integral has {fewest:.0f} effective points, not {enough}"] * (fewest < enough),
        }

    def posterior_weights(self, without: int | list[int] | None = None) -> np.ndarray:
        total = np.delete(self.log_likelihoods, [] if without is None else without, axis=1).sum(axis=1)
        return self.points.weights * np.exp(total - total.max())

    def log_weights(self, k_per_mpc: float = SHOWN_K_PER_MPC) -> np.ndarray:
        """Of the reported density."""
        return self.points.log_reported_weights(k_per_mpc) + self.log_likelihoods.sum(axis=1)

    def reported(
        self, k_per_mpc: float = SHOWN_K_PER_MPC, without: int | list[int] | None = None
    ) -> dict[str, float]:
        x, factor = self.points.reported(k_per_mpc)
        return percentiles(x, factor * self.posterior_weights(without))


def _share_of_enough(wanted: Wanted) -> float:
    return effective_sample_size(softmax(wanted[0])) / wanted[1]
