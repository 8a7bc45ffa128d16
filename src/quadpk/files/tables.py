"""Text tables as people save them: any usual separator and encoding, with titles, comments and empty rows."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from quadpk.errors import QuadpkError

from .records import read_limited

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|mean|average):?", re.I)
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


class Row(NamedTuple):
    line: int
    cells: list[str]
    width: int = 0  # with its trailing empty cells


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
            rows = [Row(reader.line_num, _trimmed(cells), len(cells)) for cells in reader]
        except csv.Error as error:
            raise QuadpkError(f"{path}: line {reader.line_num}: {error}.") from None
        self.rows = [row for row in rows if row.cells]
        if not self.rows:
            raise QuadpkError(f"{path}: is empty.")
        self._unclear_marks = _unclear_marks(cell for row in self.rows for cell in row.cells)

    def number(self, row: Row, column: int, field: str) -> float:
        cell, where = (
            row.cells[column] if column < len(row.cells) else "",
            f"{self.path}: line {row.line}: {field}",
        )
        if not is_number(cell):
            raise QuadpkError(
                f"{where}: " + (f"{cell!r:.40} is not a finite number." if cell else "is empty.")
            )
        if self._unclear_marks and _THOUSANDS.fullmatch(cell) and cell[-4] in self._unclear_marks:
            mark = "comma" if cell[-4] == "," else "point"
            raise QuadpkError(
                f"{where}: the {mark} in {cell} could mark decimals or thousands. "
                f"Write it as {cell[:-4]}{cell[-3:]}, or as {cell}0."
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
                    self._check_under(names, other)
                return names, below
        raise QuadpkError(f"{self.path}: has no header row with a column named {wanted[0]}.")

    def _check_under(self, names: list[str], row: Row) -> None:
        """An unnamed first column is an index, as pandas writes."""
        if len(row.cells) > len(names):
            fault = "has more cells than the header has names"
        elif _SUMMARY.fullmatch(title := next(filter(None, row.cells))):
            fault = f"is a row of sums or means ({title}), not of data. Delete it"
        elif row.width < len(names):
            fault = (
                f"has {row.width} cells under {len(names)} names, so which are empty is unclear. "
                "Separate the columns by commas, and keep those of the empty cells"
            )
        elif not all(names[1:]) and any(cell and not name for name, cell in zip(names[1:], row.cells[1:])):
            fault = "has a cell in a column with no name"
        else:
            return
        raise QuadpkError(f"{self.path}: line {row.line}: {fault}.")


def _unclear_marks(cells: Iterable[str]) -> str:
    """Those of "," and "." that could mark thousands in a cell such as 2.000, to judge by the other numbers."""
    decimal, has_integers = set[str](), False
    for cell in cells:
        is_news = any(mark in cell for mark in {",", "."} - decimal) or (not has_integers and cell.isdigit())
        if is_news and is_number(cell) and not _THOUSANDS.fullmatch(cell):
            decimal |= set(cell) & {",", "."}
            has_integers |= cell.isdigit()
    is_point_decimal = decimal == {"."} or not (decimal or has_integers)
    return "," * (decimal != {","}) + "." * (not is_point_decimal)


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells
