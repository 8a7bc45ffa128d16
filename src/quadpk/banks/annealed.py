"""A bank's annealed ABC weights on disk. `simulate.annealing` makes them."""

from pathlib import Path

import numpy as np
from pydantic import Field

from quadpk.files.formats import Format
from quadpk.files.records import Record
from quadpk.files.storage import fingerprint
from quadpk.lenses.measurement import Measurement, effective_sample_size
from quadpk.settings import MAX_REALIZATIONS

from .bank import Bank

_FORMAT = Format(("annealed",), "Delete it, and anneal again.", migrations=[dict], checksum_since=2)


class Annealed(Record):
    """Each pass estimates every row's mean ABC weight. Most of its estimates are zero."""

    row_count: int = 0  # of the bank
    effective_rows_before: float = 0.0
    passes: int = 0
    totals: dict[int, float] = Field(default_factory=dict)  # by row, over the passes
    squares: float = 0.0  # of each pass's weight for each row

    @property
    def effective_rows(self) -> float:
        return effective_sample_size(np.array(list(self.totals.values())))

    @property
    def share_of_limit(self) -> float:
        """Of the effective rows that endless passes would give: passes that agree on the rows add little."""
        if self.passes and not self.squares:  # no walker came near the fluxes
            return 1.0
        if self.passes < 2:
            return 0.0
        squared_totals = sum(total**2 for total in self.totals.values())
        return (1 - self.squares / squared_totals) * self.passes / (self.passes - 1)

    def weights(self, rows: np.ndarray) -> np.ndarray:
        """Of these row numbers."""
        return np.array([self.totals.get(row, 0.0) for row in rows.tolist()]) / self.passes

    def with_pass(self, rows: np.ndarray, weights: np.ndarray) -> "Annealed":
        totals, (rows, family) = dict(self.totals), np.unique(rows, return_inverse=True)
        weights = np.bincount(family, weights)
        for row, weight in zip(rows.tolist(), weights.tolist()):
            totals[row] = totals.get(row, 0.0) + weight
        squares = self.squares + float(weights @ weights)
        return self.model_copy(update={"passes": self.passes + 1, "totals": totals, "squares": squares})

    def with_new_rows(self, rows: np.ndarray, weights: np.ndarray) -> "Annealed":
        """A pass over the rows that the bank has gained. With the mean of the earlier ones, it counts as one."""
        means = np.array(list(self.totals.values())) / self.passes
        return Annealed().with_pass(np.r_[list(self.totals), rows].astype(int), np.r_[means, weights])


def _file(bank: Bank, rows_key: str) -> Path:
    """Other rows or other photometry get another file."""
    inputs = fingerprint([rows_key, bank.lens.fields()["photometry"]])
    return bank.folder / f"_annealed-{inputs}.json"


def _read(path: Path) -> Annealed:
    return Annealed.checked(_FORMAT.read(path)["annealed"], path)


def load_annealed(bank: Bank) -> Annealed:
    return _read(path) if (path := _file(bank, bank.rows_key())).exists() else Annealed()


def annealed_when_smaller(bank: Bank) -> Annealed | None:
    """That of the most rows, if the bank has only grown since."""
    found, row_count = [], bank.row_count
    for path in bank.folder.glob("_annealed-*.json"):
        earlier = _read(path)
        rows_then = bank.rows_key([range(earlier.row_count, MAX_REALIZATIONS)])
        if earlier.row_count < row_count and path == _file(bank, rows_then):
            found.append(earlier)
    return max(found, key=lambda earlier: earlier.row_count, default=None)


def save_annealed(bank: Bank, annealed: Annealed) -> None:
    _FORMAT.write(_file(bank, bank.rows_key()), {"annealed": annealed.model_dump(mode="json")})


def useful_annealing(bank: Bank) -> Annealed | None:
    """None unless it has more effective rows than the bank's own weights."""
    annealed = load_annealed(bank)
    return annealed if annealed.effective_rows > annealed.effective_rows_before else None


def best_weights(bank: Bank) -> np.ndarray:
    if annealed := useful_annealing(bank):
        return annealed.weights(bank.read(["row"])["row"])
    return Measurement(bank.lens).weights(bank.read(bank.weighing_columns))
