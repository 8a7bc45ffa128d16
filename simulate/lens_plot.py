"""A checked lens, drawn."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from quadpk.plotting import ACCENT, INK, PRIOR_INK, as_text, new_figure, save_figure
from quadpk.simulate.reference.twin import Reference

from .lens_check import LensCheck
from .realization import Realization


def plot_lens(check: LensCheck, path: str | Path | None = None) -> Figure:
    """Its images, satellites and critical curve, and its measured ratios beside the smooth models'."""
    lens, figure = check.lens, new_figure(9.5, 4.8)
    sky, ratios = figure.subplots(1, 2, width_ratios=(3, 2))
    images = np.array([(image.x, image.y) for image in lens.images])
    satellites = np.reshape([(satellite.x, satellite.y) for satellite in lens.satellites], (-1, 2))
    reach = max(1.5 * abs(images).max(), 1.15 * abs(satellites).max(initial=0))
    sky.plot(*images.T, "o", color=INK, label="images")
    for label, position in zip(lens.labels, images):
        sky.annotate(as_text(label), position, (5, 5), textcoords="offset points")
    if len(satellites):
        sky.plot(*satellites.T, "s", color=ACCENT, label="satellites")
    if check.best:
        _draw_model(sky, check.best, reach)
    sky.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect=1, xlabel="x [arcsec]", ylabel="y [arcsec]")
    figure.suptitle(as_text(lens.name))
    figure.legend(
        *sky.get_legend_handles_labels(), loc="outside lower left", ncols=5, frameon=False, fontsize=9
    )

    places = np.arange(len(check.measured))
    if check.predicted:
        low, middle, high = np.transpose(list(check.predicted.values()))
        ratios.errorbar(
            places - 0.08,
            middle,
            [middle - low, high - middle],
            fmt="s",
            color=PRIOR_INK,
            label="smooth, 95%",
        )
    ratios.errorbar(
        places + 0.08, *np.transpose(list(check.measured.values())), fmt="o", color=INK, label="measured, 1σ"
    )
    ratios.set_xticks(places, [as_text(name) for name in check.measured])
    ratios.set(xlim=(-0.5, len(places) - 0.5), ylabel="flux ratio")
    ratios.legend(frameon=False)
    if path:
        save_figure(figure, Path(path))
    return figure


def _draw_model(axes: Axes, model: Realization, reach: float) -> None:
    grid = np.linspace(-reach, reach, 200)
    beta = Reference(model).shoot(np.add.outer(1j * grid, grid).ravel(), model.result["macromodel"])
    up, right = np.gradient(beta.reshape(len(grid), -1))
    axes.contour(grid, grid, (right.conj() * up).imag, [0], colors=PRIOR_INK, linewidths=1)
    axes.plot([], [], color=PRIOR_INK, lw=1, label="critical curve")
    axes.plot(model.columns["center_x"], model.columns["center_y"], "+", color="black", label="galaxy")
    axes.plot(*model.source, "*", color=ACCENT, label="source")
