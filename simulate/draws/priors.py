"""Everything about a realization that is drawn before its halos.

Row i reads a fixed block of a PCG64 stream that is keyed by the seed and the lens's name. Any row
can be rebuilt alone, no two share a number, and fixing one quantity leaves the others as they were.
"""

import hashlib
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from quadpk.arrays import Columns
from quadpk.errors import QuadpkError, suggestion
from quadpk.lenses.lens import AXIS_RATIO_LIMITS, SLOPE_LIMITS, Lens, typical_radius
from quadpk.models.choices import MAX_PARAMETERS
from quadpk.models.distributions import Prior, normal, piecewise_linear, truncated_normal, uniform
from quadpk.models.halo_model import NO_HALOS, HaloModel
from quadpk.settings import Physics
from quadpk.simulate.kernel.interface import DRAW, STARTS
from quadpk.simulate.kernel.simd.randomness import STATE_WORDS
from quadpk.theory.cosmology import ARCSEC_PER_RADIAN, PLANCK18

from . import multipoles
from .galaxy import epl_series
from .halo_parameters import HaloParameters
from .host import Host

A4_RANGE = (-0.01, 0.01)
START_ELLIPTICITY_RANGE = (-0.2, 0.2)
PAPER_TOLERANCE_ARCSEC = 0.1
TOLERANCE_IN_SD = 3.0
FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))

_FIXED_LIMITS = {
    "gamma": SLOPE_LIMITS,
    "axis_ratio": AXIS_RATIO_LIMITS,
    "shear": (0, 0.8),
    "source_fwhm_pc": (0.1, 500),
    **dict.fromkeys(("a1", "a3", "a4"), (-0.1, 0.1)),
}
_MAX_HALO_PARAMETERS = MAX_PARAMETERS + 1  # a family's, and Σ_sub
_SEED_DRAWS = STATE_WORDS // 2
_DRAWS_PER_ROW = 128
CHANCE = np.dtype(
    [
        ("row", "i8"),
        ("uniforms", "f8", _DRAWS_PER_ROW - _SEED_DRAWS),
        ("seed", "i4", STATE_WORDS),
        ("shifts", DRAW["shifts"]),
    ]
)


def smooth_physics(lens: Lens) -> Physics:
    """No halos, and no multipoles."""
    amplitudes = ["a4"] if lens.macromodel.multipoles == "aligned" else ["a1", "a3", "a4"]
    return Physics(fixed=NO_HALOS | dict.fromkeys(amplitudes, 0.0))


