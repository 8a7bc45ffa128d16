"""All that lies along the line of sight in one realization, in lenstronomy's conventions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from quadpk.lenses.lens import Lens
from quadpk.simulate.draws.priors import Priors
from quadpk.simulate.kernel.halos import tnfw
from quadpk.simulate.kernel.halos.clusters import SCALE_OVER_EINSTEIN_RADIUS
from quadpk.simulate.kernel.interface import Outcome

from .batch import run_batch

NFW_MASS_AT_SCALE_RADIUS = 1 - np.log(2)  # projected, in units of 4π ρ_s r_s³


@dataclass(frozen=True)
class HaloPlane:
    z: float
    halos: np.ndarray  # a row for each halo, of lenstronomy's center_x, center_y, Rs, r_trunc and alpha_Rs
    sheet_kappa: float  # negative
    axis: tuple[float, float]


@dataclass(frozen=True)
class Sightline:
    """Angles are in arcsec. Deflections are reduced to the source's redshift."""

    lens: Lens
    columns: dict[str, float]  # all that was drawn or solved for, by its name in a bank
    draw: Any  # a `interface.DRAW`
    result: Any  # a `interface.RESULT`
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
    def simulated(cls, lens: Lens, priors: Priors, distances: np.ndarray, row: int) -> Self:
        columns, draws, results, scene = run_batch(priors, distances, range(row, row + 1))
        planes, clusters = [], np.zeros((0, 3))
        for plane in scene.planes:
            if plane["z"] == lens.z_source:
                break
            if plane["volume_mpc3"] > 0:
                halos = scene.halos[:, plane["first_halo"] : plane["end_halo"]].astype(float)
                halos = halos[:, halos[tnfw.STRENGTH] > 0]
                if plane["is_main"] and (count := results["cluster_counts"].sum()):
                    halos, last = halos[:, :-count], halos[:, -count:]
                    einstein_radii = 1 / (SCALE_OVER_EINSTEIN_RADIUS * last[tnfw.INVERSE_SCALE])
                    clusters = np.column_stack([last[tnfw.X], last[tnfw.Y], einstein_radii])
                scale, tau = 1 / halos[tnfw.INVERSE_SCALE], halos[tnfw.TAU]
                deflection = (
                    plane["lever"]
                    * halos[tnfw.STRENGTH]
                    * (tau + 1 / tau) ** 2
                    * scale
                    * NFW_MASS_AT_SCALE_RADIUS
                )
                table = np.column_stack([halos[tnfw.X], halos[tnfw.Y], scale, scale * tau, deflection])
                axis = float(plane["axis_x"]), float(plane["axis_y"])
                planes.append(
                    HaloPlane(float(plane["z"]), table, float(-plane["lever"] * plane["sheet"]), axis)
                )
        values = {name: float(column[0]) for name, column in columns.items()}
        return cls(lens, values, draws[0], results[0], planes, clusters)
