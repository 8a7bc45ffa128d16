"""The widths of one lens's flux ratios with our tidal subhalos, and with pyHalo 1.4.3's own.

    pip install pyhalo==1.4.3 colossus mcfit
    python benchmarks/pyhalo_subhalos.py [ROWS]    # half an hour

Both sets of subhalos go through the same plain calculation, with no field halos: lenstronomy's TNFW at
the four images of one galaxy, solved again for each, and point-source magnifications. Ours are drawn
with the survey's scatter in concentration, and both have a host concentration of 5.
"""

import sys
import warnings

import numpy as np
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LensModel.Profiles.tnfw import TNFW
from markdown_table import row, table
from pyHalo.PresetModels.wdm import WDM
from scipy.optimize import least_squares

import quadpk
from quadpk.models.q_s import LCDM_HALOS
from quadpk.simulate.draws import host
from quadpk.simulate.realization import realization
from quadpk.simulate.simulator import Simulator

Z_LENS, SIGMA_INFALL, LIGHTEST_LOG10_MSUN, SURVEY_SCATTER, RADIUS_ARCSEC = 0.5, 0.125, 7.0, 0.2, 1.7
LENS = quadpk.Lens.checked(
    quadpk.load_lens("jwst/J1131").fields()
    | {"z_lens": Z_LENS, "log10_host_mass": {"mean": 13.3, "sd": 0}, "einstein_radius": RADIUS_ARCSEC / 3},
    "benchmark",
)
X, Y = np.transpose([(image.x, image.y) for image in LENS.images])
GALAXY = LensModel(["EPL", "SHEAR"])


def ours(rows):
    host._SCATTER, host._HOST_CONCENTRATIONS = SURVEY_SCATTER, (5.0, 5.0)
    fixed = LCDM_HALOS | {"delta_los": 0, "sigma_sub": SIGMA_INFALL / 2.5, "subhalo_slope": -1.9}
    simulator = Simulator(LENS, quadpk.SimulateSettings(fixed=fixed, far_halos="each").physics)
    for index in range(rows):
        plane = next(x for x in realization(simulator, index).planes if x.z == Z_LENS)
        yield plane.halos[plane.mass_msun > 10**LIGHTEST_LOG10_MSUN] - [*plane.axis, 0, 0, 0]


def theirs(rows):
    np.random.seed(0)
    for _ in range(rows):
        halos = WDM(
            Z_LENS, LENS.z_source, 4.0, SIGMA_INFALL, LIGHTEST_LOG10_MSUN, 10.7, LOS_normalization=0, c_host=5.0,
            cone_opening_angle_arcsec=2 * RADIUS_ARCSEC, subhalo_spatial_distribution="UNIFORM",
        ).halos  # fmt: skip
        kwargs = [halo.lenstronomy_params[0][0] for halo in halos]
        yield np.array(
            [[x[key] for key in ("center_x", "center_y", "Rs", "r_trunc", "alpha_Rs")] for x in kwargs]
        )


def log_ratios(halos):
    """With the slope and one component of the ellipticity held."""
    profile, kicks, hessian = TNFW(), np.zeros((2, 4)), np.zeros((4, 4))
    for x, y, scale, truncation, deflection in halos:
        kicks += profile.derivatives(X, Y, scale, deflection, truncation, x, y)
        hessian += profile.hessian(X, Y, scale, deflection, truncation, x, y)

    def kwargs(u):
        return [
            {
                "theta_E": u[0],
                "gamma": 2.1,
                "center_x": u[1],
                "center_y": u[2],
                "e1": HELD[0] - u[3] * LINE.imag,
                "e2": HELD[1] + u[3] * LINE.real,
            },
            {"gamma1": u[4], "gamma2": u[5]},
        ]

    def misses(u):
        return np.diff(GALAXY.ray_shooting(X, Y, kwargs(u)) - kicks).ravel()

    xx, xy, _, yy = (
        GALAXY.hessian(X, Y, kwargs(least_squares(misses, [LENS.typical_radius, 0, 0, 0, 0, 0]).x)) + hessian
    )
    log_mu = -np.log(abs((1 - xx) * (1 - yy) - xy**2))
    return log_mu[1:] - log_mu[0]


BEST = quadpk.check_lens(LENS.model_copy(update={"einstein_radius": 1.0})).best
HELD, LINE = (BEST.columns["e1"], BEST.columns["e2"]), complex(*BEST.draw["across"]) / 1j

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows, widths = int(sys.argv[1]) if sys.argv[1:] else 800, {}
    for name, source in (("quadpk", ours), ("pyHalo 1.4.3", theirs)):
        ratios = np.array([log_ratios(halos) for halos in source(rows)])
        widths[name] = np.ptp(np.percentile(ratios, [16, 84], axis=0), axis=0)
    widths["ratio"] = widths["quadpk"] / widths["pyHalo 1.4.3"]
    table("68% width of", "ln B/A", "ln C/A", "ln D/A")
    for name, width in widths.items():
        row(name, *(f"{x:.3f}" for x in width))
