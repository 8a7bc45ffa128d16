"""The report's figures. Each takes the result and its ArviZ data."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from ..halo_model import Q_S_BOX, Bounds
from ..result import Result
from ..theory import spectrum
from .diagnostics import arviz

_INK, _PRIOR_INK, _ACCENT = "#1f5fa8", "#8a8a8a", "#c8551b"
_AMPLITUDE = r"$\log_{10}\,P/P_{\Lambda\mathrm{CDM}}$"
_LABELS = {
    "n_s": r"$n_s$",
    "a_run": r"$a_\mathrm{run}$",
    "b_run": r"$b_\mathrm{run}$",
    "delta_los": r"$\delta_\mathrm{LOS}$",
    "beta": r"$\beta$",
    "log10_c8": r"$\log_{10} c_8$",
    "delta_alpha": r"$\Delta\alpha$",
    "sigma_sub": r"$\Sigma_\mathrm{sub}$ [kpc$^{-2}$]",
}


def band(result: Result, _: Any) -> Figure:
    rows = result.summary["curves"]["band"]
    curve = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    figure, axes = plt.subplots(figsize=(7, 4.2), layout="constrained")
    k = curve["k"]
    axes.fill_between(k, curve["p2.5"], curve["p97.5"], color=_INK, alpha=0.18, lw=0, label="95%")
    axes.fill_between(k, curve["p16"], curve["p84"], color=_INK, alpha=0.4, lw=0, label="68%")
    axes.plot(k, curve["p50"], color=_INK, label="median")
    for sign, label in ((1, "prior's limits"), (-1, None)):
        axes.plot(
            k, curve["prior_centre"] + sign * curve["prior_reach"], color=_PRIOR_INK, ls=":", label=label
        )
    axes.axhline(0, color="black", lw=0.8, ls="--", label="ΛCDM")
    axes.set(xscale="log", xlim=(k[0], k[-1]), xlabel="$k$ [1/Mpc]", ylabel=_AMPLITUDE)
    axes.set_xticks([tick for tick in (2, 5, 10, 25, 50) if tick > k[0]], minor=False)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.legend(loc="upper left", frameon=False)
    return figure


def amplitude(result: Result, _: Any) -> Figure:
    curves = result.summary["curves"]["densities"]
    figure, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
    axes.plot(curves["x"], curves["prior"], color=_PRIOR_INK, ls=":", label="prior")
    axes.plot(curves["x"], curves["posterior"], color=_ACCENT, ls="--", label="posterior")
    divided = np.where(np.array(curves["divided"]) > 0, curves["divided"], np.nan)
    axes.plot(curves["x"], divided, color=_INK, label="posterior ÷ prior (reported)")
    axes.set(xlabel=f"{_AMPLITUDE} at $k$ = {curves['k']}/Mpc", ylabel="probability density")
    axes.set_ylim(0, 1.3 * axes.get_ylim()[1])
    axes.legend(frameon=False, ncols=3, loc="upper center")
    return figure


def _corner(data: Any, ranges: Bounds, flat_prior: bool) -> Figure:
    draws, size = [data.posterior[name].values.ravel() for name in ranges], len(ranges)
    figure, grid = plt.subplots(size, size, figsize=(7, 6.5), sharex="col", layout="constrained")
    for i, (row_name, row_range) in enumerate(ranges.items()):
        for j, (name, bounds) in enumerate(ranges.items()):
            axes = grid[i, j]
            if j > i:
                axes.remove()
                continue
            if i == j:
                axes.hist(draws[i], bins=20, range=bounds, density=True, color=_INK, alpha=0.6)
                if flat_prior:
                    axes.axhline(1 / (bounds[1] - bounds[0]), color="black", ls=":")
                axes.set_yticks([])
            else:
                counts = np.histogram2d(draws[i], draws[j], 60, [row_range, bounds])[0]
                widths = [20 * draws[i].std() / np.ptp(row_range), 20 * draws[j].std() / np.ptp(bounds)]
                counts = gaussian_filter(counts, widths)  # a third of each sd
                levels = np.percentile(counts, [5, 32], weights=counts, method="inverted_cdf")
                levels = np.append(levels, counts.max()) + np.arange(3) * 1e-9
                axes.contourf(counts, levels, extent=(*bounds, *row_range), colors=["#c5d8ee", _INK])
                axes.set(ylim=row_range, ylabel=_LABELS[row_name] if j == 0 else None)
                axes.tick_params(labelleft=j == 0)
            axes.set(xlim=bounds, xlabel=_LABELS[name] if i == size - 1 else None)
            axes.locator_params(axis="x", nbins=3)
    return figure


def spectrum_corner(result: Result, data: Any) -> Figure:
    return _corner(
        data, {name: result.summary["settings"]["priors"][name] for name in spectrum.PARAMETERS}, True
    )


def halo_corner(_: Result, data: Any) -> Figure:
    return _corner(data, Q_S_BOX, False)


def lens_pulls(result: Result, _: Any) -> Figure:
    rows = {
        f"without {name}": lens["log10_power_25_without"] for name, lens in result.summary["lenses"].items()
    }
    rows = {"all lenses": result.log10_power["25"], **rows}
    figure, axes = plt.subplots(figsize=(7, 1.2 + 0.27 * len(rows)), layout="constrained")
    for height, row in enumerate(rows.values()):
        ink = _INK if height else _ACCENT
        axes.plot([row["p2.5"], row["p97.5"]], [height] * 2, color=ink, lw=1)
        axes.plot([row["p16"], row["p84"]], [height] * 2, color=ink, lw=4, solid_capstyle="butt")
        axes.plot(row["p50"], height, "o", color="white", markeredgecolor=ink)
    axes.axvline(result.log10_power["25"]["p50"], color=_ACCENT, lw=0.8, ls=":", zorder=0)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"{_AMPLITUDE} at $k$ = 25/Mpc")
    return figure


def _arviz_figure(plot: Any, size: tuple[float, float], data: Any, **options: Any) -> Figure:
    plot(data, backend="matplotlib", **options)
    figure = plt.gcf()
    figure.set_size_inches(size)
    figure.set_layout_engine("constrained")
    return figure


def traces(_: Result, data: Any) -> Figure:
    return _arviz_figure(arviz.plot_trace, (9, 5), data, var_names=list(spectrum.PARAMETERS))


def ranks(_: Result, data: Any) -> Figure:
    return _arviz_figure(arviz.plot_rank, (11, 3.6), data, var_names=list(spectrum.PARAMETERS))


def energy(_: Result, data: Any) -> Figure:
    return _arviz_figure(arviz.plot_energy, (7, 3.8), data)
