"""Test an emulator on rows that it has not seen."""

from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split

from quadpk.emulator.kinds import density
from quadpk.emulator.kinds.parts import Network
from quadpk.emulator.likelihood import Emulator, from_unit_box
from quadpk.emulator.validation import WeightBin

from .rows import Rows

_WEIGHT_BINS = 4
_MOST_DENSITY_ROWS = 5000


def _mean_log_density(
    network: Network, unit: np.ndarray, solved: np.ndarray, log_ratios: np.ndarray
) -> float:
    members = density.log_outcome_density(np, density.mixture(np, network, unit.T), solved, log_ratios.T)
    return float(density.log_sum_exp(np, members, 0).mean())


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


def _of_equal_weight(shares: np.ndarray, seed: int) -> np.ndarray:
    """By rejection, and none twice: the classifier would know a copy again. The heaviest 2% count as the rest."""
    kept = np.random.default_rng(seed).random(len(shares)) * np.percentile(shares, 98) < shares
    return np.flatnonzero(kept)[:_MOST_DENSITY_ROWS]


def held_out_checks(
    emulator: Emulator, network: Network, held_out: Rows, dispersion: float
) -> dict[str, Any]:
    """Fields of a `Validation`. `dispersion` is Σw²/Σw of the ABC weights."""
    seed, bins = emulator.training.seed, []
    predicted = np.exp(
        emulator.log_likelihood(from_unit_box(emulator.parameters, held_out.unit)).astype(float)
    )
    for rows in np.array_split(np.argsort(predicted), _WEIGHT_BINS):
        shares = held_out.shares[rows]
        expected, observed = (
            predicted[rows] @ shares / shares.sum(),
            held_out.weights[rows].sum() / shares.sum(),
        )
        noise = np.sqrt(
            dispersion * (expected + dispersion / len(rows)) / len(rows)
        )  # Poisson, of at least one row
        bins.append(WeightBin(predicted=expected, observed=observed, noise=noise))

    rng, (unit, solved, log_mu, *_) = (
        np.random.default_rng(seed),
        held_out.take(_of_equal_weight(held_out.shares, seed)),
    )
    log_ratios = density.squash(log_mu[:, 1:] - log_mu[:, :1], network.ratio_centre)
    informed, blind = (
        _mean_log_density(network, x, solved, log_ratios) for x in (unit, rng.permutation(unit))
    )
    emulated = density.draw_log_magnifications(network, unit[solved], rng)[:, 1:]
    return {
        "held_out_rows": len(held_out.solved),
        "held_out_score": informed - blind,
        "weight_bins": bins,
        "classifier_accuracy": _classifier_accuracy(unit[solved], log_ratios[solved], emulated, seed),
    }
