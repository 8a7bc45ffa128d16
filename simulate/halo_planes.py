"""A realization's halos, plane by plane, from the properties that the kernel drew."""

from dataclasses import dataclass

import numpy as np

from quadpk.simulate.kernel.constants import KERNEL_LOG_MASSES, PIVOT_MASS_MSUN
from quadpk.simulate.kernel.entry import Scene
from quadpk.simulate.kernel.halos import drawn

NFW_MASS_AT_SCALE_RADIUS = 1 - np.log(2)  # projected, in units of 4π ρ_s r_s³


@dataclass(frozen=True)
class HaloPlane:
    """Each array has an entry for each halo, in one order."""

    z: float
    halos: np.ndarray  # a row for each, of lenstronomy's center_x, center_y, Rs, r_trunc and alpha_Rs
    mass_msun: np.ndarray  # M200c; for a subhalo, at infall
    concentration: np.ndarray
    z_infall: np.ndarray  # NaN for a field halo
    density_share: np.ndarray  # what the tides have left of its central density
    multiplicity: np.ndarray  # how many halos it stands for; `halos` has their summed deflection
    sheet_kappa: float  # negative
    axis: tuple[float, float]

    @property
    def bound_mass_msun(self) -> np.ndarray:
        """All that one halo's truncated profile holds (Baltz, Marshall & Oguri 2009)."""
        tau = self.halos[:, 3] / self.halos[:, 2]
        total = (tau / (tau**2 + 1)) ** 2 * ((tau**2 - 1) * np.log(tau) + tau * np.pi - tau**2 - 1)
        return self.mass_msun * self.density_share * total / _nfw_mass(self.concentration)


def _nfw_mass(c: np.ndarray) -> np.ndarray:
    return np.log1p(c) - c / (1 + c)


def read_halos(scene: Scene, draw: np.void, result: np.void) -> tuple[list[HaloPlane], np.ndarray]:
    """The planes of a scene that kept its properties, and each globular cluster's x, y and Einstein radius."""
    planes, clusters, (first_subhalo, subhalos_end) = [], np.zeros((0, 3)), result["subhalo_columns"]
    for plane in scene.planes[: np.argmax(scene.planes["z"] == draw["z_source"])]:
        if plane["volume_mpc3"] > 0:
            columns = np.arange(plane["first_halo"], plane["end_halo"])
            columns = columns[scene.drawn[drawn.POINT_STRENGTH, columns] > 0]
            if plane["is_main"]:
                points, columns = columns[columns >= subhalos_end], columns[columns < subhalos_end]
                clusters = scene.drawn[:, points][[drawn.X, drawn.Y, drawn.POINT_STRENGTH]].T ** (1, 1, 0.5)
            is_subhalo = (first_subhalo <= columns) & (columns < subhalos_end)
            own = scene.drawn[:, columns].astype(float)
            planes.append(_halo_plane(plane, own, is_subhalo, KERNEL_LOG_MASSES[draw["is_tidal"]]))
    return planes, clusters


def _halo_plane(plane: np.void, own: np.ndarray, is_subhalo: np.ndarray, log_masses: np.ndarray) -> HaloPlane:
    c, r200 = own[drawn.CONCENTRATION], own[drawn.R200]
    scale, multiplicity = r200 / c, own[drawn.MULTIPLICITY]
    deflection = plane["lever"] * own[drawn.POINT_STRENGTH] / _nfw_mass(c) * NFW_MASS_AT_SCALE_RADIUS / scale
    pivots = np.exp(np.interp(own[drawn.MASS_NODE], np.arange(len(log_masses)), log_masses))
    return HaloPlane(
        z=float(plane["z"]),
        halos=np.column_stack([own[drawn.X], own[drawn.Y], scale, r200 * own[drawn.TRUNCATION], deflection]),
        mass_msun=PIVOT_MASS_MSUN * pivots,
        concentration=c,
        z_infall=np.where(is_subhalo, plane["z"] + own[drawn.INFALL_DELAY], np.nan),
        density_share=own[drawn.POINT_STRENGTH] / (multiplicity * pivots * plane["pivot_strength"]),
        multiplicity=multiplicity,
        sheet_kappa=float(-plane["lever"] * plane["sheet"]),
        axis=(float(plane["axis_x"]), float(plane["axis_y"])),
    )
