"""The halos behind the result: theory, the map to q_s, and what the lenses say of q_s itself."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from quadpk.lenses.catalogue import DATA
from quadpk.models.q_s import Q_S_BOX
from quadpk.plotting import ACCENT, INK, PRIOR_INK, axis_label, new_figure
from quadpk.result import Result
from quadpk.theory import spectrum
from quadpk.theory.halos import PowerLaws
from quadpk.theory.mapping import MAPPED, HaloMap
from quadpk.theory.populations import Populations
from quadpk.theory.settings import MapSettings

from .parts import corner, flat, regions

SIGHTLINE_FILE = DATA / "sightline.npz"
_EXAMPLES = {"less power": (-0.5, INK), "ΛCDM": (0.0, "black"), "more power": (0.5, ACCENT)}
_TRACK_INKS = ("#3fae5a", ACCENT, "black")


def _maps_running_index(result: Result) -> bool:
    settings = result.summary["settings"]
    is_running = settings["model"] == "running" and settings["pivot"] in spectrum.PRIOR_HALF_WIDTHS
    return is_running and result.summary["through_q_s"]


def _spectra(result: Result, steps: np.ndarray, k_per_mpc: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """q_p and P/P_ΛCDM, for `steps` from ΛCDM in half-widths of the standard prior."""
    pivot = result.summary["settings"]["pivot"]
    q_p = spectrum.LCDM + steps * spectrum.PRIOR_HALF_WIDTHS[pivot]
    return q_p, np.exp(spectrum.log_power_ratio(q_p, k_per_mpc, pivot))


def _theory(result: Result) -> MapSettings:
    return MapSettings(**{name: result.summary["settings"][name] for name in MapSettings.model_fields})


def sightline(_: Result, __: Any) -> Figure:
    with np.load(SIGHTLINE_FILE, allow_pickle=False) as stored:
        (z, x, y, kpc_per_arcsec, mass_msun), rays, z_lens = (
            stored["halos"].T,
            stored["rays"],
            stored["z_lens"],
        )
    figure, sizes, on_lens = new_figure(9, 3.8), 1.5 * (mass_msun / 1e7) ** 0.55, z == z_lens
    side, sky = figure.subplots(1, 2, width_ratios=(2, 1))
    for chosen, ink, name in (
        (~on_lens, PRIOR_INK, "halos along the line of sight"),
        (on_lens, ACCENT, "on the lens's plane"),
    ):
        style = {"color": ink, "alpha": 0.45, "lw": 0}
        side.scatter(z[chosen], (x * kpc_per_arcsec)[chosen], sizes[chosen], label=name, **style)
        sky.scatter(x[chosen], y[chosen], sizes[chosen], **style)
    side.plot(
        rays[:, 0], rays[:, 2:6] * rays[:, 1:2], color=INK, lw=1.2, label=["the four rays", None, None, None]
    )
    sky.plot(rays[:, 2:6], rays[:, 6:], color=INK, lw=1.2)
    sky.plot(rays[0, 2:6], rays[0, 6:], "o", color=INK)
    side.set(xlabel="redshift", ylabel="x [kpc]")
    sky.set(xlabel="x [arcsec]", ylabel="y [arcsec]", aspect=1)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def theory_fits(result: Result, _: Any) -> Figure | None:
    if not _maps_running_index(result):
        return None
    masses, figure = np.geomspace(1e6, 1e10, 33), new_figure(9, 3.8)
    populations, halo_map = Populations(masses, np.zeros((1, 1)), _theory(result)), HaloMap(_theory(result))
    laws, (lcdm,) = PowerLaws(masses), populations.standard_abundance
    left, right = figure.subplots(1, 2)
    for name, (step, ink) in _EXAMPLES.items():
        q_p, ratio = _spectra(result, np.full(3, step), populations.k_per_mpc)
        (log_n,), (log_c,) = populations(ratio)
        delta_los, beta, log10_c8, delta_alpha = halo_map(ratio)
        left.loglog(
            masses,
            np.exp(log_n) * masses / 1e8,
            color=ink,
            label="{} ({:.2f}, {:.2g}, {:.2g})".format(name, *q_p),
        )
        left.loglog(
            masses,
            np.exp(lcdm + laws.log_abundance(delta_los, delta_alpha)) * masses / 1e8,
            color=ink,
            ls="--",
        )
        right.loglog(masses, np.exp(log_c), color=ink)
        right.loglog(masses, np.exp(laws.log_concentration(log10_c8, beta)), color=ink, ls="--")
    for axes, quantity in ((left, r"$(m/10^8\,M_\odot)\;dn/d\ln m$ [Mpc$^{-3}$]"), (right, "concentration")):
        axes.axvspan(1e7, 1e9, color="0.93", zorder=0)
        axes.set(xlabel=r"$m$ [$M_\odot$]", ylabel=quantity, xlim=(1e6, 1e10))
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=9)
    return figure


def _tracks(result: Result) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each of q_p in turn, its values across the prior and the q_s that they map to."""
    halo_map, steps = HaloMap(_theory(result)), np.linspace(-1, 1, 41)[:, None]
    spectra = [_spectra(result, steps * direction, halo_map.k_per_mpc) for direction in np.eye(3)]
    return [(q_p[:, i], halo_map(ratio)) for i, (q_p, ratio) in enumerate(spectra)]


