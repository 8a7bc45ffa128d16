"""Making a bank from another program's simulations."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from quadpk.arrays import Bounds
from quadpk.errors import QuadpkError, suggestion
from quadpk.lenses.catalogue import LensSource, load_lens
from quadpk.lenses.lens import Lens
from quadpk.lenses.measurement import Measurement, log_magnifications
from quadpk.models.q_s import Q_S_BOX
from quadpk.physics import Origin, Physics
from quadpk.settings import MAX_REALIZATIONS
from quadpk.theory.parameters import check_ranges

from .bank import MAGNIFICATIONS, Bank, banks_folder
from .foreign import IMPORTANCE_WEIGHT, Foreign, is_table, read_foreign
from .uniformity import fault_in_draws

_SHARD_ROWS = 100_000
_RESERVED = {"row", "solved", "log_proposal", "distance", *MAGNIFICATIONS}
_LEAST_SOLVED_SHARE = 0.5  # if a peer's run accepted fewer, its tolerance was not infinite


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
    source, lens = Path(source), load_lens(lens).under(Physics().galaxy)
    if not ranges:
        raise QuadpkError(
            f"{source}: does not store its priors. Give each parameter as --range NAME=LOW,HIGH."
        )
    check_ranges(f"{source}: --range", ranges)
    ranges = {name: ranges[name] for name in (Q_S_BOX if set(ranges) == set(Q_S_BOX) else ranges)}
    theirs = _their_names(source, ranges, rename or {})
    found = read_foreign(source, list(theirs.values()), lens.labels)
    columns, fluxes = found.columns, abs(found.fluxes[:, _flux_order(source, lens, found.labels, images)])
    tried = _tried(source, found, tried, complete)
    if np.ptp(columns.get(IMPORTANCE_WEIGHT, 1)) != 0:
        raise QuadpkError(
            f"{source}: {IMPORTANCE_WEIGHT}: varies, so these rows were not drawn from their priors, and a bank's "
            "rows have no weights. Run it again without importance sampling."
        )
    for name, (low, high) in ranges.items():
        if theirs[name] not in columns:
            raise QuadpkError(f"{source}: has no column {theirs[name]}. {suggestion(theirs[name], columns)}")
        if fault := fault_in_draws(columns[theirs[name]], low, high, tried):
            raise QuadpkError(f"{source}: {theirs[name]}: {fault}.")

    rows = {name: columns[theirs[name]] for name in ranges}
    solved = (np.isfinite(fluxes) & (fluxes > 0)).all(axis=1) & (columns.get("solved", 1) != 0)
    if not solved.any():
        raise QuadpkError(f"{source}: has no solved row with four fluxes.")
    if not (np.finfo("f4").tiny < fluxes[solved].min() and fluxes[solved].max() < np.finfo("f4").max):
        fluxes = fluxes / fluxes[:, :1].clip(
            1e-300
        )  # luminosities would overflow, and only their ratios count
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
    origin = Origin(
        program="a table" if is_table(source) else "samana or quadmodel", digest=digest, tried=tried
    )
    bank = Bank(banks_folder(out) / lens.name, lens, Physics(proposal="uniform", imported=origin), ranges)
    bank.with_its_shards()
    bank.record_lens()
    for start in range(0, len(solved), _SHARD_ROWS):
        part = range(start, min(start + _SHARD_ROWS, len(solved)))
        bank.write(part, {name: column[part.start : part.stop] for name, column in rows.items()})
    return bank


def _their_names(source: Path, ranges: Bounds, rename: Mapping[str, str]) -> dict[str, str]:
    theirs = {name: name.lower() for name in ranges} | {new: old.lower() for old, new in rename.items()}
    for name in theirs.keys() - ranges.keys():
        raise QuadpkError(f"{source}: --rename: no --range is given for {name}. {suggestion(name, ranges)}")
    if len(set(theirs.values())) < len(theirs) or len(set(rename.values())) < len(rename):
        raise QuadpkError(f"{source}: --rename: each parameter needs one column of its own.")
    for name in ranges:
        if name in _RESERVED or not name.isidentifier():
            raise QuadpkError(
                f"{source}: {name}: cannot name a parameter. Give it another name with --rename."
            )
    return theirs


def _flux_order(source: Path, lens: Lens, in_file: Sequence[str], given: Sequence[str]) -> list[int]:
    ours, labels = ([label.lower() for label in x] for x in (lens.labels, in_file or given))
    if in_file and given and [label.lower() for label in given] != labels:
        raise QuadpkError(f"{source}: --images: its flux columns are named by image already. Leave it out.")
    if sorted(labels) != sorted(ours):
        raise QuadpkError(
            f"{source}: does not say which image each flux column is. Give --images with the labels "
            f"{','.join(lens.labels)} in the order of its columns."
        )
    return [labels.index(label) for label in ours]


def _tried(source: Path, found: Foreign, tried: int | None, complete: bool) -> int | None:
    """How many realizations were drawn, or None if none was left out for its fluxes."""
    rows, share = len(found.fluxes), found.accepted_share
    if complete and (tried is not None or (share or 1) < _LEAST_SOLVED_SHARE):
        kept = f"it kept {share:.2%} of its realizations" if tried is None else "--tried is given too"
        raise QuadpkError(f"{source}: --complete: {kept}. If it was cut at a tolerance, give --tried alone.")
    if tried is not None and not rows <= tried <= MAX_REALIZATIONS:
        raise QuadpkError(f"{source}: --tried: must be from its {rows:,} rows to {MAX_REALIZATIONS:,}.")
    if complete or share == 1 or tried == rows:
        return None
    if tried is None:
        raise QuadpkError(
            f"{source}: does not say how many realizations were drawn. If none was left out for its fluxes, "
            "give --complete. If some were, give that number as --tried."
        )
    return tried
