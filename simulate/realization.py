"""One row of a bank, rebuilt in full: every halo, in lenstronomy's conventions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..bank import SIMULATOR_VERSION, Bank
from ..errors import QuadpkError
from ..theory.cosmology import PLANCK18
from . import tnfw
from .records import MACROMODEL, Outcome
from .simulator import Simulator

TNFW_KWARGS = ("center_x", "center_y", "Rs", "r_trunc", "alpha_Rs")
NFW_MASS_AT_SCALE_RADIUS = 1 - np.log(2)  # projected, in units of 4π ρ_s r_s³


@dataclass(frozen=True)
class HaloPlane:
    z: float
    halos: np.ndarray  # a row for each halo, with the columns TNFW_KWARGS
    sheet_kappa: float  # negative
    axis: tuple[float, float]


@dataclass(frozen=True)
class Realization:
    """Angles are in arcsec. Deflections are reduced to the source's redshift."""

    draw: Any  # a `records.DRAW`
    result: Any  # a `records.RESULT`
    planes: list[HaloPlane]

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

    def to_lenstronomy(self) -> tuple[Any, list[dict[str, float]]]:
        """A multi-plane `LensModel` and its kwargs. Needs the `lenstronomy` extra."""
        try:
            from astropy.cosmology import FlatLambdaCDM
            from lenstronomy.LensModel.lens_model import LensModel
        except ImportError:
            raise QuadpkError(
                'This needs lenstronomy. Install it with `pip install ".[lenstronomy]"`.'
            ) from None

        names, redshifts, kwargs = (list(column) for column in zip(*self._components()))
        cosmology = FlatLambdaCDM(
            PLANCK18.h0_km_s_mpc, PLANCK18.omega_m, Tcmb0=PLANCK18.t_cmb_k, Neff=PLANCK18.n_eff
        )
        z_source = float(self.draw["z_source"])
        return LensModel(
            names, lens_redshift_list=redshifts, z_source=z_source, multi_plane=True, cosmo=cosmology
        ), kwargs

    def _components(self) -> list[tuple[str, float, dict[str, float]]]:
        draw, z_lens = self.draw, float(self.draw["z_lens"])
        solved = dict(zip(MACROMODEL, self.result["macromodel"].tolist()))
        centre = {name: solved[name] for name in ("center_x", "center_y")}
        shape = {"e1": solved["e1"], "e2": solved["e2"], "gamma": float(draw["gamma"])}
        major_axis = float(np.arctan2(solved["e2"], solved["e1"]) / 2)
        shear = complex(draw["shear"] * np.exp(2j * solved["shear_angle"]))
        components: list[tuple[str, float, dict[str, float]]] = [
            ("EPL", z_lens, {"theta_E": solved["theta_e"], **shape, **centre}),
            ("SHEAR", z_lens, {"gamma1": shear.real, "gamma2": shear.imag}),
            ("MULTIPOLE", z_lens, {"m": 4, "a_m": float(draw["a4"]), "phi_m": major_axis, **centre}),
        ]
        for i in range(draw["satellite_count"]):
            z, theta_e, x, y = (float(draw[f"satellite_{name}"][i]) for name in ("z", "theta_e", "x", "y"))
            components.append(("SIS", z, {"theta_E": theta_e, "center_x": x, "center_y": y}))
        for plane in self.planes:
            sheet = {"kappa": plane.sheet_kappa, "ra_0": plane.axis[0], "dec_0": plane.axis[1]}
            components.append(("CONVERGENCE", plane.z, sheet))
            components += [("TNFW", plane.z, dict(zip(TNFW_KWARGS, halo))) for halo in plane.halos.tolist()]
        return components


def realization(simulator: Simulator, row: int) -> Realization:
    _, draws, results, scene = simulator.run(range(row, row + 1))
    planes = []
    for plane in scene.planes:
        if plane["z"] == simulator.lens.z_source:
            break
        if plane["volume_mpc3"] > 0:
            halos = scene.halos[:, plane["first_halo"] : plane["end_halo"]].astype(float)
            halos = halos[:, halos[tnfw.STRENGTH] > 0]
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
            planes.append(HaloPlane(float(plane["z"]), table, float(-plane["lever"] * plane["sheet"]), axis))
    return Realization(draws[0], results[0], planes)


def rebuild_row(bank: Bank, row: int) -> Realization:
    """The realization behind row number `row` of `bank`, from its seed."""
    if row < 0:
        raise QuadpkError(f"Rows are numbered from 0, so there is no row {row}.")
    if bank.simulator_version != SIMULATOR_VERSION:
        raise QuadpkError(
            f"{bank.folder}: another version of the simulator made it, so its rows cannot be rebuilt."
        )
    return realization(Simulator(bank.lens, bank.physics), row)
