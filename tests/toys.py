"""A toy bank whose likelihood is known."""

from pathlib import Path

import numpy as np

from quadpk import Bank, load_lens
from quadpk.lenses.measurement import Measurement
from quadpk.physics import Physics

LENS = load_lens("HE0435")
TOY = Bank(Path("toy"), LENS, Physics(), {"blur": (0.0, 1.0), "pull": (-1.0, 1.0)})
POINTS = np.array([[blur, pull] for blur in (0.1, 0.4, 0.8) for pull in (-0.6, 0.0, 0.6)])


def toy_columns(values, rng):
    log_mu = np.log([0.96, 0.976, 1.0, 0.65]) + (0.04 + 0.08 * values[:, :1]) * rng.standard_normal(
        (len(values), 4)
    )
    log_mu[:, 1] += 0.1 * values[:, 1]
    columns = {"blur": values[:, 0], "pull": values[:, 1], "solved": np.ones(len(values), bool)}
    return columns | {f"mu_{i + 1}": np.exp(log_mu[:, i]) for i in range(4)}


def toy_bank(rows=15_000):
    """The proposal is far from uniform, so an estimator that ignored it would fail."""
    rng = np.random.default_rng(0)
    values = np.column_stack([(np.sqrt(1 + 24 * rng.random(rows)) - 1) / 4, rng.uniform(-1, 1, rows)])
    return toy_columns(values, rng) | {"log_proposal": np.log((1 + 4 * values[:, 0]) / 6)}


def brute_force(point, lens=LENS):
    columns = toy_columns(np.tile(point, (100_000, 1)), np.random.default_rng(1))
    return np.log(Measurement(lens).weights(columns).mean())


TRUTH = np.array([brute_force(point) for point in POINTS])
