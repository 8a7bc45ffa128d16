"""A lens's bank: its shards, which must all have been made alike, and its latest photometry."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from quadpk import __version__
from quadpk.arrays import Bounds, Columns
from quadpk.errors import QuadpkError
from quadpk.files.formats import Format
from quadpk.files.storage import DamagedFileError, fingerprint, remove_abandoned
from quadpk.lenses.catalogue import LensSource
from quadpk.lenses.lens import Lens
from quadpk.lenses.measurement import MAGNIFICATIONS as MAGNIFICATIONS
from quadpk.lenses.selection import Selection
from quadpk.lenses.weights import LOG_WEIGHT
from quadpk.physics import Physics
from quadpk.settings import MAX_REALIZATIONS

from .shards import Shard, shards_in

SIMULATOR_VERSION = 1  # rises whenever a seed would give other rows; older banks still open and train
_LENS_FILE = "_lens.json"  # Parquet readers skip names that start with an underscore
_LENS_FORMAT = Format(
    ("lens",),
    "It held the latest photometry, so give the lens again: `quadpk train DIR --lens FILE`, or "
    "`--lens gilman2022/NAME` or `--lens jwst/NAME` for a shipped one.",
    migrations=[dict],
    checksum_since=2,
)


@dataclass(frozen=True)
class Bank:
    """One lens's simulated realizations, a row for each. `read` gives their columns."""

    folder: Path
    lens: Lens
    physics: Physics
    parameters: Bounds  # the halo parameters that vary, with their ranges
    simulator_version: int = SIMULATOR_VERSION

    @classmethod
    def open(cls, folder: str | Path, lens: Lens | None = None) -> "Bank":
        """Open `DIR/banks/<lens>`. A `lens` that is given must be the simulated one, and supplies the photometry."""
        folder = Path(folder)
        if not (shards := shards_in(folder)):
            raise QuadpkError(
                f"{folder}: holds no rows. Make them with `quadpk simulate`, or leave this lens out."
            )
        if lens is None:
            if not (path := folder / _LENS_FILE).exists():
                raise DamagedFileError(f"{path}: is missing. {_LENS_FORMAT.remedy}")
            lens = Lens.checked(_LENS_FORMAT.read(path)["lens"], path)
        stored = cls._of_shard(shards[0])
        return replace(stored, lens=lens.under(stored.physics.galaxy)).with_its_shards()

    @classmethod
    def _of_shard(cls, shard: Shard) -> "Bank":
        header, path = shard.header(), shard.path
        lens, physics = Lens.checked(header["lens"], path), Physics.checked(header["physics"], path)
        parameters = {name: (low, high) for name, (low, high) in header["parameters"].items()}
        return cls(path.parent, lens, physics, parameters, header["simulator_version"])

    def with_its_shards(self) -> "Bank":
        """Refuse those in its folder if they were made otherwise. Else take their way of recording the physics."""
        shards = shards_in(self.folder)
        for shard in {shard.header_text(): shard for shard in shards}.values():
            for setting, theirs, ours in self._of_shard(shard)._differences(self):
                raise QuadpkError(
                    f"{shard.path}: was made with {setting} = {theirs}, not {ours}. "
                    "Banks with different settings are never mixed: use another folder."
                )
        return replace(self, physics=self._of_shard(shards[0]).physics) if shards else self

    def _differences(self, other: "Bank") -> Iterator[tuple[str, object, object]]:
        ours, theirs = (bank.physics.model_dump(mode="json") for bank in (self, other))
        yield from ((name, ours[name], theirs[name]) for name in self.physics.differences(other.physics))
        yield from self.lens.simulated_differences(other.lens)
        if list(self.parameters.items()) != list(other.parameters.items()):
            yield "parameters", dict(self.parameters), dict(other.parameters)
        if self.simulator_version != other.simulator_version:
            yield "simulator_version", self.simulator_version, other.simulator_version

    @property
    def row_count(self) -> int:
        return sum(len(rows) for rows, _ in self._distinct_rows())

    @property
    def weighing_columns(self) -> list[str]:
        """Those that its ABC weights are made of."""
        return ["solved", *MAGNIFICATIONS, *[LOG_WEIGHT] * (self.physics.galaxy == "weighted")]

    @property
    def is_selected(self) -> bool:
        """Whether another program made it, and kept only the rows near the data."""
        return bool(self.physics.imported and self.physics.imported.tried is not None)

    @property
    def fingerprint(self) -> str:
        """Changes when the rows do, or the names or ranges of their parameters."""
        return with_parameters(self.rows_key(), self.parameters)

    def rows_key(self, gaps: Iterable[range] | None = None) -> str:
        """Which realizations it holds, or would with these `gaps`. Stored files are named by this."""
        ends = [
            [gap.start, gap.stop] for gap in (self.missing_rows(MAX_REALIZATIONS) if gaps is None else gaps)
        ]
        return fingerprint([self.lens.simulated_part(), self.physics.key, self.simulator_version, ends])

    def missing_rows(self, realizations: int) -> list[range]:
        gaps, start = [], 0
        for rows, _ in self._distinct_rows():
            gaps.append(range(start, min(rows.start, realizations)))
            start = rows.stop
        return [gap for gap in [*gaps, range(start, realizations)] if gap]

    def _distinct_rows(self) -> Iterator[tuple[range, Shard]]:
        """Jobs that share a bank may write a row twice, identically. It is read once."""
        end = 0
        for shard in shards_in(self.folder):
            if shard.rows.stop > end:
                yield range(max(shard.rows.start, end), shard.rows.stop), shard
                end = shard.rows.stop

    def read(self, columns: Sequence[str] | None = None) -> dict[str, np.ndarray]:
        """Columns as arrays, in order of `row`. Every checksum is verified."""
        return joined(list(self.read_shards(columns)))

    def read_shards(self, columns: Sequence[str] | None = None) -> Iterator[dict[str, np.ndarray]]:
        for rows, shard in self._distinct_rows():
            yield {name: values[-len(rows) :] for name, values in shard.read(columns).items()}

    def record_lens(self) -> None:
        """Shards keep the photometry of their day. This is the one that the bank opens with."""
        with suppress(FileNotFoundError, DamagedFileError):
            if _LENS_FORMAT.read(self.folder / _LENS_FILE)["lens"] == self.lens.fields():
                return remove_abandoned(self.folder)
        _LENS_FORMAT.write(self.folder / _LENS_FILE, {"lens": self.lens.fields()})

    def write(self, rows: range, columns: Columns) -> None:
        header = {
            "quadpk_version": __version__,
            "simulator_version": self.simulator_version,
            "lens": self.lens.fields(),
            "physics": self.physics.model_dump(mode="json"),
            "parameters": dict(self.parameters),
        }
        Shard.of(self.folder, rows).write(header, columns)


def with_parameters(rows_key: str, parameters: Bounds) -> str:
    return fingerprint([rows_key, [[name, *map(float, bounds)] for name, bounds in parameters.items()]])


def joined(parts: Sequence[Columns]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def banks_folder(run_folder: str | Path) -> Path:
    return Path(run_folder) / "banks"


def bank_folders(run_folder: str | Path) -> dict[str, Path]:
    """By lens, with those whose simulation was cut before its first shard."""
    files = (
        path for name in ("rows-*.parquet", _LENS_FILE) for path in banks_folder(run_folder).glob(f"*/{name}")
    )
    return {folder.name: folder for folder in sorted({path.parent for path in files})}


def open_banks(
    run_folder: str | Path, lenses: Iterable[LensSource] = (), without: Iterable[str] = ()
) -> list[Bank]:
    """Those of the named lenses, or all that `run_folder` has. A `Lens` supplies its bank's photometry."""
    if not (folders := bank_folders(run_folder)):
        raise QuadpkError(f"{run_folder}: holds no banks. Run `quadpk simulate --out {run_folder}` first.")
    picked = Selection(lenses, without)
    names = picked.names(folders, f"{run_folder}: has no bank")
    return picked.kept([Bank.open(folders[name], picked.lens(name)) for name in names])
