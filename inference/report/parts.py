"""Pieces that several figures are made of."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.ndimage import gaussian_filter

from quadpk.arrays import Bounds
from quadpk.plotting import ACCENT, DPI, INK, PALE_INK, PRIOR_INK, as_text, axis_label, new_figure
from quadpk.result import Result

Draws = Mapping[str, np.ndarray]
Span = tuple[float, float]
_CELLS = 50


def flat(group: Any) -> dict[str, np.ndarray]:
    return {str(name): values.values.ravel() for name, values in group.data_vars.items()}


def regions(axes: Axes, x: np.ndarray, y: np.ndarray, x_span: Span, y_span: Span) -> None:
    """Those that hold 68% and 95% of the draws."""
    counts = np.histogram2d(y, x, _CELLS, [y_span, x_span])[0]
    counts = gaussian_filter(
        counts, [_CELLS / 3 * y.std() / np.ptp(y_span), _CELLS / 3 * x.std() / np.ptp(x_span)]
    )
    levels = np.append(np.percentile(counts, [5, 32], weights=counts, method="inverted_cdf"), counts.max())
    axes.contourf(counts, levels + np.arange(3) * 1e-9, extent=(*x_span, *y_span), colors=[PALE_INK, INK])
    axes.set(xlim=x_span, ylim=y_span)


def corner(posterior: Draws, prior: Draws, ranges: Bounds, labels: Mapping[str, str]) -> Figure:
    """Laid out by hand, since a layout engine takes seconds for so many panels."""
    size = len(ranges)
    side_in = min(2.6 + 1.1 * size, 12)
    figure, margin = Figure((side_in, side_in), DPI), 0.85 / side_in
    grid = figure.add_gridspec(
        size,
        size,
        left=margin,
        bottom=0.75 * margin,
        right=0.97,
        top=1 - 0.35 * margin,
        wspace=0.14,
        hspace=0.14,
    )
    for i, (row_name, row_span) in enumerate(ranges.items()):
        for j, (name, span) in enumerate(list(ranges.items())[: i + 1]):
            axes = figure.add_subplot(grid[i, j])
            if i == j:
                for draws, style in (
                    (posterior, {"fill": True, "color": INK, "alpha": 0.6}),
                    (prior, {"color": "black", "ls": ":"}),
                ):
                    axes.stairs(*np.histogram(draws[name], 20, span, density=True), **style)
                axes.set(yticks=[], xlim=span)
                axes.set_title(axis_label(name, labels), fontsize=10, pad=3)
            else:
                regions(axes, posterior[name], posterior[row_name], span, row_span)
                axes.locator_params(axis="y", nbins=4)
                axes.set(ylabel=axis_label(row_name, labels)) if j == 0 else axes.tick_params(labelleft=False)
            axes.locator_params(axis="x", nbins=3)
            axes.tick_params(labelsize=8)
            axes.set(xlabel=axis_label(name, labels)) if i == size - 1 else axes.tick_params(
                labelbottom=False
            )
    keys = [
        Patch(color=INK, label="posterior, 68%"),
        Patch(color=PALE_INK, label="95%"),
        Line2D([], [], color="black", ls=":", label="prior"),
    ]
    figure.legend(handles=keys, loc="upper right", frameon=False)
    return figure


def intervals(rows: Mapping[str, Mapping[str, float]], label: str) -> Figure:
    """Medians with 68% and 95%, a line for each. The first is the one to compare with."""
    figure = new_figure(7, 1.1 + 0.26 * len(rows))
    axes, heights = figure.subplots(), np.arange(len(rows))
    inks, (lowest, low, middle, high, highest) = (
        [ACCENT, *[INK] * (len(rows) - 1)],
        percentile_columns(list(rows.values())),
    )
    axes.hlines(heights, lowest, highest, inks, lw=1)
    axes.hlines(heights, low, high, inks, lw=4)
    axes.scatter(middle, heights, color="white", edgecolors=inks, zorder=3)
    axes.axvline(middle[0], color=ACCENT, lw=0.8, ls=":", zorder=0)
    axes.set_yticks(heights, [as_text(title) for title in rows])
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=label)
    return figure


def percentile_columns(rows: Sequence[Mapping[str, float]]) -> np.ndarray:
    return np.array([[row[name] for row in rows] for name in ("p2.5", "p16", "p50", "p84", "p97.5")])


def mark_lcdm(axes: Axes, value: float) -> None:
    axes.axhline(value, color=PRIOR_INK, lw=0.8, ls="--", label="ΛCDM")


def headline_label(result: Result) -> str:
    return axis_label(result.headline["name"], result.labels)
