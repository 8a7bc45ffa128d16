"""The main galaxy: from a bank's columns to the kernel's records, and back. `weighted_galaxy` has the default."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from quadpk.arrays import Columns
from quadpk.errors import QuadpkError
from quadpk.lenses.lens import GlobularClusters, Lens
from quadpk.models.distributions import Prior, uniform
from quadpk.simulate.kernel.interface import (
    CENTER_X,
    CENTER_Y,
    E1,
    E2,
    MACROMODEL,
    SERIES_TERMS,
    SHEAR,
    SHEAR_ANGLE,
    STARTS,
    THETA_E,
    Multipoles,
)
from quadpk.simulate.kernel.tracing.unknowns import Held

from . import multipoles
from .chance import Supply

_ALIGNED_M4_ARCSEC = Prior(range=(-0.01, 0.01))
_START_RANGES = {E1: (-0.2, 0.2), E2: (-0.2, 0.2), SHEAR_ANGLE: (0, np.pi)}


def epl_series(gamma: np.ndarray) -> np.ndarray:
    """Taylor coefficients of ₂F₁(1, t/2; 2 − t/2; ·) with t = γ − 1, a row for each γ."""
    twice_n, shallowness = 2 * np.arange(SERIES_TERMS), 3 - gamma[:, None]
    ratios = (twice_n - shallowness) / (twice_n + shallowness)
    ratios[:, 0] = 1
    return np.cumprod(ratios, axis=1)


class MainGalaxy(ABC):
    """What both galaxies share. The class's own values are the priors of a lens that gives none."""

    slope: Prior
    multipoles: str
    clusters: GlobularClusters | None
    stored: tuple[str, ...] = ("theta_e", "center_x", "center_y", "e1", "e2", "shear_angle")

    def __init__(self, lens: Lens, fixed: Mapping[str, float]) -> None:
        self.lens, self.fixed, self.centre = lens, fixed, lens.centre
        self.slope = lens.macromodel.slope or self.slope
        self.multipoles = lens.macromodel.multipoles or self.multipoles
        self.clusters = lens.globular_clusters or self.clusters

    @property
    def drawn(self) -> dict[str, Prior]:
        """By their names in a bank, in the order in which they are drawn."""
        return {"gamma": self.slope} | (
            {"a4": _ALIGNED_M4_ARCSEC} if self.multipoles == "aligned" else multipoles.PRIORS
        )

    def tilt(self, uniforms: np.ndarray, draws: np.ndarray) -> None:  # noqa: B027
        """Change (uniform, row) in place, from the prior's to the proposal's."""

    @abstractmethod
    def draw_starts(self, supply: Supply, draws: np.ndarray) -> None: ...

    def describe(self, columns: Columns, draws: np.ndarray) -> None:
        """Fill in the galaxy's other fields of `draws`."""
        draws["gamma"], draws["series"] = columns["gamma"], epl_series(columns["gamma"])
        draws["centre"], draws["centre_within"] = (self.centre.x, self.centre.y), self.centre.within or np.inf
        draws["multipoles"] = Multipoles[self.multipoles.upper()]
        if self.multipoles == "aligned":
            # Banks store this under the name that is otherwise a share of θ_E.
            draws["aligned_m4_arcsec"] = columns["a4"]
        else:
            multipoles.set_multipoles(columns, self.fixed, draws)
        if self.clusters:
            draws["cluster_density_msun_kpc2"] = 10**self.clusters.log10_surface_density
            for name in ("log10_mass", "log10_mass_sd", "radius"):
                draws[f"cluster_{name}"] = getattr(self.clusters, name)

    def solved_columns(self, draws: np.ndarray, results: np.ndarray) -> Columns:
        """What a bank keeps of the macromodel, beside what was drawn."""
        values = dict(zip(MACROMODEL, results["macromodel"].T))
        values["shear_angle"] = values["shear_angle"] % np.pi
        values["position_angle"] = values["position_angle"] % (
            2 * np.pi
        )  # odd multipoles tell the ends apart
        return {name: values[name] for name in self.stored}


class PaperGalaxy(MainGalaxy):
    """That of Gilman et al. 2022: the shear's size is drawn, and the solve has three random starts."""

    slope, multipoles, clusters = Prior(range=(1.9, 2.2)), "aligned", None

    def __init__(self, lens: Lens, fixed: Mapping[str, float]) -> None:
        super().__init__(lens, fixed)
        if lens.macromodel.start or lens.macromodel.axis_ratio or self.multipoles != "aligned":
            raise QuadpkError(
                f"{lens.name}: macromodel: the paper's galaxy takes no start, axis_ratio or m = 1 and 3 multipoles. "
                "A bank that was solved from one start cannot be extended or rebuilt: simulate anew, "
                "with the default galaxy."
            )
        if lens.shear is None:
            raise QuadpkError(
                f"{lens.name}: shear: the paper's galaxy needs its range. `quadpk lenses FILE` gives one."
            )
        self._shear = Prior.spanning(lens.shear)

    @property
    def drawn(self) -> dict[str, Prior]:
        return {"gamma": self.slope, "shear": self._shear} | super().drawn

    def draw_starts(self, supply: Supply, draws: np.ndarray) -> None:
        starts, draws["start_count"], draws["held"] = draws["starts"], STARTS, Held.SHEAR
        starts[..., [THETA_E, CENTER_X, CENTER_Y]] = self.lens.typical_radius, self.centre.x, self.centre.y
        for start in range(STARTS):
            for parameter, bounds in _START_RANGES.items():
                starts[:, start, parameter] = uniform(next(supply), bounds)

    def describe(self, columns: Columns, draws: np.ndarray) -> None:
        super().describe(columns, draws)
        draws["starts"][..., SHEAR] = columns["shear"][:, None]
