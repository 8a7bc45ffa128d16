"""Text tables as people save them: any usual separator and encoding, with titles, comments and empty rows."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from quadpk.errors import QuadpkError

from .records import read_limited

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table:
    """`comments` are the lines that start with #. Trailing empty cells are dropped, and so are empty rows."""

    def __init__(self, path: Path, most_bytes: int) -> None:
        self.path = path
        decoded = from_bytes(read_limited(path, most_bytes), cp_isolation=_ENCODINGS, threshold=0.5).best()
        if decoded is None:
            raise QuadpkError(f"{path}: is not a text table. Save it as CSV.")
        lines = [line.strip(" ") for line in str(decoded).replace("−", "-").replace("\xa0", " ").splitlines()]
        self.comments = [line.lstrip("# ") for line in lines if _COMMENT.match(line)]
        lines = ["" if _COMMENT.match(line) else line for line in lines]
        bare = [re.sub(r'"[^"]*"', "", line) for line in lines if line.strip()][:1000]
        counts = {mark: sum(mark in line for line in bare) for mark in "\t;|,"}
        separator = max("\t;|,", key=counts.__getitem__) if 3 * max(counts.values()) > len(bare) else " "
        reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
        try:
            rows = [Row(reader.line_num, _trimmed(cells)) for cells in reader]
        except csv.Error as error:
            raise QuadpkError(f"{path}: line {reader.line_num}: {error}.") from None
        self.rows = [row for row in rows if row.cells]
        if not self.rows:
            raise QuadpkError(f"{path}: is empty.")
        with_commas = [cell for row in self.rows for cell in row.cells if "," in cell and is_number(cell)]
        self._commas_are_decimal = not all(map(_THOUSANDS.fullmatch, with_commas))

    def number(self, row: Row, column: int, field: str) -> float:
        cell, where = (
            row.cells[column] if column < len(row.cells) else "",
            f"{self.path}: line {row.line}: {field}",
        )
        if not is_number(cell):
            raise QuadpkError(
                f"{where}: " + (f"{cell!r:.40} is not a finite number." if cell else "is empty.")
            )
        if "," in cell and not self._commas_are_decimal:
            raise QuadpkError(
                f"{where}: the comma in {cell} could mark decimals or thousands. Write it without."
            )
        return float(cell.replace(",", "."))

    def under_header(self, *wanted: str) -> tuple[list[str], list[Row]]:
        """The names in the first row that has a `wanted` one, in snake case, and the rows below."""
        commented = [Row(0, re.split(r"[\s,;]+", line)) for line in self.comments]
        for row in [*self.rows, *commented]:
            names = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in row.cells]
            if set(wanted) & set(names) and len(names) > 1:
                for name in {name for name in names if name and names.count(name) > 1}:
                    raise QuadpkError(f"{self.path}: has two columns named {name}.")
                below = [other for other in self.rows if other.line > row.line and other.cells != row.cells]
                for other in below:
                    if len(other.cells) > len(names):
                        raise QuadpkError(
                            f"{self.path}: line {other.line}: has more cells than the header has names."
                        )
                return names, below
        raise QuadpkError(f"{self.path}: has no header row with a column named {wanted[0]}.")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells
