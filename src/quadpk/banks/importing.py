"""Banks that other programs made: a table of parameters and fluxes, or samana's or quadmodel's output."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from quadpk.arrays import Bounds
from quadpk.errors import QuadpkError, suggestion
from quadpk.files.tables import Table
from quadpk.lenses.catalogue import LensSource, load_lens
from quadpk.lenses.lens import Lens
from quadpk.lenses.measurement import Measurement, log_magnifications
from quadpk.models.halo_model import Q_S_BOX
from quadpk.settings import MAX_REALIZATIONS, Origin, Physics

from .bank import MAGNIFICATIONS, Bank, banks_folder

MAX_TABLE_BYTES = 200_000_000
_SHARD_ROWS = 100_000
_FLUX_PREFIXES = ("mu", "flux", "f")
_NO_FLUX = ("", "nan", "na", "n/a", "null")
_RESERVED = {"row", "solved", "log_proposal", "distance", *MAGNIFICATIONS}
Read = tuple[dict[str, np.ndarray], np.ndarray]  # named columns, and (row, 4) fluxes


def import_bank(
    source: str | Path,
    out: str | Path,
    *,
    lens: LensSource,
    ranges: Bounds,
    images: Sequence[str] = (),
    tried: int | None = None,
    complete: bool = False,
    rename: Mapping[str, str] | None = None,
) -> Bank:
    """Write `source` as the bank of `lens` under `out`.

    `ranges` names the parameters, which must have been drawn uniformly within them. `images` labels
    the flux columns in their order. Give `tried`, the number of realizations drawn, if only those near
    the data were kept; or else `complete`, if every one has a row. `rename` maps their names to ours.
    """
    source, lens = Path(source), load_lens(lens)
    renamed, is_table = {old.lower(): new for old, new in (rename or {}).items()}, not _is_peer_output(source)
    if complete == (tried is not None) or (complete and not is_table):
        either = (
            "If every realization has a row, solved or not, give --complete. If not, give"
            if is_table
            else "Give"
        )
        raise QuadpkError(
            f"{source}: does not say how many realizations were drawn. {either} that number as --tried."
        )
    if not ranges:
        raise QuadpkError(
            f"{source}: does not store its priors. Give each parameter as --range NAME=LOW,HIGH."
        )
    theirs = {
        name: next((old for old, new in renamed.items() if new == name), name.lower()) for name in ranges
    }
    if is_table:
        (columns, fluxes), images = _read_table(source, lens, list(theirs.values()), images)
    else:
        columns, fluxes = _read_jobs(source) if source.is_dir() else _read_merged(source)
    if sorted(label.lower() for label in images) != sorted(label.lower() for label in lens.labels):
        raise QuadpkError(
            f"{source}: does not say which image each flux column is. Give --images with the labels "
            f"{','.join(lens.labels)} in the order of its columns."
        )
    if tried is not None and not len(fluxes) <= tried <= MAX_REALIZATIONS:
        raise QuadpkError(
            f"{source}: --tried: must be from its {len(fluxes):,} rows to {MAX_REALIZATIONS:,}."
        )

    ranges = {name: ranges[name] for name in (Q_S_BOX if set(ranges) == set(Q_S_BOX) else ranges)}
    rows = {name: _parameter(source, columns, theirs[name], name, bounds) for name, bounds in ranges.items()}
    fluxes = abs(fluxes[:, [[x.lower() for x in images].index(label.lower()) for label in lens.labels]])
    solved = (np.isfinite(fluxes) & (fluxes > 0)).all(axis=1) & (columns.get("solved", 1) != 0)
    if not solved.any():
        raise QuadpkError(f"{source}: has no solved row with four fluxes.")
    rows |= {"row": np.arange(len(solved)), "solved": solved}
    rows |= dict(zip(MAGNIFICATIONS, np.where(solved, fluxes.T, np.nan).astype(np.float32)))
    rows["log_proposal"] = np.full(
        len(solved), -np.log(np.ptp(list(ranges.values()), axis=1)).sum(), np.float32
    )
    if tried is not None:
        measurement = Measurement(lens)
        offsets = np.exp(measurement.log_ratios(log_magnifications(rows, lens))) - measurement.ratios
        rows["distance"] = columns.get("summary_statistic", np.linalg.norm(offsets, axis=1))

    digest = hashlib.sha256(b"".join(np.ascontiguousarray(x).tobytes() for x in rows.values())).hexdigest()[
        :16
    ]
    origin = Origin(program="a table" if is_table else "samana or quadmodel", digest=digest, tried=tried)
    bank = Bank(banks_folder(out) / lens.name, lens, Physics(proposal="uniform", imported=origin), ranges)
    bank.check_shards()
    bank.record_lens()
    for start in range(0, len(solved), _SHARD_ROWS):
        part = range(start, min(start + _SHARD_ROWS, len(solved)))
        bank.write(part, {name: column[part.start : part.stop] for name, column in rows.items()})
    return bank


def _is_peer_output(source: Path) -> bool:
    if not source.exists():
        raise QuadpkError(f"{source}: No such file or folder.")
    return source.is_dir() or source.suffix.lower() in (".hdf5", ".h5")


def _parameter(
    source: Path, columns: Mapping[str, np.ndarray], theirs: str, name: str, bounds: tuple[float, float]
) -> np.ndarray:
    if theirs not in columns:
        raise QuadpkError(f"{source}: has no column {theirs}. {suggestion(theirs, columns)}")
    if name in _RESERVED or not name.isidentifier():
        raise QuadpkError(f"{source}: {name}: cannot name a parameter. Give it another name with --rename.")
    values, (low, high) = columns[theirs], bounds
    if not (-np.inf < low < high < np.inf and ((values >= low) & (values <= high)).all()):
        raise QuadpkError(
            f"{source}: {theirs}: runs from {values.min():g} to {values.max():g}, "
            f"which is not within the range given, {low:g} to {high:g}."
        )
    return values


def _read_table(
    path: Path, lens: Lens, wanted: list[str], images: Sequence[str]
) -> tuple[Read, Sequence[str]]:
    table, labels = Table(path, MAX_TABLE_BYTES), [label.lower() for label in lens.labels]
    forms = [
        [f"{prefix}{gap}{end}" for end in ends]
        for ends in (labels, "1234")
        for prefix in _FLUX_PREFIXES
        for gap in ("_", "")
    ]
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
    columns = {name: column(name, {}) for name in {*wanted, "summary_statistic"} & set(names)}
    if "solved" in names:
        columns["solved"] = column("solved", {"true": 1, "false": 0, "yes": 1, "no": 0})
    fluxes = np.column_stack([column(name, dict.fromkeys(_NO_FLUX, np.nan)) for name in flux_names])
    return (columns, fluxes), lens.labels if flux_names[0].endswith(labels[0]) and flux_names in forms[
        :6
    ] else images


def _numbers(path: Path, header_rows: int) -> np.ndarray:
    try:
        return np.loadtxt(path, skiprows=header_rows, ndmin=2)
    except (OSError, ValueError) as error:
        raise QuadpkError(f"{path}: {error}") from None


def _read_jobs(folder: Path) -> Read:
    files = [path for path in sorted(folder.glob("**/fluxes.txt")) if path.stat().st_size]
    if not files:
        raise QuadpkError(f"{folder}: holds no job_*/fluxes.txt with rows, as samana and quadmodel write.")
    jobs, first_names = [], None
    for flux_file in files:
        file = flux_file.with_name("parameters.txt")
        fluxes, values = _numbers(flux_file, 0), _numbers(file, 1)
        with file.open() as lines:
            names = lines.readline().lower().split()
        first_names = first_names or names
        # The header may lack its last name.
        if (
            fluxes.shape != (len(values), 4)
            or values.shape[1] - len(names) not in (0, 1)
            or names != first_names
        ):
            raise QuadpkError(
                f"{file}: does not match its header, its fluxes.txt or the other jobs. Was it cut short?"
            )
        jobs.append(np.hstack([fluxes, values[:, : len(names)]]))
    table = np.vstack(jobs)
    return dict(zip(names, table[:, 4:].T)), table[:, :4]


def _read_merged(path: Path) -> Read:
    import h5py

    try:
        with h5py.File(path) as file:
            names = [name.lower() for name in file["param_names"].asstr()]
            return dict(zip(names, np.asarray(file["parameters"], float).T)), np.asarray(
                file["magnifications"], float
            )
    except (OSError, KeyError) as error:
        raise QuadpkError(f"{path}: is not a merged samana file ({error}).") from None
