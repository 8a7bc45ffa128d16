"""What each lens contributes."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from quadpk.plotting import ACCENT, INK, PALE_INK, as_text, new_figure
from quadpk.result import Result

from .parts import headline_label, intervals, percentile_columns

_COLUMNS = 3
_MOST_NAMED = 12


def lens_pulls(result: Result, _: Any) -> Figure:
    name = result.headline["name"]
    rows = {f"without {lens}": x[f"{name}_without"] for lens, x in result.summary["lenses"].items()}
    return intervals({"all lenses": result.headline, **rows}, headline_label(result))


def lens_likelihoods(result: Result, _: Any) -> Figure:
    curves = {name: lens["alone"] for name, lens in result.summary["lenses"].items()}
    figure, key = new_figure(8, 4.2), f"{result.headline['name']}_without"
    pulls = {
        name: abs(result.summary["lenses"][name][key]["p50"] - result.headline["p50"]) for name in curves
    }
    axes = figure.subplots()
    for rank, name in enumerate(sorted(curves, key=pulls.__getitem__, reverse=True)):
        x, y = curves[name]["x"], curves[name]["log_likelihood"]
        style: dict[str, Any] = {"label": as_text(name), "ls": "-" if rank < 10 else "--"}
        if rank >= _MOST_NAMED:
            style = {"color": "0.8", "zorder": 0, "label": "the others" * (rank == _MOST_NAMED)}
        axes.plot(x, np.array(y) - np.interp(result.headline["p50"], x, y), **style)
    axes.set(xlabel=headline_label(result), ylabel=r"$\ln L$, less its value at the result's median")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def predictive(result: Result, _: Any) -> Figure | None:
    lenses = [(name, lens["ratios"]) for name, lens in result.summary["lenses"].items() if lens["ratios"]]
    if not lenses:
        return None
    per_column = -(-len(lenses) // _COLUMNS)
    groups = [lenses[start : start + per_column] for start in range(0, len(lenses), per_column)]
    figure = new_figure(9, 1.3 + 0.68 * per_column)
    for axes, group in zip(figure.subplots(1, len(groups), squeeze=False, sharex=True)[0], groups):
        rows = {f"{name} {ratio}": row for name, ratios in group for ratio, row in ratios.items()}
        heights = [3.5 * i + j for i, (_, ratios) in enumerate(group) for j in range(len(ratios))]
        columns = percentile_columns(list(rows.values()))
        lowest, low, _, high, highest = columns / columns[2]
        axes.hlines(heights, lowest, highest, PALE_INK, lw=7, label="predicted, 95%")
        axes.hlines(heights, low, high, INK, lw=7, label="68%")
        observed = [row["observed"] for row in rows.values()] / columns[2]
        axes.plot(observed, heights, "o", color=ACCENT, markeredgecolor="white", label="observed")
        axes.set_yticks(heights, [as_text(title) for title in rows], fontsize=8)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set(ylim=(3.5 * per_column - 0.7, -0.8))
    figure.supxlabel("flux ratio, over its predicted median", fontsize=10)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure
