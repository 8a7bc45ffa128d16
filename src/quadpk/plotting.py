"""What all the figures share."""

from pathlib import Path

from matplotlib.figure import Figure

from quadpk.files.storage import atomic

INK, PALE_INK, PRIOR_INK, ACCENT = "#1f5fa8", "#c5d8ee", "#7a7a7a", "#c8551b"
DPI = 110
AMPLITUDE = r"$\log_{10}\,P/P_{\Lambda\mathrm{CDM}}$"
_LABELS = {
    "n_s": r"$n_s$",
    "a_run": r"$a_\mathrm{run}$",
    "b_run": r"$b_\mathrm{run}$",
    "delta_los": r"$\delta_\mathrm{LOS}$",
    "beta": r"$\beta$",
    "log10_c8": r"$\log_{10} c_8$",
    "delta_alpha": r"$\Delta\alpha$",
    "sigma_sub": r"$\Sigma_\mathrm{sub}$ [kpc$^{-2}$]",
    "log10_half_mode_mass": r"$\log_{10}\,m_\mathrm{hm}/M_\odot$",
    "log10_power_25": f"{AMPLITUDE} at $k$ = 25/Mpc",
}


def as_text(text: str) -> str:
    """A user's words, which matplotlib must not read as mathematics."""
    return text.replace("$", r"\$")


def axis_label(name: str) -> str:
    return _LABELS.get(name) or as_text(name)


def new_figure(width_in: float, height_in: float) -> Figure:
    return Figure((width_in, height_in), DPI, layout="constrained")


def save_figure(figure: Figure, path: Path) -> None:
    with atomic(path) as hidden:
        figure.savefig(hidden)
