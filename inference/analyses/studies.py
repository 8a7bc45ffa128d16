"""A calibration or a forecast on disk: JSON, and its figure."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from quadpk import __version__
from quadpk.emulator.likelihood import Emulator
from quadpk.files.storage import set_aside, write_json
from quadpk.inference.sampled_model import SampledModel
from quadpk.plotting import axis_label, save_figure

FORMAT_VERSION = 1


def write_study(
    name: str,
    model: SampledModel,
    emulators: Sequence[Emulator],
    findings: dict[str, Any],
    draw: Callable[[dict[str, Any], str], Figure],
    out: str | Path | None,
) -> dict[str, Any]:
    """A different one that is already in `out` moves to `earlier/`."""
    heading = {
        "format_version": FORMAT_VERSION,
        "quadpk_version": __version__,
        "lenses": [emulator.lens.name for emulator in emulators],
        "settings": model.settings.model_dump(mode="json", exclude={"chains", "warmup", "draws"}),
        "quantity": model.headline,
    }
    study = json.loads(json.dumps(heading | findings))
    if out is not None:
        data, *images = (Path(out) / f"{name}.{suffix}" for suffix in ("json", "png", "pdf"))
        if _stored(data) != study:
            set_aside(Path(out), [path.name for path in (*images, data)])
        write_json(data, study)
        figure = draw(study, axis_label(model.headline, model.space.labels))
        for path in images:
            save_figure(figure, path)
    return study


def _stored(path: Path) -> Any:
    with suppress(FileNotFoundError, ValueError):
        return json.loads(path.read_bytes())
    return None
