"""All that lies along the line of sight in one realization."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from quadpk.lenses.lens import Lens
from quadpk.simulate.draws.priors import Priors
from quadpk.simulate.kernel.interface import Outcome

from .batch import run_batch
from .halo_planes import HaloPlane, read_halos


@dataclass(frozen=True)
class Sightline:
    """Angles are in arcsec. Deflections are reduced to the source's redshift."""

    lens: Lens
    columns: dict[str, float]  # all that was drawn or solved for, by its name in a bank
    draw: Any  # an `interface.DRAW`
    result: Any  # an `interface.RESULT`
    planes: list[HaloPlane]
    clusters: np.ndarray  # a row for each globular cluster: x, y and Einstein radius

    @property
    def solved(self) -> bool:
        return bool(self.result["outcome"] <= Outcome.WITHIN_TOLERANCE)

    @property
    def magnifications(self) -> np.ndarray:
        return self.result["mu"]

    @property
    def images(self) -> tuple[np.ndarray, np.ndarray]:
        """x and y of the four true images of `source`."""
        return self.result["image_x"], self.result["image_y"]

    @property
    def source(self) -> tuple[float, float]:
        return float(self.result["source_x"]), float(self.result["source_y"])

    @classmethod
    def simulated(cls, lens: Lens, priors: Priors, distances: np.ndarray, row: int | np.ndarray) -> Self:
        """From a row's number, or an array of its one `CHANCE` record."""
        rows = row if isinstance(row, np.ndarray) else range(row, row + 1)
        columns, (draw,), (result,), scene = run_batch(priors, distances, rows, keeps_drawn=True)
        values = {name: float(column[0]) for name, column in columns.items()}
        return cls(lens, values, draw, result, *read_halos(scene, draw, result))
