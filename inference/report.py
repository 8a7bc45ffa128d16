"""The report stage: one self-contained page, with its figures also as PDF."""

import base64
import io
from pathlib import Path

import jinja2
import matplotlib.pyplot as plt

from ..errors import QuadpkError
from ..result import FIGURES_FOLDER, POSTERIOR_FILE, REPORT_FILE, Result
from ..storage import atomic, write_text
from . import figures
from .diagnostics import arviz

_FIGURES = (
    figures.band,
    figures.amplitude,
    figures.spectrum_corner,
    figures.halo_corner,
    figures.lens_pulls,
    figures.traces,
    figures.ranks,
    figures.energy,
)


def write_report(folder: str | Path) -> Path:
    """Write `report.html` for the result in `folder`, and return its path."""
    result = Result.open(folder)
    try:
        data = arviz.from_netcdf(result.folder / POSTERIOR_FILE)
    except OSError:
        raise QuadpkError(
            f"{result.folder / POSTERIOR_FILE}: is missing or damaged. Delete it, and run `quadpk infer`."
        ) from None
    images = {}
    with plt.ioff():
        for draw in _FIGURES:
            figure, png = draw(result, data), io.BytesIO()
            figure.savefig(png, format="png", dpi=130)
            with atomic(result.folder / FIGURES_FOLDER / f"{draw.__name__}.pdf") as hidden:
                figure.savefig(hidden)
            plt.close(figure)
            images[draw.__name__] = base64.b64encode(png.getvalue()).decode()
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined)
    write_text(result.folder / REPORT_FILE, page.render(result=result, images=images, **result.summary))
    return result.folder / REPORT_FILE