def map_curves(result: Result, _: Any) -> Figure | None:
    if not _maps_running_index(result):
        return None
    figure = Figure((8, 6.5), new_figure(1, 1).dpi)
    margins = {"left": 0.09, "right": 0.98, "bottom": 0.08, "top": 0.99, "wspace": 0.08, "hspace": 0.1}
    grid = figure.subplots(len(MAPPED), 3, sharex="col", sharey="row", gridspec_kw=margins)
    for column, name, ink, (values, mapped) in zip(grid.T, spectrum.PARAMETERS, _TRACK_INKS, _tracks(result)):
        for axes, halo_name, curve in zip(column, MAPPED, mapped.T):
            axes.plot(values, curve, color=ink)
            axes.plot(values[20], curve[20], "k*")
            axes.set(xlabel=axis_label(name, result.labels), ylabel=axis_label(halo_name, result.labels))
            axes.locator_params(nbins=4)
            axes.label_outer()
    return figure


def _q_s_draws(groups: Any, mode: str, kind: str) -> dict[str, np.ndarray]:
    return dict(zip(Q_S_BOX, groups["constant_data"]["q_s"].sel(mode=mode, kind=kind).values.T))


def map_tracks(result: Result, groups: Any) -> Figure | None:
    if not (_maps_running_index(result) and "constant_data" in groups):
        return None
    figure, draws, tracks = (
        new_figure(9.5, 3.6),
        _q_s_draws(groups, "halos-coupled", "posterior"),
        _tracks(result),
    )
    for axes, (x, y) in zip(
        figure.subplots(1, 3), [("beta", "log10_c8"), ("delta_los", "log10_c8"), ("delta_los", "delta_alpha")]
    ):
        regions(axes, draws[x], draws[y], result.summary["box"][x], result.summary["box"][y])
        for name, ink, width, (_, mapped) in zip(spectrum.PARAMETERS, _TRACK_INKS, (5, 3, 1.5), tracks):
            track = mapped[:, [MAPPED.index(x), MAPPED.index(y)]]
            axes.plot(*track.T, color=ink, lw=width, label=f"varying {axis_label(name, result.labels)}")
        axes.plot(*track[20], "*", color="white", markeredgecolor="black", ms=9, label="ΛCDM")
        axes.set(xlabel=axis_label(x, result.labels), ylabel=axis_label(y, result.labels))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure


def halo_corner(result: Result, groups: Any) -> Figure | None:
    if not result.summary["through_q_s"]:
        return None
    return corner(flat(groups["posterior"]), flat(groups["prior"]), result.summary["box"], result.labels)


def _q_s_corner(result: Result, groups: Any, mode: str) -> Figure | None:
    if "constant_data" not in groups:
        return None
    return corner(
        _q_s_draws(groups, mode, "posterior"),
        _q_s_draws(groups, mode, "prior"),
        result.summary["box"],
        result.labels,
    )


def halos_free(result: Result, groups: Any) -> Figure | None:
    return _q_s_corner(result, groups, "halos-free")


def halos_coupled(result: Result, groups: Any) -> Figure | None:
    return _q_s_corner(result, groups, "halos-coupled")


def halos_lcdm(result: Result, groups: Any) -> Figure | None:
    return _q_s_corner(result, groups, "halos-lcdm")
