"""A catalogue: a table with a row for each lens."""

import re
from pathlib import Path
from typing import Any

from quadpk.errors import QuadpkError, suggestion
from quadpk.files.records import MAX_FILE_BYTES
from quadpk.files.tables import Table

from .lens import Lens

_TEXT = ("name", "full_name", "notes", "same_as", "tags", "reference", "satellite_position")
_SATELLITE = ("x", "y", "position_sd", "theta_e", "theta_e_sd", "z")
_RANGES = {"shear": ("shear_min", "shear_max"), "fwhm_pc": ("source_fwhm_min_pc", "source_fwhm_max_pc")}
_NUMBERS = (
    *(
        "z_lens",
        "z_source",
        "einstein_radius",
        "log10_host_mass",
        "log10_host_mass_sd",
        "position_sd",
        "relative_sd",
    ),
    *_RANGES["shear"],
    *_RANGES["fwhm_pc"],
    *(f"satellite_{name}" for name in _SATELLITE),
)
_BY_IMAGE = ("x", "y", "position_sd", "flux", "ratio", "sd", "sd_minus", "sd_plus", "relative_sd")


def read_lens_table(path: Path) -> list[Lens]:
    table = Table(path, MAX_FILE_BYTES)
    names, rows = table.under_header("name")
    labels = [name[2:] for name in names if name.startswith("x_")]
    known = [*_TEXT, *_NUMBERS, *(f"{quantity}_{label}" for quantity in _BY_IMAGE for label in labels)]
    if len(labels) != 4:
        raise QuadpkError(f"{path}: needs an x_LABEL column for each of four images, and has {len(labels)}.")
    for name in names:
        if name and name not in known:
            raise QuadpkError(f"{path}: unknown column {name!r}. {suggestion(name, known)}")
    if not rows:
        raise QuadpkError(f"{path}: has a header, but no lenses.")
    lenses = []
    for row in rows:
        cells = {
            name: cell if name in _TEXT else table.number(row, column, name)
            for column, (name, cell) in enumerate(zip(names, row.cells))
            if name and cell
        }
        origin = f"{path}: line {row.line}"
        lenses.append(Lens.checked(_fields(cells, labels, origin), origin))
    return lenses


def _fields(cells: dict[str, Any], labels: list[str], origin: str) -> dict[str, Any]:
    def need(*columns: str) -> list[Any]:
        for column in columns:
            if column not in cells:
                raise QuadpkError(f"{origin}: {column}: is empty, or has no column.")
        return [cells[column] for column in columns]

    def by_image(quantity: str) -> dict[str, Any]:
        return {
            label.upper(): cells[f"{quantity}_{label}"] for label in labels if f"{quantity}_{label}" in cells
        }

    fields = {name: value for name, value in cells.items() if name in Lens.model_fields}
    fields["tags"] = re.findall(r"[^\s,;]+", cells.get("tags", ""))
    fields["source"] = {"fwhm_pc": need(*_RANGES["fwhm_pc"])}
    fields["images"] = [
        {
            "label": label.upper(),
            **dict(zip("xy", need(f"x_{label}", f"y_{label}"))),
            "position_sd": cells.get(f"position_sd_{label}") or need("position_sd")[0],
        }
        for label in labels
    ]
    if cells.keys() & set(_RANGES["shear"]):
        fields["shear"] = need(*_RANGES["shear"])
    if cells.keys() & {"log10_host_mass", "log10_host_mass_sd"}:
        fields["log10_host_mass"] = dict(zip(("mean", "sd"), need("log10_host_mass", "log10_host_mass_sd")))
    if satellite := {name[10:]: value for name, value in cells.items() if name.startswith("satellite_")}:
        fields["satellites"] = [
            {name: x.lower() if name == "position" else x for name, x in satellite.items()}
        ]

    if by_image("ratio") and by_image("flux"):
        raise QuadpkError(f"{origin}: has both fluxes and ratios. Give one or the other.")
    reference = need("reference")[0].upper() if by_image("ratio") else None
    values = by_image("ratio") or by_image("flux")
    sd = by_image("sd")
    for label in by_image("sd_minus") | by_image("sd_plus"):
        sd[label] = dict(
            zip(("minus", "plus"), need(f"sd_minus_{label.lower()}", f"sd_plus_{label.lower()}"))
        )
    if values.get(reference or "") == 1:
        del values[reference or ""]
        sd = {label: error for label, error in sd.items() if label != reference or error}
    relative_sd = dict.fromkeys(values if "relative_sd" in cells else (), cells.get("relative_sd"))
    relative_sd |= by_image("relative_sd")
    errors = {"sd": sd or None, "relative_sd": relative_sd or None}
    return fields | {"photometry": {"reference": reference, "values": values, **errors}}
