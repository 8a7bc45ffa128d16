"""One shard of a bank: an immutable Parquet file that holds a run of consecutive rows."""

import base64
import json
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from quadpk.arrays import Columns
from quadpk.errors import QuadpkError
from quadpk.files.formats import Format
from quadpk.files.storage import atomic

HEADER = Format(
    ("lens", "physics", "parameters", "simulator_version"),
    "Delete it, and run `quadpk simulate` again to rebuild it.",
    migrations=[dict],  # version 2 added the columns' checksums, beside the header
)
_HEADER_KEY, _CHECKSUMS_KEY = b"quadpk", b"quadpk_crc32"
_NAME = re.compile(r"rows-(\d+)-(\d+)\.parquet")


class Shard(NamedTuple):
    rows: range
    path: Path

    @classmethod
    def of(cls, folder: Path, rows: range) -> "Shard":
        return cls(rows, folder / f"rows-{rows.start:010}-{rows.stop:010}.parquet")

    def header_text(self) -> bytes:
        with self._opened() as (_, metadata):
            return metadata[_HEADER_KEY]

    def header(self) -> dict[str, Any]:
        with self._opened() as (_, metadata):
            return HEADER.current(self.path, json.loads(metadata[_HEADER_KEY]))

    def read(self, names: Sequence[str] | None) -> dict[str, np.ndarray]:
        with self._opened() as (file, metadata):
            table = file.read(names, use_threads=False)
            columns = {name: table[name].to_numpy() for name in names or table.column_names}
            if len(table) != len(self.rows):
                raise ValueError(f"it has {len(table)} rows")
            if _CHECKSUMS_KEY in metadata:  # a page's own checksum leaves out what its bytes are said to be
                stored, found = json.loads(metadata[_CHECKSUMS_KEY]), self._checksums(columns)
                if not found.items() <= stored.items() or (not names and list(found) != list(stored)):
                    raise ValueError("a column does not match its checksum")
        return columns

    def write(self, header: Mapping[str, Any], columns: Columns) -> None:
        metadata = {
            _HEADER_KEY: json.dumps({"format_version": HEADER.version, **header}),
            _CHECKSUMS_KEY: json.dumps(self._checksums(columns)),
        }
        table = pa.table({name: _arrow_column(values) for name, values in columns.items()})
        with atomic(self.path) as hidden:
            pq.write_table(
                table.replace_schema_metadata(metadata),
                hidden,
                compression="zstd",
                use_dictionary=False,
                use_byte_stream_split=[name for name, values in columns.items() if values.dtype.kind == "f"],
                write_page_checksum=True,
                write_statistics=False,
            )

    def _checksums(self, columns: Columns) -> dict[str, int]:
        return {
            name: zlib.crc32(x.dtype.str.encode() + x.tobytes(), self.rows.start)
            for name, x in columns.items()
        }

    @contextmanager
    def _opened(self) -> Iterator[tuple[pq.ParquetFile, dict[bytes, bytes]]]:
        """Parquet has no checksum for its footer. But Arrow keeps a second copy of our part, in its schema."""
        try:
            with pq.ParquetFile(self.path, page_checksum_verification=True) as file:
                metadata = dict(file.metadata.metadata or {})
                schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(metadata.pop(b"ARROW:schema"))))
                if schema.metadata != metadata or schema.names != file.schema.names:
                    raise ValueError("the two copies of its header differ")
                yield file, metadata
        except (pa.ArrowException, OSError, ValueError, KeyError) as error:
            raise QuadpkError(f"{self.path}: is damaged ({str(error).strip()}). {HEADER.remedy}") from None


def shards_in(folder: Path) -> list[Shard]:
    found = []
    for path in sorted(folder.glob("[!.]*.parquet")):
        if not (match := _NAME.fullmatch(path.name)):
            raise QuadpkError(f"{path}: is not named as a shard is. Move it out of the bank.")
        found.append(Shard(range(int(match[1]), int(match[2])), path))
    return found


def _arrow_column(values: np.ndarray) -> pa.Array:
    """`pa.array` would import pandas, which takes longer than two thousand realizations."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])