class Priors:
    def __init__(self, lens: Lens, physics: Physics, model: HaloModel) -> None:
        self.lens, self._physics, self.model = lens, physics, model
        if lens.shear is None and lens.macromodel.axis_ratio is None:
            raise QuadpkError(f"{lens.name}: shear: is not given. `quadpk lenses FILE` proposes a range.")
        if any(satellite.position == "observed" for satellite in lens.satellites):
            raise ValueError(f"{lens.name}: its satellites must first go through `with_true_satellites`.")
        self._nuisances = self._nuisance_priors()
        self._check_fixed()
        self.halo_parameters = HaloParameters(model, physics)
        self.parameters = self.halo_parameters.varied
        self._host = Host(lens)
        self.key = [physics.seed, *hashlib.sha256(lens.name.encode()).digest()[:8]]
        source_distance_pc = 1e6 * PLANCK18.comoving_distance_mpc(lens.z_source) / (1 + lens.z_source)
        self._arcsec_per_pc = ARCSEC_PER_RADIAN / source_distance_pc

    def _nuisance_priors(self) -> dict[str, Prior]:
        """In the order in which they are drawn."""
        lens, macromodel = self.lens, self.lens.macromodel
        ranges = {
            **({"shear": lens.shear} if lens.shear else {}),
            **({"a4": A4_RANGE} if macromodel.multipoles == "aligned" else {}),
            "source_fwhm_pc": lens.source.fwhm_pc,
            **{f"second_{name}": bounds for name, bounds in lens.source.second_component or ()},
            **self.model.nuisances,
        }
        return {
            "gamma": macromodel.slope,
            **{name: Prior(fixed=a) if a == b else Prior(range=(a, b)) for name, (a, b) in ranges.items()},
            **({"axis_ratio": macromodel.axis_ratio} if macromodel.axis_ratio else {}),
            **({} if macromodel.multipoles == "aligned" else multipoles.PRIORS),
        }

    def _check_fixed(self) -> None:
        allowed = dict(self.model.parameters)
        allowed |= {name: _FIXED_LIMITS.get(name, prior.bounds) for name, prior in self._nuisances.items()}
        for name, value in self._physics.fixed.items():
            if name not in allowed:
                raise QuadpkError(f"{name} is not a parameter that can be fixed. {suggestion(name, allowed)}")
            low, high = allowed[name]
            if not low <= value <= high:
                raise QuadpkError(f"{name} = {value} is outside its range, {low} to {high}.")

    def chance(self, rows: range) -> np.ndarray:
        """`CHANCE` records: all that is random about these rows."""
        raw = (
            np.random.PCG64DXSM(self.key)
            .advance(rows.start * _DRAWS_PER_ROW)
            .random_raw((len(rows), _DRAWS_PER_ROW))
        )
        chance = np.zeros(len(rows), CHANCE)
        chance["row"], chance["seed"] = np.arange(rows.start, rows.stop), raw[:, :_SEED_DRAWS].view(np.int32)
        chance["uniforms"] = (raw[:, _SEED_DRAWS:] >> 12) * 2.0**-52 + 2.0**-53
        return chance

    def draw(
        self, rows: range | np.ndarray, given: Columns | None = None
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The bank's columns, and the same draws as the kernel's records. `given` ones are kept."""
        chance = self.chance(rows) if isinstance(rows, range) else rows
        uniforms, draws = np.ascontiguousarray(chance["uniforms"].T), np.zeros(len(chance), DRAW)
        draws["seed"], draws["shifts"] = chance["seed"], chance["shifts"]
        columns = {"row": chance["row"]} | self.halo_parameters.draw(uniforms[: _MAX_HALO_PARAMETERS + 1])
        supply = iter(uniforms[_MAX_HALO_PARAMETERS + 1 :])
        columns |= self._geometry(supply, draws)
        columns |= {name: prior.quantile(next(supply)) for name, prior in self._nuisances.items()}
        columns |= {name: np.full(len(chance), value) for name, value in self._physics.fixed.items()}
        columns |= given or {}
        self._set_galaxy(columns, draws)
        self._set_source(columns, draws)
        self._host.describe(columns["log10_host_mass"], draws)
        return columns, draws

    @cached_property
    def smooth_uniforms(self) -> np.ndarray:
        """Those that a realization follows smoothly. One that changes how many halos there are redraws them all."""
        count = CHANCE["uniforms"].shape[0]
        probes = np.zeros(1 + count, CHANCE)
        probes["uniforms"] = 0.5 + 0.1 * np.eye(1 + count, count, -1)
        of_halos = {
            "z_lens",
            "log10_host_mass",
            "log_proposal",
            *self.model.parameters,
            *self.model.nuisances,
        }
        changes = [x[1:] != x[0] for name, x in self.draw(probes)[0].items() if name not in of_halos]
        return np.flatnonzero(np.any(changes, axis=0))

    def _geometry(self, supply: Iterator[np.ndarray], draws: np.ndarray) -> dict[str, np.ndarray]:
        """The redshift, host, images, solver's starts and satellites."""
        lens, u, photometric = self.lens, next(supply), self.lens.z_lens_distribution
        draws["z_lens"] = (
            piecewise_linear(u, photometric.z, photometric.density) if photometric else lens.z_lens
        )
        draws["z_source"], draws["cone_radius"] = lens.z_source, 3 * lens.einstein_radius
        host_mass = normal(next(supply), lens.log10_host_mass.mean, lens.log10_host_mass.sd)
        columns = {"z_lens": draws["z_lens"], "log10_host_mass": host_mass}
        for slot, i in enumerate(lens.image_order):
            image = lens.images[i]
            for axis, measured in (("x", image.x), ("y", image.y)):
                drawn = normal(next(supply), measured, image.position_sd)
                columns[f"{axis}_{i + 1}"] = draws[f"image_{axis}"][:, slot] = drawn
            is_paper = self._physics.position_tolerance == "paper"
            draws["position_tolerance"][:, slot] = (
                PAPER_TOLERANCE_ARCSEC if is_paper else TOLERANCE_IN_SD * image.position_sd
            )

        draws["starts"][:, :, 0] = typical_radius([(image.x, image.y) for image in lens.images])
        for start in range(STARTS):
            for parameter, bounds in enumerate(
                [START_ELLIPTICITY_RANGE, START_ELLIPTICITY_RANGE, (0, np.pi)], 3
            ):
                draws["starts"][:, start, parameter] = uniform(next(supply), bounds)

        draws["satellite_count"] = len(lens.satellites)
        for i, satellite in enumerate(lens.satellites):
            draws["satellite_z"][:, i] = draws["z_lens"] if satellite.z is None else satellite.z
            for name, drawn in {
                "x": normal(next(supply), satellite.x, satellite.position_sd),
                "y": normal(next(supply), satellite.y, satellite.position_sd),
                "theta_e": truncated_normal(
                    next(supply), satellite.theta_e, satellite.theta_e_sd, 0.0, np.inf
                )
                if satellite.theta_e_below_zero == "cut"
                else abs(normal(next(supply), satellite.theta_e, satellite.theta_e_sd)),
            }.items():
                columns[f"satellite_{i + 1}_{name}"] = draws[f"satellite_{name}"][:, i] = drawn
        return columns

    def _set_galaxy(self, columns: dict[str, np.ndarray], draws: np.ndarray) -> None:
        macromodel, clusters = self.lens.macromodel, self.lens.globular_clusters
        draws["gamma"], draws["series"] = columns["gamma"], epl_series(columns["gamma"])
        if macromodel.axis_ratio:
            draws["ellipticity"] = (1 - columns["axis_ratio"]) / (1 + columns["axis_ratio"])
        else:
            draws["shear"] = columns["shear"]
        if macromodel.multipoles == "aligned":
            draws["a4"] = columns["a4"]
        else:
            columns["delta_phi_4"] = np.where(
                columns["a4"] > multipoles.ALIGNED_ABOVE_A4, 0, columns["delta_phi_4"]
            )
            multipoles.set_multipoles(columns, macromodel.multipoles == "elliptical", draws)

        draws["start_count"], draws["centre_within"] = STARTS, np.inf
        if start := macromodel.start:
            ellipticity, shear = complex(start.e1, start.e2), complex(start.gamma1, start.gamma2)
            free, held = (shear, ellipticity) if macromodel.axis_ratio else (ellipticity, shear)
            draws["start_count"], draws["centre"] = 1, (start.center_x, start.center_y)
            draws["starts"] = (
                start.theta_e,
                start.center_x,
                start.center_y,
                free.real,
                free.imag,
                np.angle(held) / 2,
            )
        if centre := macromodel.centre:
            draws["centre"], draws["centre_within"] = (centre.x, centre.y), centre.within
        if clusters:
            draws["cluster_density_msun_kpc2"] = 10**clusters.log10_surface_density
            for name in ("log10_mass", "log10_mass_sd", "radius"):
                draws[f"cluster_{name}"] = getattr(clusters, name)

    def _set_source(self, columns: Columns, draws: np.ndarray) -> None:
        sigma = columns["source_fwhm_pc"] * self._arcsec_per_pc / FWHM_PER_SIGMA
        draws["source_count"], draws["source_sigma"][:, 0], draws["source_share"][:, 0] = 1, sigma, 1
        if self.lens.source.second_component:
            flux_ratio = columns["second_peak_brightness_ratio"] * columns["second_size_ratio"] ** 2
            draws["source_count"], draws["source_sigma"][:, 1] = 2, sigma * columns["second_size_ratio"]
            draws["source_offset_y"][:, 1] = columns["second_offset_pc"] * self._arcsec_per_pc
            draws["source_share"][:, 0], draws["source_share"][:, 1] = (
                1 / (1 + flux_ratio),
                flux_ratio / (1 + flux_ratio),
            )
        # A telescope's resolution, plus a source's 4σ edge stretched 25 times.
        draws["aperture"] = 0.1 + 25 * (4 * sigma + draws["source_offset_y"][:, 1])
