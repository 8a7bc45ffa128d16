"""A calibration or a forecast on disk: JSON, and its figure."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from quadpk import __version__
from quadpk.files.storage import set_aside, write_json
from quadpk.plotting import save_figure

FORMAT_VERSION = 1


def write_study(
    name: str, content: dict[str, Any], draw: Callable[[dict[str, Any]], Figure], out: str | Path | None
) -> dict[str, Any]:
    """A different one that is already in `out` moves to `earlier/`."""
    study = json.loads(
        json.dumps({"format_version": FORMAT_VERSION, "quadpk_version": __version__, **content})
    )
    if out is not None:
        data, *images = (Path(out) / f"{name}.{suffix}" for suffix in ("json", "png", "pdf"))
        if _stored(data) != study:
            set_aside(Path(out), [path.name for path in (*images, data)])
        write_json(data, study)
        figure = draw(study)
        for path in images:
            save_figure(figure, path)
    return study


def _stored(path: Path) -> Any:
    with suppress(FileNotFoundError, ValueError):
        return json.loads(path.read_bytes())
    return None
