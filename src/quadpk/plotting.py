"""What all the figures share."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from quadpk.files.storage import atomic

from .errors import QuadpkError

INK, PALE_INK, PRIOR_INK, ACCENT = "#1f5fa8", "#c5d8ee", "#7a7a7a", "#c8551b"
DPI = 110
_POWER_AT = "log10_power_"
AMPLITUDE = r"$\log_{10}\,P/P_{\Lambda\mathrm{CDM}}$"


def as_text(text: str) -> str:
    """A user's words, which matplotlib must not read as mathematics."""
    return text.replace("$", r"\$")


def axis_label(name: str, labels: Mapping[str, str]) -> str:
    """`labels` are a model's own."""
    if name not in labels and name.startswith(_POWER_AT):
        return f"{AMPLITUDE} at $k$ = {as_text(name.removeprefix(_POWER_AT))}/Mpc"
    return labels.get(name) or as_text(name)


def check_labels(owner: str, labels: Mapping[str, str]) -> None:
    """Now, and not when the figures are drawn."""
    for name, label in labels.items():
        try:
            Figure().text(0, 0, label).get_window_extent()
        except ValueError as error:
            cause = str(error).strip().splitlines()[-1]
            raise QuadpkError(f"{owner}: labels.{name}: matplotlib cannot typeset it: {cause}") from None


def new_figure(width_in: float, height_in: float) -> Figure:
    return Figure((width_in, height_in), DPI, layout="constrained")


def save_figure(figure: Figure, path: Path) -> None:
    with atomic(path) as hidden:
        figure.savefig(hidden)
