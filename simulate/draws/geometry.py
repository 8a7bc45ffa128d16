"""Where things are: the lens's redshift, the true images and the satellites."""

import numpy as np

from quadpk.arrays import Columns
from quadpk.lenses.lens import Lens, Satellite
from quadpk.models.distributions import normal, piecewise_linear, truncated_normal

from .chance import Supply

PAPER_TOLERANCE_ARCSEC = 0.1
TOLERANCE_IN_SD = 3.0


def draw_redshift(lens: Lens, supply: Supply, draws: np.ndarray) -> Columns:
    u, photometric = next(supply), lens.redshifts
    draws["z_lens"] = piecewise_linear(u, photometric.z, photometric.density) if photometric else lens.z_lens
    draws["z_source"], draws["cone_radius"] = lens.z_source, 3 * lens.einstein_radius
    return {"z_lens": draws["z_lens"]}


def draw_images(lens: Lens, position_tolerance: str, supply: Supply, draws: np.ndarray) -> Columns:
    """`draws` has them in order of label, and the columns are numbered as in the lens's file."""
    columns = {}
    for slot, i in enumerate(lens.image_order):
        image = lens.images[i]
        for axis, measured in (("x", image.x), ("y", image.y)):
            drawn = normal(next(supply), measured, image.position_sd)
            columns[f"{axis}_{i + 1}"] = draws[f"image_{axis}"][:, slot] = drawn
        draws["position_tolerance"][:, slot] = (
            PAPER_TOLERANCE_ARCSEC if position_tolerance == "paper" else TOLERANCE_IN_SD * image.position_sd
        )
    return columns


def draw_satellites(lens: Lens, supply: Supply, draws: np.ndarray) -> Columns:
    columns, draws["satellite_count"] = {}, len(lens.satellites)
    for i, satellite in enumerate(lens.satellites):
        draws["satellite_z"][:, i] = draws["z_lens"] if satellite.z is None else satellite.z
        for name, drawn in {
            "x": normal(next(supply), satellite.x, satellite.position_sd),
            "y": normal(next(supply), satellite.y, satellite.position_sd),
            "theta_e": _einstein_radius(satellite, next(supply)),
        }.items():
            columns[f"satellite_{i + 1}_{name}"] = draws[f"satellite_{name}"][:, i] = drawn
    return columns


def _einstein_radius(satellite: Satellite, u: np.ndarray) -> np.ndarray:
    if satellite.theta_e_below_zero == "cut":
        return truncated_normal(u, satellite.theta_e, satellite.theta_e_sd, 0.0, np.inf)
    return abs(normal(u, satellite.theta_e, satellite.theta_e_sd))
