"""The figures of a calibration and of a forecast."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import binom

from quadpk.plotting import INK, PALE_INK, PRIOR_INK, new_figure

_RANK_BINS = 10


def calibration_figure(study: dict[str, Any], label: str) -> Figure:
    figure = new_figure(11, 3.9)
    histogram, coverage, recovery = figure.subplots(1, 3)
    count, levels = len(study["truths"]), np.linspace(0, 1, 101)
    histogram.axhspan(*binom.interval(0.95, count, 1 / _RANK_BINS), color=PALE_INK, label="expected, 95%")
    histogram.hist(
        study["ranks"][study["quantity"]], _RANK_BINS, range=(0, 1), histtype="step", color=INK, lw=2
    )
    histogram.set(xlabel="rank of the truth in its chain", ylabel="mocks", xlim=(0, 1))
    histogram.set_ylim(0, 1.2 * histogram.get_ylim()[1])

    spread = 2 * np.sqrt(levels * (1 - levels) / count)
    coverage.fill_between(levels, levels - spread, levels + spread, color=PALE_INK, label="expected, 2σ")
    for i, ranks in enumerate(study["ranks"].values()):
        covered = (abs(np.array(ranks)[:, None] - 0.5) < levels / 2).mean(axis=0)
        style = (
            {"color": PRIOR_INK, "lw": 0.6, "label": "each parameter" * (i == 1)}
            if i
            else {"color": INK, "lw": 2, "zorder": 3}
        )
        coverage.plot(levels, covered, **style)
    coverage.set(
        xlabel="level of the central interval", ylabel="share of mocks covered", xlim=(0, 1), ylim=(0, 1)
    )

    _, low, middle, high, _ = np.transpose(study["intervals"])
    recovery.errorbar(
        study["truths"],
        middle,
        [middle - low, high - middle],
        fmt=".",
        color=INK,
        lw=0.5,
        alpha=0.6,
        label="median, 68%",
    )
    recovery.axline((middle[0], middle[0]), slope=1, color="black", lw=0.8)
    recovery.set(xlabel="truth", ylabel="inferred")
    for axes in (histogram, coverage, recovery):
        axes.legend(frameon=False, loc="upper left")
    figure.suptitle(f"{label}: {count} mocks of {len(study['lenses'])} lenses")
    return figure


def forecast_figure(study: dict[str, Any], label: str) -> Figure:
    figure = new_figure(6.5, 4.4)
    axes, quantity = figure.subplots(), study["quantity"]
    for precision in dict.fromkeys(row["precision"] for row in study["rows"]):
        rows = [row for row in study["rows"] if row["precision"] == precision]
        name = f"ratios good to {100 * precision:g}%" if precision else "the sample's own errors"
        axes.plot(
            [row["lenses"] for row in rows], [row["reported"]["half_width"] for row in rows], "o-", label=name
        )
    axes.set(xscale="log", xlabel="lenses", ylabel="half-width of the 68% interval", ylim=(0, None))
    axes.set_xticks([row["lenses"] for row in rows], [str(row["lenses"]) for row in rows])
    axes.minorticks_off()
    axes.set_title(f"{label}, if it is {study['truth'][quantity]:.2f}", fontsize=11)
    axes.legend(frameon=False)
    return figure
