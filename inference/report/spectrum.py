"""The result itself."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from quadpk.models.distributions import Prior
from quadpk.models.spaces import NUISANCE_TERMS
from quadpk.plotting import ACCENT, AMPLITUDE, INK, PRIOR_INK, new_figure
from quadpk.result import Result

from .parts import corner, flat, headline_label, intervals, mark_lcdm, percentile_columns

_MOST_PANELS = 8


def main_parameters(result: Result) -> list[str]:
    """Those that were sampled, less the nuisance terms if that leaves any."""
    sampled = list(result.summary["diagnostics"]["parameters"])
    return ([name for name in sampled if name not in NUISANCE_TERMS] or sampled)[:_MOST_PANELS]


def band(result: Result, _: Any) -> Figure | None:
    if not (rows := result.summary["curves"].get("band")):
        return None
    k, centre, reach = (
        np.array([row[name] for row in rows]) for name in ("k", "prior_centre", "prior_reach")
    )
    figure, (lowest, low, middle, high, highest) = new_figure(7, 4.2), percentile_columns(rows)
    axes = figure.subplots()
    axes.fill_between(k, lowest, highest, color=INK, alpha=0.18, lw=0, label="95%")
    axes.fill_between(k, low, high, color=INK, alpha=0.4, lw=0, label="68%")
    axes.plot(k, middle, color=INK, label="median")
    prior = "prior's limits" if result.headline["prior_divided"] else "prior's 95%"
    axes.plot(k, centre + reach, color="black", ls=":", label=prior)
    axes.plot(k, centre - reach, color="black", ls=":")
    mark_lcdm(axes, 0)
    axes.set(xscale="log", xlim=(k[0], k[-1]), xlabel="$k$ [1/Mpc]", ylabel=AMPLITUDE)
    axes.set_xticks([tick for tick in (2, 5, 10, 25, 50) if tick > k[0]], minor=False)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.legend(loc="upper left", frameon=False)
    return figure


def amplitude(result: Result, _: Any) -> Figure:
    curves, figure = result.summary["curves"]["densities"], new_figure(7, 3.8)
    axes = figure.subplots()
    axes.plot(curves["x"], curves["prior"], color=PRIOR_INK, ls=":", label="prior")
    if "divided" in curves:
        axes.plot(curves["x"], curves["posterior"], color=ACCENT, ls="--", label="posterior")
        divided = np.where(np.array(curves["divided"]) > 0, curves["divided"], np.nan)
        axes.plot(curves["x"], divided, color=INK, label="posterior ÷ prior (reported)")
    else:
        axes.plot(curves["x"], curves["posterior"], color=INK, label="posterior")
    axes.set(xlabel=headline_label(result), ylabel="probability density")
    axes.set_ylim(0, 1.2 * axes.get_ylim()[1])
    axes.legend(frameon=False, ncols=3, loc="upper center")
    return figure


def parameter_corner(result: Result, groups: Any) -> Figure:
    priors = result.summary["settings"]["priors"]
    ranges = {name: Prior.model_validate(priors[name]).bounds for name in main_parameters(result)}
    return corner(flat(groups["posterior"]), flat(groups["prior"]), ranges, result.labels)


def sensitivity(result: Result, _: Any) -> Figure | None:
    rows = result.summary.get("sensitivity")
    return intervals({"this result": result.headline, **rows}, headline_label(result)) if rows else None


def error_budget(result: Result, _: Any) -> Figure | None:
    rows = {f"{name} fixed": x for name, x in result.summary["error_budget"]["terms_fixed"].items()}
    return intervals({"this result": result.headline, **rows}, headline_label(result)) if rows else None
