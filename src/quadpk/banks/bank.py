"""A bank on disk: immutable Parquet shards, each holding a run of consecutive rows."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from quadpk import __version__
from quadpk.arrays import Bounds, Columns
from quadpk.errors import QuadpkError, choose
from quadpk.files.storage import atomic, check_version, fingerprint, read_json, write_json
from quadpk.lenses.lens import Lens
from quadpk.settings import MAX_REALIZATIONS, Physics

FORMAT_VERSION = 1
SIMULATOR_VERSION = 1  # rises whenever a seed would give other rows; older banks still open and train
MAGNIFICATIONS: tuple[str, ...] = ("mu_1", "mu_2", "mu_3", "mu_4")
_HEADER_KEY = b"quadpk"
_LENS_FILE = "_lens.json"  # Parquet readers skip names that start with an underscore
_SHARD_NAME = re.compile(r"rows-(\d+)-(\d+)\.parquet")


@dataclass(frozen=True)
class Bank:
    folder: Path
    lens: Lens
    physics: Physics
    parameters: Bounds  # the halo parameters that vary, with their ranges
    simulator_version: int = SIMULATOR_VERSION

    @classmethod
    def open(cls, folder: str | Path) -> "Bank":
        """Open `DIR/banks/<lens>`."""
        folder = Path(folder)
        if not (shards := _shards(folder)):
            raise QuadpkError(f"{folder}: holds no bank. Make one with `quadpk simulate`.")
        bank, latest = cls._of_shard(shards[0][1]), folder / _LENS_FILE
        if latest.exists():
            bank = replace(bank, lens=Lens.checked(read_json(latest, FORMAT_VERSION, "lens")["lens"], latest))
        bank.check_shards()
        return bank

    @classmethod
    def _of_shard(cls, path: Path) -> "Bank":
        with _naming_damage(path):
            header = json.loads(_header(path))
            check_version(path, header, FORMAT_VERSION)
            lens, physics = Lens.checked(header["lens"], path), Physics.checked(header["physics"], path)
            parameters = {name: (low, high) for name, (low, high) in header["parameters"].items()}
            return cls(path.parent, lens, physics, parameters, header["simulator_version"])

    @property
    def row_count(self) -> int:
        return sum(len(rows) for rows, _ in self._distinct_rows())

    @property
    def is_selected(self) -> bool:
        """Whether another program made it, and kept only the rows near the data."""
        return bool(self.physics.imported and self.physics.imported.tried is not None)

    @property
    def fingerprint(self) -> str:
        """Changes when the rows do."""
        return self.fingerprint_without(self.missing_rows(MAX_REALIZATIONS))

    def fingerprint_without(self, gaps: Iterable[range]) -> str:
        physics = self.physics.model_dump(mode="json", exclude_defaults=True)
        ends = [[gap.start, gap.stop] for gap in gaps]
        return fingerprint([self.lens.simulated_part(), physics, self.simulator_version, ends])

    def _identity(self) -> dict[str, Any]:
        physics = self.physics.model_dump(mode="json")
        return {**self.lens.simulated_part(), **physics, "simulator_version": self.simulator_version}

    def check_shards(self) -> None:
        """Refuse shards that were made with another lens or other physics."""
        ours = self._identity()
        for path in {_header(path): path for _, path in _shards(self.folder)}.values():
            theirs = self._of_shard(path)._identity()
            for setting in sorted(ours.keys() | theirs.keys()):
                if ours.get(setting) != theirs.get(setting):
                    raise QuadpkError(
                        f"{path}: was simulated with {setting} = {theirs.get(setting)}, "
                        f"not {ours.get(setting)}. "
                        "Banks with different settings are never mixed: use another folder."
                    )

    def missing_rows(self, realizations: int) -> list[range]:
        gaps, start = [], 0
        for rows, _ in self._distinct_rows():
            gaps.append(range(start, min(rows.start, realizations)))
            start = rows.stop
        return [gap for gap in [*gaps, range(start, realizations)] if gap]

    def _distinct_rows(self) -> Iterator[tuple[range, Path]]:
        """Jobs that share a bank may write a row twice, identically. It is read once."""
        end = 0
        for rows, path in _shards(self.folder):
            if rows.stop > end:
                yield range(max(rows.start, end), rows.stop), path
                end = rows.stop

    def read(self, columns: Sequence[str] | None = None) -> dict[str, np.ndarray]:
        """Columns as arrays, in order of `row`. Every page's checksum is verified."""
        return joined(list(self.read_shards(columns)))

    def read_shards(self, columns: Sequence[str] | None = None) -> Iterator[dict[str, np.ndarray]]:
        for rows, path in self._distinct_rows():
            with _naming_damage(path), pq.ParquetFile(path, page_checksum_verification=True) as shard:
                table = shard.read(columns, use_threads=False)
                if len(table) != len(_rows_of(path)):
                    raise ValueError(f"it has {len(table)} rows")
            yield {name: table[name].to_numpy()[-len(rows) :] for name in table.column_names}

    def record_lens(self) -> None:
        """Shards keep the photometry of their day. This is the one that the bank opens with."""
        write_json(self.folder / _LENS_FILE, {"format_version": FORMAT_VERSION, "lens": self.lens.fields()})

    def write(self, rows: range, columns: Columns) -> None:
        header = {
            "format_version": FORMAT_VERSION,
            "quadpk_version": __version__,
            "simulator_version": self.simulator_version,
            "lens": self.lens.fields(),
            "physics": self.physics.model_dump(mode="json"),
            "parameters": dict(self.parameters),
        }
        table = pa.table({name: _arrow_column(values) for name, values in columns.items()})
        with atomic(self.folder / f"rows-{rows.start:010}-{rows.stop:010}.parquet") as hidden:
            pq.write_table(
                table.replace_schema_metadata({_HEADER_KEY: json.dumps(header)}),
                hidden,
                compression="zstd",
                use_dictionary=False,
                use_byte_stream_split=[name for name, values in columns.items() if values.dtype.kind == "f"],
                write_page_checksum=True,
                write_statistics=False,
            )


def _header(path: Path) -> bytes:
    with _naming_damage(path):
        return (pq.read_metadata(path).metadata or {})[_HEADER_KEY]


def joined(parts: Sequence[Columns]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _arrow_column(values: np.ndarray) -> pa.Array:
    """`pa.array` would import pandas, which takes longer than two thousand realizations."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def banks_folder(run_folder: str | Path) -> Path:
    return Path(run_folder) / "banks"


def open_banks(run_folder: str | Path, lenses: Iterable[str] = ()) -> list[Bank]:
    """Those of the named lenses, or all that `run_folder` has."""
    folders = {
        path.parent.name: path.parent for path in sorted(banks_folder(run_folder).glob("*/rows-*.parquet"))
    }
    if not folders:
        raise QuadpkError(f"{run_folder}: holds no banks. Run `quadpk simulate --out {run_folder}` first.")
    return [Bank.open(folders[name]) for name in choose(lenses, folders, f"{run_folder}: has no bank")]


def _shards(folder: Path) -> list[tuple[range, Path]]:
    return [(_rows_of(path), path) for path in sorted(folder.glob("[!.]*.parquet"))]


def _rows_of(path: Path) -> range:
    if not (match := _SHARD_NAME.fullmatch(path.name)):
        raise QuadpkError(f"{path}: is not named as a shard is. Move it out of the bank.")
    return range(int(match[1]), int(match[2]))


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise QuadpkError(
            f"{path}: is damaged ({str(error).strip()}). Delete it, and run `quadpk simulate` again to rebuild it."
        ) from None
