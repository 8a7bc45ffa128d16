"""Reading other programs' simulations: a table of parameters and fluxes, or samana's or quadmodel's output."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from quadpk.errors import QuadpkError, suggestion
from quadpk.files.tables import Table

MAX_TABLE_BYTES = 200_000_000
IMPORTANCE_WEIGHT = "importance_weight"  # quadmodel's
_FLUX_PREFIXES = ("mu", "flux", "f")
_NO_FLUX = ("", "nan", "na", "n/a", "null")
_log = logging.getLogger(__name__)


class Foreign(NamedTuple):
    columns: dict[str, np.ndarray]
    fluxes: np.ndarray  # (row, 4)
    labels: Sequence[str] = ()  # of the fluxes, if the file has them
    accepted_share: float | None = None  # of the realizations that were drawn, if the program recorded it


def is_table(source: Path) -> bool:
    if not source.exists():
        raise QuadpkError(f"{source}: No such file or folder.")
    return not (source.is_dir() or source.suffix.lower() in (".hdf5", ".h5"))


def read_foreign(source: Path, wanted: Sequence[str], labels: Sequence[str]) -> Foreign:
    if is_table(source):
        return _read_table(source, wanted, [label.lower() for label in labels])
    return _read_jobs(source) if source.is_dir() else _read_merged(source)


def _read_table(path: Path, wanted: Sequence[str], labels: Sequence[str]) -> Foreign:
    table = Table(path, MAX_TABLE_BYTES)
    by_label, by_number = (
        [[f"{prefix}{gap}{end}" for end in ends] for prefix in _FLUX_PREFIXES for gap in ("_", "")]
        for ends in (labels, "1234")
    )
    forms = by_label + by_number
    names, rows = table.under_header(*wanted, *(form[0] for form in forms))
    flux_names = next((form for form in forms if set(form) <= set(names)), None)
    if flux_names is None or not rows:
        raise QuadpkError(
            f"{path}: needs rows, with four columns of fluxes: mu_1 to mu_4, or flux_{labels[0]} and so on."
        )

    def column(name: str, stand_ins: Mapping[str, float]) -> np.ndarray:
        i, cells = names.index(name), ("".join(row.cells[names.index(name) :][:1]).lower() for row in rows)
        return np.array(
            [stand_ins[x] if x in stand_ins else table.number(row, i, name) for row, x in zip(rows, cells)]
        )

    for name in set(wanted) - set(names):
        raise QuadpkError(f"{path}: has no column {name}. {suggestion(name, names)}")
    columns = {
        name: column(name, {}) for name in {*wanted, "summary_statistic", IMPORTANCE_WEIGHT} & set(names)
    }
    if "solved" in names:
        columns["solved"] = column("solved", {"true": 1, "false": 0, "yes": 1, "no": 0})
    fluxes = np.column_stack([column(name, dict.fromkeys(_NO_FLUX, np.nan)) for name in flux_names])
    return Foreign(columns, fluxes, labels if flux_names in by_label else ())


def _read_jobs(folder: Path) -> Foreign:
    jobs, shares = [], list[float]()
    for flux_file in sorted(folder.glob("**/fluxes.txt")):
        try:
            jobs.append((flux_file.parent, *_read_job(flux_file)))
        except (OSError, ValueError) as error:
            _log.warning(
                "%s: was skipped, as it is half-written: %s.", flux_file.parent, str(error).split(";")[0]
            )
            continue
        if (share_file := flux_file.with_name("acceptance_ratio.txt")).exists():
            with suppress(ValueError):  # it may be cut short too
                shares += map(float, share_file.read_text().split())
    if not jobs:
        raise QuadpkError(
            f"{folder}: holds no whole job_*/fluxes.txt with rows, as samana and quadmodel write."
        )
    for job, names, _ in jobs:
        if names != jobs[0][1]:
            raise QuadpkError(f"{job}: its parameters.txt has other columns than that of {jobs[0][0]}.")
    table = np.vstack([rows for *_, rows in jobs])
    return Foreign(
        dict(zip(names, table[:, 4:].T)), table[:, :4], (), float(np.mean(shares)) if shares else None
    )


def _read_job(flux_file: Path) -> tuple[list[str], np.ndarray]:
    """Its header's names, and rows of four fluxes and then those."""
    texts = [path.read_text() for path in (flux_file, flux_file.with_name("parameters.txt"))]
    if not all(text.endswith("\n") for text in texts):
        raise ValueError("a file is empty, or ends within a line")
    flux_lines, (header, *lines) = (text.splitlines() for text in texts)
    if len(flux_lines) != len(lines):
        raise ValueError(f"it has {len(flux_lines)} rows of fluxes, and {len(lines)} of parameters")
    names, fluxes, values = (
        header.lower().split(),
        np.loadtxt(flux_lines, ndmin=2),
        np.loadtxt(lines, ndmin=2),
    )
    if fluxes.shape[1] != 4 or values.shape[1] - len(names) not in (
        0,
        1,
    ):  # the header may lack its last name
        raise ValueError("its columns do not match its header")
    return names, np.hstack([fluxes, values[:, : len(names)]])


def _read_merged(path: Path) -> Foreign:
    import h5py

    try:
        with h5py.File(path) as file:
            names = [name.lower() for name in file["param_names"].asstr()]
            values, fluxes = (np.asarray(file[name], float) for name in ("parameters", "magnifications"))
            if fluxes.shape != (len(values), 4):
                raise ValueError("it lacks four magnifications for each row of parameters")
            return Foreign(dict(zip(names, values.T)), fluxes)
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise QuadpkError(f"{path}: is not a merged samana file ({error}).") from None
