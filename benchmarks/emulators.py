"""Each emulator's error in ln L against brute force, by bank size.

    quadpk simulate B1422 WGDJ0405 WGD2038 PSJ1606 -n 100000 --out out/study
    python benchmarks/emulators.py out/study

Errors are rms over the points of runs/truth.json, after one constant for each lens is removed and
the truth's own variance is subtracted. Points are split by whether the shipped emulators' joint ln L
is within 6 of its peak.
"""

import argparse
import json
from dataclasses import replace

import numpy as np
import torch
from markdown_table import row, table
from populations import prior_draw
from sklearn.model_selection import GroupKFold
from truth import FILE, log_likelihoods

from quadpk import TrainSettings, open_banks, shipped_emulators
from quadpk.emulator.kinds import kde
from quadpk.emulator.kinds.mean_weight import log_mean_weight
from quadpk.emulator.likelihood import over_rows, to_unit_box
from quadpk.emulator.training.one_lens import fit_emulator
from quadpk.lenses.measurement import Measurement, log_magnifications
from quadpk.lenses.weights import log_galaxy_weights

KDE_WIDTHS = np.geomspace(0.03, 3, 11)


def with_kde(emulator, smoothed):
    return replace(
        emulator, fit=emulator.fit._replace(kde=smoothed._replace(log_level=emulator.fit.kde.log_level))
    )


def cross_validated_kde(emulator, columns):
    """The KDE at the width that best predicts held-out kept rows. Copies of one row stay in one fold."""
    weights = np.exp(log_galaxy_weights(columns))
    unit, importance = (
        to_unit_box(emulator.parameters, columns),
        kde.importance_weights(columns["log_proposal"]) * weights / weights.mean(),
    )
    times_kept, _ = kde.accept(
        Measurement(emulator.lens),
        log_magnifications(columns, emulator.lens),
        columns["solved"],
        importance,
        0,
        len(importance),
    )
    kept, scores = np.flatnonzero(times_kept), np.zeros(len(KDE_WIDTHS))
    for train, test in GroupKFold(3, shuffle=True, random_state=0).split(kept, groups=kept):
        train, test = kept[train], kept[test][:1000]
        for i, width in enumerate(KDE_WIDTHS):
            smoothed = kde.smooth(unit[train], (times_kept * importance)[train], width)
            scores[i] += (
                over_rows(kde.log_density, (), (smoothed,), unit[test]) @ (times_kept * importance)[test]
            )
    width = KDE_WIDTHS[scores.argmax()]
    return with_kde(emulator, kde.smooth(unit, times_kept * importance, width))


def predictions(bank, size, kinds, q_s):
    columns = {name: column[:size] for name, column in bank.read().items()}
    emulator, found = None, {}
    for kind in kinds:
        emulator = fit_emulator(
            bank, TrainSettings(emulator=kind), columns, emulator and emulator.fit.network
        )
        found[kind] = emulator.log_likelihood(q_s)
        if kind == "neural":
            found["neural, uncorrected"] = over_rows(
                log_mean_weight, (), emulator.fit[:2], to_unit_box(bank.parameters, q_s)
            )
        if kind == "kde":
            found["kde, cross-validated"] = cross_validated_kde(emulator, columns).log_likelihood(q_s)
    return found


def excess_variances(predicted, truth, variance, near):
    """Squared errors less the truth's variance, and their weights. The near points set the constant."""
    weights = 1 / (variance + 0.05**2)
    share = weights * near / (weights * near).sum()
    errors = predicted - truth - (predicted - truth) @ share
    return errors**2 - (variance * (1 - 2 * share) + share**2 @ variance), weights


def rms(parts, chosen):
    excess, weights = (np.concatenate([part[i][chosen] for part in parts]) for i in range(2))
    return f"{np.sqrt(max(np.average(excess, weights=weights), 0)):.3f}" if len(excess) else "–"


def near_peak(q_s):
    rng = np.random.default_rng(0)
    prior = [list(prior_draw(rng).values()) for _ in range(1000)]
    joint = sum(emulator.log_likelihood(np.vstack([q_s, prior])) for emulator in shipped_emulators())
    return joint[: len(q_s)] > joint.max() - 6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--sizes", type=int, nargs="*", default=[30_000, 100_000])
    parser.add_argument("--kinds", nargs="+", default=["neural", "gp", "kde"])
    options = parser.parse_args()
    torch.set_num_threads(1)
    truth = json.loads(FILE.read_text())
    q_s, banks = (
        np.array([list(point.values()) for point in truth["points"]]),
        open_banks(options.folder, truth["lenses"]),
    )
    near = near_peak(q_s)
    print(f"{near.sum()} of {len(near)} points are near the peak.")
    table("rows", "emulator", *(bank.lens.name for bank in banks), "near the peak", "elsewhere")
    shipped = {
        emulator.lens.name: emulator.log_likelihood(q_s) for emulator in shipped_emulators(truth["lenses"])
    }
    for size in [0, *options.sizes]:
        found = [
            predictions(bank, size, options.kinds, q_s) if size else {"neural": shipped[bank.lens.name]}
            for bank in banks
        ]
        for kind in found[0]:
            parts = [
                excess_variances(x[kind], *log_likelihoods(truth["lenses"][b.lens.name]), near)
                for x, b in zip(found, banks)
            ]
            cells = [*(rms([part], near) for part in parts), rms(parts, near), rms(parts, ~near)]
            row(f"{size:,}" if size else "shipped", kind, *cells)


if __name__ == "__main__":
    main()
