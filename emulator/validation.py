"""Test an emulator on rows that it has not seen."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split

from . import density
from .likelihood import Emulator
from .validation_record import Validation, WeightBin
from .weights import effective_sample_size

_WEIGHT_BINS = 4
_MOST_DENSITY_ROWS = 5000


class Rows(NamedTuple):
    """A bank as the emulators see it."""

    values: np.ndarray  # (row, parameter)
    solved: np.ndarray
    log_mu: np.ndarray  # (row, 4)
    weights: np.ndarray
    log_proposal: np.ndarray


def _mixture(arrays: Mapping[str, np.ndarray], unit: np.ndarray) -> density.Mixture:
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    return density.mixture(torch, tensors, torch.tensor(unit.T, dtype=torch.float32))


def emulated_log_ratios(
    arrays: Mapping[str, np.ndarray], unit: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """One draw of ln(μ₂/μ₁, μ₃/μ₁, μ₄/μ₁) for each row, given that it is solved."""
    model, count = _mixture(arrays, unit), len(unit)
    scores = model.log_weight.numpy().reshape(-1, count)
    chosen = (scores + rng.gumbel(size=scores.shape)).argmax(axis=0), np.arange(count)
    deviates = rng.standard_normal((3, count))

    def pick(field: torch.Tensor) -> np.ndarray:
        return field.numpy().reshape(-1, count)[chosen]

    return np.column_stack(
        [
            pick(mean) + sum(pick(x) * z for x, z in zip(row, deviates))
            for mean, row in zip(model.mean, model.factor)
        ]
    )


def _mean_log_density(
    arrays: Mapping[str, np.ndarray], unit: np.ndarray, solved: np.ndarray, log_ratios: np.ndarray
) -> float:
    outcomes = torch.tensor(solved), torch.tensor(log_ratios.T, dtype=torch.float32)
    return float(
        torch.logsumexp(density.log_outcome_density(torch, _mixture(arrays, unit), *outcomes), 0).mean()
    )


def _classifier_accuracy(unit: np.ndarray, simulated: np.ndarray, emulated: np.ndarray, seed: int) -> float:
    pairs = np.stack(
        [np.hstack([unit, ratios, ratios - np.roll(ratios, 1, axis=1)]) for ratios in (simulated, emulated)],
        1,
    )
    train, test = (
        half.reshape(-1, pairs.shape[2]) for half in train_test_split(pairs, test_size=0.5, random_state=seed)
    )
    classifier = HistGradientBoostingClassifier(max_iter=40, max_leaf_nodes=16, random_state=seed)
    return float(classifier.fit(train, np.arange(len(train)) % 2).score(test, np.arange(len(test)) % 2))


def validate(
    emulator: Emulator, bank: Rows, held_out: Rows, unit: np.ndarray, abc_tolerance: float | None
) -> Validation:
    """`unit` is the held-out rows' parameters, scaled to the box."""
    rng, arrays = np.random.default_rng(emulator.seed), emulator.arrays
    predicted = np.exp(emulator.log_likelihood(held_out.values).astype(float))
    dispersion, bins = (bank.weights**2).sum() / bank.weights.sum(), []
    for rows in np.array_split(np.argsort(predicted), _WEIGHT_BINS):
        expected, observed = predicted[rows].mean(), held_out.weights[rows].mean()
        noise = np.sqrt(
            dispersion * (expected + dispersion / len(rows)) / len(rows)
        )  # Poisson, of at least one row
        bins.append(WeightBin(predicted=expected, observed=observed, noise=noise))

    unit, solved, log_mu = (
        column[:_MOST_DENSITY_ROWS] for column in (unit, held_out.solved, held_out.log_mu)
    )
    log_ratios = density.squash(log_mu[:, 1:] - log_mu[:, :1], arrays["ratio_centre"])
    informed, blind = (
        _mean_log_density(arrays, x, solved, log_ratios) for x in (unit, rng.permutation(unit))
    )
    emulated = emulated_log_ratios(arrays, unit[solved], rng)
    return Validation(
        rows=len(bank.solved),
        held_out_rows=len(held_out.solved),
        solved_fraction=bank.solved.mean(),
        effective_rows=effective_sample_size(bank.weights),
        held_out_score=informed - blind,
        weight_bins=bins,
        classifier_accuracy=_classifier_accuracy(unit[solved], log_ratios[solved], emulated, emulator.seed),
        abc_tolerance=abc_tolerance,
    )
