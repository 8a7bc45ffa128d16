"""The evidence that an emulator carries with it."""

from typing import Any

import numpy as np
from pydantic import Field

from quadpk.files.records import Record
from quadpk.lenses.measurement import effective_sample_size
from quadpk.lenses.weights import capping_factors

ENOUGH_EFFECTIVE_ROWS = 200
_LEAST_EFFECTIVE_SHARE, _HEAVIEST_SHARE, _OF_ROWS = 0.15, 0.02, 10_000
_WORST_PULL = 4.0
_WORST_CLASSIFIER_ACCURACY = 0.6


def effective_rows_wanted(outlier_odds: float | None) -> float:
    """Effective ones. The outlier term dilutes the likelihood's error by its own share."""
    return ENOUGH_EFFECTIVE_ROWS / (1 + (outlier_odds or 0)) ** 2


def are_too_few(effective_rows: float, outlier_odds: float | None = None) -> bool:
    return effective_rows < effective_rows_wanted(outlier_odds)


def rows_needed(rows: int, effective_rows: float, outlier_odds: float | None = None) -> int:
    """To two figures, with a margin for the noise in `effective_rows`."""
    return int(float(f"{1.1 * rows * effective_rows_wanted(outlier_odds) / max(effective_rows, 1):.2g}"))


def galaxy_weight_checks(shares: np.ndarray) -> dict[str, Any]:
    """Fields of a `Validation`. The heaviest row is that of the median block of 10,000, before any cap."""
    blocks = np.array_split(shares, max(len(shares) // _OF_ROWS, 1))
    heaviest = np.median([block.max() / block.sum() * min(len(block) / _OF_ROWS, 1) for block in blocks])
    effective_rows = effective_sample_size(shares * capping_factors(shares))
    return {"effective_share": effective_rows / len(shares), "heaviest_share": float(heaviest)}


class WeightBin(Record):
    """Mean ABC weights over held-out rows of similar predicted likelihood."""

    predicted: float
    observed: float
    noise: float


class Validation(Record):
    """A bank that holds only the rows near the data allows no checks on held-out rows."""

    rows: int
    solved_fraction: float
    effective_rows: float  # (Σw)²/Σw² of the ABC weights
    effective_share: float | None = None  # of the rows, by the galaxies' own weights
    heaviest_share: float | None = None  # of that weight, in one row of 10,000
    effective_rows_before_narrowing: float | None = None
    effective_rows_before_annealing: float | None = None
    annealing_passes: int = 0
    outlier_odds: float | None = (
        None  # that the lens is a galaxy which the model misses, at the bank's mean likelihood
    )
    held_out_rows: int = 0
    held_out_score: float | None = None  # nats a row that the density gains by knowing the halo parameters
    weight_bins: list[WeightBin] = Field(default_factory=list)
    classifier_accuracy: float | None = None  # at telling emulated from simulated rows; 0.5 is ideal
    abc_tolerance: float | None = None  # the KDE's

    @property
    def rows_needed(self) -> int:
        return rows_needed(self.rows, self.effective_rows, self.outlier_odds)

    @property
    def worst_pull(self) -> float:
        return max(
            (abs(item.observed - item.predicted) / item.noise for item in self.weight_bins), default=0.0
        )

    @property
    def has_too_few_rows(self) -> bool:
        return are_too_few(self.effective_rows, self.outlier_odds)

    def could_be_annealed_to(self, effective_rows: int) -> bool:
        """Annealing starts from half of the solved rows at the most."""
        return not self.annealing_passes and self.effective_rows < min(
            effective_rows, self.rows * self.solved_fraction // 2
        )

    @property
    def problems(self) -> list[str]:
        return self.problems_if(can_anneal=False)

    def problems_if(self, *, can_anneal: bool) -> list[str]:
        found = []
        if self.has_too_few_rows:
            quicker = f", or `simulate --effective-rows {ENOUGH_EFFECTIVE_ROWS}` may be quicker" * can_anneal
            found.append(
                f"its bank is too small: {self.effective_rows:.0f} effective ABC samples of the "
                f"{effective_rows_wanted(self.outlier_odds):.0f} wanted. "
                f"About {self.rows_needed:,} realizations would do"
                + (", annealed again" if self.annealing_passes else quicker)
            )
        if (self.effective_share or 1) < _LEAST_EFFECTIVE_SHARE or (
            self.heaviest_share or 0
        ) > _HEAVIEST_SHARE:
            found.append(
                f"its galaxies' weights are too uneven: {self.effective_share:.0%} of the rows are effective, "
                f"and one in {_OF_ROWS:,} holds {self.heaviest_share:.1%} of the weight. "
                "Check the lens's priors with `quadpk lenses`"
            )
        if self.worst_pull > _WORST_PULL:
            found.append(f"its predicted and observed mean weights differ by {self.worst_pull:.1f}σ")
        if (self.classifier_accuracy or 0) > _WORST_CLASSIFIER_ACCURACY:
            found.append(
                f"a classifier tells its flux ratios from simulated ones {self.classifier_accuracy:.0%} of the time"
            )
        return found
