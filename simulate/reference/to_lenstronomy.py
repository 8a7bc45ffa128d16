"""A realization as a lenstronomy model. Only this module imports lenstronomy."""

from typing import Any

import numpy as np

from quadpk.errors import QuadpkError
from quadpk.simulate.kernel.interface import MACROMODEL, MULTIPOLE_ORDERS, Multipoles
from quadpk.simulate.sightline import Sightline
from quadpk.theory.cosmology import PLANCK18

try:
    from astropy.cosmology import FlatLambdaCDM
    from lenstronomy.LensModel.lens_model import LensModel
    from lenstronomy.LensModel.Profiles.base_profile import LensProfileBase
    from lenstronomy.LensModel.Profiles.multipole import EllipticalMultipole, Multipole
except ImportError:
    raise QuadpkError('This needs lenstronomy. Install it with `pip install ".[lenstronomy]"`.') from None

TNFW_KWARGS = ("center_x", "center_y", "Rs", "r_trunc", "alpha_Rs")
Component = tuple[Any, float, dict[str, float]]


class TurnedMultipole(LensProfileBase):
    """lenstronomy's elliptical multipole, about a major axis at `phi_ref`.

    Until its pull request 872, lenstronomy kept that axis along x and had other arguments. Turning it here
    serves releases on either side.
    """

    def __init__(self) -> None:
        super().__init__()
        self._along_x = EllipticalMultipole()

    def _in_frame(self, method: str, x: Any, y: Any, kwargs: dict[str, Any]) -> tuple[Any, Any]:
        axis = np.exp(1j * kwargs["phi_ref"])
        z = (x - kwargs["center_x"] + 1j * (y - kwargs["center_y"])) / axis
        if "phi_ref" in self._along_x.param_names:
            angles = {"varphi_m": kwargs["varphi_m"], "phi_ref": 0.0}
        else:
            angles = {"phi_m": kwargs["varphi_m"]}
        shape = {name: kwargs[name] for name in ("m", "a_m", "q", "r_E")}
        return axis, getattr(self._along_x, method)(z.real, z.imag, **shape, **angles)

    def function(self, x: Any, y: Any, **kwargs: Any) -> Any:
        return self._in_frame("function", x, y, kwargs)[1]

    def derivatives(self, x: Any, y: Any, **kwargs: Any) -> Any:
        axis, (along, across) = self._in_frame("derivatives", x, y, kwargs)
        deflection = (along + 1j * across) * axis
        return deflection.real, deflection.imag

    def hessian(self, x: Any, y: Any, **kwargs: Any) -> Any:
        axis, (xx, xy, _, yy) = self._in_frame("hessian", x, y, kwargs)
        kappa, shear = (xx + yy) / 2, ((xx - yy) / 2 + 1j * xy) * axis**2
        return kappa + shear.real, shear.imag, shear.imag, kappa - shear.real


_NAMES = {TurnedMultipole: "MULTIPOLE_ELL", Multipole: "MULTIPOLE"}


def multipoles(draw: np.void, macromodel: np.ndarray) -> list[tuple[Any, dict]]:
    """The profiles and kwargs of m = 1, 3 and 4."""
    values, found = dict(zip(MACROMODEL, macromodel.tolist())), []
    theta_e, axis, centre = (
        abs(values["theta_e"]),
        values["position_angle"],
        {x: values[x] for x in ("center_x", "center_y")},
    )
    q = (1 - min(values["ellipticity"], 0.9)) / (1 + min(values["ellipticity"], 0.9))
    for k, m in enumerate(MULTIPOLE_ORDERS):
        amplitude = float(draw["multipole_amplitudes"][k]) * theta_e
        angle = float(draw["multipole_angles"][k]) - (0 if draw["multipole_follows_axis"][k] else axis)
        if draw["multipoles"] == Multipoles.ELLIPTICAL:
            profile, shape = TurnedMultipole(), {"a_m": amplitude, "varphi_m": angle, "q": q, "phi_ref": axis}
        else:
            profile, shape = Multipole(), {"a_m": amplitude / np.sqrt(q), "phi_m": axis + angle}
        found.append((profile, {"m": m, **shape, **centre, "r_E": theta_e}))
    return found


def _galaxies(row: Sightline) -> list[Component]:
    draw, z_lens = row.draw, float(row.draw["z_lens"])
    values = dict(zip(MACROMODEL, row.result["macromodel"].tolist()))
    centre, shape, shear = (
        {name: values[name] for name in names}
        for names in (("center_x", "center_y"), ("e1", "e2"), ("gamma1", "gamma2"))
    )
    components: list[Component] = [
        ("EPL", z_lens, {"theta_E": values["theta_e"], "gamma": float(draw["gamma"]), **shape, **centre}),
        ("SHEAR", z_lens, shear | dict(zip(("ra_0", "dec_0"), draw["shear_origin"].tolist()))),
    ]
    if draw["multipoles"] == Multipoles.ALIGNED:
        wave = {"m": 4, "a_m": float(draw["aligned_m4_arcsec"]), "phi_m": values["position_angle"]}
        components.append(("MULTIPOLE", z_lens, wave | centre))
    else:
        waves = multipoles(draw, row.result["macromodel"])
        components += [(profile, z_lens, kwargs) for profile, kwargs in waves]
    for i in range(draw["satellite_count"]):
        z, theta_e, x, y = (float(draw[f"satellite_{name}"][i]) for name in ("z", "theta_e", "x", "y"))
        components.append(("SIS", z, {"theta_E": theta_e, "center_x": x, "center_y": y}))
    return components


def lens_model(row: Sightline) -> tuple[Any, list[dict[str, float]]]:
    components = _galaxies(row)
    for plane in row.planes:
        sheet = {"kappa": plane.sheet_kappa, "ra_0": plane.axis[0], "dec_0": plane.axis[1]}
        components.append(("CONVERGENCE", plane.z, sheet))
        components += [("TNFW", plane.z, dict(zip(TNFW_KWARGS, halo))) for halo in plane.halos.tolist()]
    for x, y, theta_e in row.clusters.tolist():
        components.append(
            ("POINT_MASS", row.columns["z_lens"], {"theta_E": theta_e, "center_x": x, "center_y": y})
        )
    profiles, redshifts, kwargs = (list(column) for column in zip(*components))
    cosmology = FlatLambdaCDM(
        PLANCK18.h0_km_s_mpc, PLANCK18.omega_m, Tcmb0=PLANCK18.t_cmb_k, Neff=PLANCK18.n_eff
    )
    options = {"z_source": row.lens.z_source, "multi_plane": True, "cosmo": cosmology}
    names = [_NAMES.get(type(profile), profile) for profile in profiles]
    model = LensModel(names, lens_redshift_list=redshifts, **options)
    for i, profile in enumerate(profiles):
        if isinstance(profile, TurnedMultipole):  # LensModel takes only names
            model.lens_model.multi_plane_base.func_list[i] = profile
    return model, kwargs
