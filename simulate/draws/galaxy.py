"""The main galaxy: from a bank's columns to the kernel's records, and back."""

import numpy as np

from quadpk.arrays import Columns
from quadpk.lenses.lens import Lens, typical_radius
from quadpk.models.distributions import uniform
from quadpk.simulate.kernel.interface import ELLIPTICITY, MACROMODEL, SERIES_TERMS, SHEAR, STARTS, THETA_E
from quadpk.simulate.kernel.tracing.unknowns import SOLVED_FOR, Held

from . import multipoles
from .chance import Supply

ALIGNED_M4_RANGE_ARCSEC = (-0.01, 0.01)
_START_RANGES = (-0.2, 0.2), (-0.2, 0.2), (0, np.pi)  # of the last three unknowns
_STORED = ("theta_e", "center_x", "center_y", "e1", "e2", "shear_angle")


def held_size(lens: Lens) -> Held:
    return Held.ELLIPTICITY if lens.macromodel.axis_ratio else Held.SHEAR


def epl_series(gamma: np.ndarray) -> np.ndarray:
    """Taylor coefficients of ₂F₁(1, t/2; 2 − t/2; ·) with t = γ − 1, a row for each γ."""
    twice_n, shallowness = 2 * np.arange(SERIES_TERMS), 3 - gamma[:, None]
    ratios = (twice_n - shallowness) / (twice_n + shallowness)
    ratios[:, 0] = 1
    return np.cumprod(ratios, axis=1)


def draw_starts(lens: Lens, supply: Supply, draws: np.ndarray) -> None:
    """The unknowns of each start. The uniforms are used up even if the lens's file gives its own."""
    starts = draws["starts"]
    starts[..., THETA_E] = typical_radius([(image.x, image.y) for image in lens.images])
    for start in range(STARTS):
        for parameter, bounds in zip(SOLVED_FOR[held_size(lens), 3:], _START_RANGES):
            starts[:, start, parameter] = uniform(next(supply), bounds)
    draws["start_count"] = STARTS
    if given := lens.macromodel.start:
        values = dict(given) | {
            "position_angle": np.angle(complex(given.e1, given.e2)) / 2,
            "shear_angle": np.angle(complex(given.gamma1, given.gamma2)) / 2,
        }
        draws["start_count"], starts[:] = 1, [values.get(name, 0) for name in MACROMODEL]


def set_galaxy(lens: Lens, columns: dict[str, np.ndarray], draws: np.ndarray) -> None:
    macromodel = lens.macromodel
    draws["gamma"], draws["series"] = columns["gamma"], epl_series(columns["gamma"])
    draws["held"] = held = held_size(lens)
    if held == Held.ELLIPTICITY:
        q = columns["axis_ratio"][:, None]
        draws["starts"][..., ELLIPTICITY] = (1 - q) / (1 + q)
    else:
        draws["starts"][..., SHEAR] = columns["shear"][:, None]

    if macromodel.multipoles == "aligned":
        # Banks store this under the name that is otherwise a share of θ_E. It cannot be one: θ_E is not drawn.
        draws["aligned_m4_arcsec"] = columns["a4"]
    else:
        is_disc = columns["a4"] > multipoles.ALIGNED_ABOVE_A4
        columns["delta_phi_4"] = np.where(is_disc, 0, columns["delta_phi_4"])
        multipoles.set_multipoles(columns, macromodel.multipoles == "elliptical", draws)

    draws["centre_within"] = np.inf
    if centre := macromodel.centre:
        draws["centre"], draws["centre_within"] = (centre.x, centre.y), centre.within
    elif start := macromodel.start:
        draws["centre"] = start.center_x, start.center_y

    if clusters := lens.globular_clusters:
        draws["cluster_density_msun_kpc2"] = 10**clusters.log10_surface_density
        for name in ("log10_mass", "log10_mass_sd", "radius"):
            draws[f"cluster_{name}"] = getattr(clusters, name)


def solved_columns(lens: Lens, results: np.ndarray) -> Columns:
    """What a bank keeps of the macromodel, beside what was drawn."""
    values = dict(zip(MACROMODEL, results["macromodel"].T))
    values["shear_angle"] = values["shear_angle"] % np.pi
    values["position_angle"] = values["position_angle"] % (2 * np.pi)  # odd multipoles tell the ends apart
    names = [*_STORED, "shear", "position_angle"] if held_size(lens) == Held.ELLIPTICITY else _STORED
    return {name: values[name] for name in names}
