"""ArviZ's diagnostic plots."""

import warnings
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from quadpk.inference.arviz_import import arviz, without_numba
from quadpk.plotting import DPI
from quadpk.result import POSTERIOR_FILE, Result

from .spectrum import main_parameters

_MOST_SHOWN = 5


def _arviz_figure(plot: Any, result: Result, size_in: tuple[float, float], **options: Any) -> Figure:
    with plt.ioff(), without_numba():
        with warnings.catch_warnings(action="ignore"):  # about ArviZ's own use of its libraries
            plot(arviz.from_netcdf(result.folder / POSTERIOR_FILE), backend="matplotlib", **options)
        figure = plt.gcf()
        plt.close(figure)
    figure.set(size_inches=size_in, dpi=DPI, layout_engine="constrained")
    for axes in figure.axes:
        axes.tick_params(labelsize=9)
        for text in (axes.title, axes.xaxis.label, axes.yaxis.label):
            text.set_fontsize(10)
    return figure


def _shown(result: Result) -> list[str]:
    return main_parameters(result)[:_MOST_SHOWN]


def traces(result: Result, _: Any) -> Figure:
    names = _shown(result)
    return _arviz_figure(arviz.plot_trace, result, (9, 0.5 + 1.5 * len(names)), var_names=names)


def ranks(result: Result, _: Any) -> Figure:
    names = _shown(result)
    return _arviz_figure(arviz.plot_rank, result, (9, 3 * -(-len(names) // 3)), var_names=names)


def pairs(result: Result, _: Any) -> Figure | None:
    names = _shown(result)
    side_in = 2 + 1.3 * len(names)
    return (
        _arviz_figure(arviz.plot_pair, result, (side_in, side_in), var_names=names)
        if len(names) > 1
        else None
    )


def energy(result: Result, _: Any) -> Figure:
    figure = _arviz_figure(arviz.plot_energy, result, (8, 3.6))
    figure.axes[-1].set_xlabel("energy, about its mean")
    return figure
