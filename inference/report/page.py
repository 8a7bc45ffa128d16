"""The report stage: one self-contained page, with its figures also as PDF."""

import base64
import io
from pathlib import Path

import jinja2

from quadpk.emulator.validation import Validation
from quadpk.files.storage import write_text
from quadpk.interrupts import interruptible
from quadpk.plotting import save_figure
from quadpk.result import FIGURES_FOLDER, NO_OUTLIERS, REPORT_FILE, SUMMARY_FILE, Result

from . import chains, halos, lenses, spectrum

# One that does not apply to a result gives None.
_FIGURES = (
    *(
        spectrum.band,
        spectrum.amplitude,
        spectrum.error_budget,
        spectrum.parameter_corner,
        spectrum.sensitivity,
    ),
    *(lenses.predictive, lenses.lens_pulls, lenses.lens_likelihoods),
    *(halos.sightline, halos.theory_fits, halos.map_curves, halos.map_tracks, halos.halo_corner),
    *(halos.halos_free, halos.halos_coupled, halos.halos_lcdm),
    *(chains.traces, chains.ranks, chains.pairs, chains.energy),
)


@interruptible()
def write_report(folder: str | Path, *, redo: bool = True) -> Path:
    """Write `report.html` for the result in `folder`, and return its path."""
    result, images = Result.open(folder), {}
    if not redo and (result.folder / REPORT_FILE).exists():
        return result.folder / REPORT_FILE
    groups = result.draws()
    for draw in _FIGURES:
        if figure := draw(result, groups):
            figure.savefig(png := io.BytesIO(), format="png", dpi="figure")
            figure.set_layout_engine(None)  # it is laid out now
            save_figure(figure, result.folder / FIGURES_FOLDER / f"{draw.__name__}.pdf")
            images[draw.__name__] = base64.b64encode(png.getvalue()).decode()
    template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined)
    validations = {
        name: Validation.checked(lens["validation"], result.folder / SUMMARY_FILE)
        for name, lens in result.summary["lenses"].items()
        if lens["validation"]
    }
    shown = {
        "result": result,
        "images": images,
        "headline": result.headline,
        "validations": validations,
        "no_outliers": NO_OUTLIERS,
    }
    write_text(result.folder / REPORT_FILE, page.render(result.summary, **shown))
    return result.folder / REPORT_FILE
