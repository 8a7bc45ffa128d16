"""Everything about a realization that is drawn before its halos.

Row i reads a fixed block of a PCG64 stream that is keyed by the seed and the lens's name. Any row
can be rebuilt alone, no two share a number, and fixing one quantity leaves the others as they were.
"""

import hashlib
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from ..errors import QuadpkError, suggestion
from ..halo_model import Bounds, Columns, HaloModel
from ..lens import Lens
from ..settings import Physics
from ..theory.cosmology import ARCSEC_PER_RADIAN, PLANCK18
from .distributions import normal, piecewise_linear, truncated_normal, uniform
from .host import Host
from .macromodel import epl_series
from .proposal import make_proposal
from .randomness import STATE_WORDS
from .records import DRAW, STARTS

SLOPE_RANGE = (1.9, 2.2)
A4_RANGE = (-0.01, 0.01)
START_ELLIPTICITY_RANGE = (-0.2, 0.2)
PAPER_TOLERANCE_ARCSEC = 0.1
TOLERANCE_IN_SD = 3.0
FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))

_MAX_HALO_PARAMETERS = 24
_SEED_DRAWS = STATE_WORDS // 2
_DRAWS_PER_ROW = 128


class Priors:
    def __init__(self, lens: Lens, physics: Physics, model: HaloModel) -> None:
        self._lens, self._physics, self._model = lens, physics, model
        self._check_fixed()
        self.parameters = {name: box for name, box in model.parameters.items() if name not in physics.fixed}
        self._proposal = make_proposal(self.parameters, physics.proposal == "focused")
        self._host = Host(lens)
        self._key = [physics.seed, *hashlib.sha256(lens.name.encode()).digest()[:8]]
        source_distance_pc = 1e6 * PLANCK18.comoving_distance_mpc(lens.z_source) / (1 + lens.z_source)
        self._arcsec_per_pc = ARCSEC_PER_RADIAN / source_distance_pc

    def _uniform_nuisances(self) -> Bounds:
        lens, second = self._lens, self._lens.source.second_component
        ranges = {
            "gamma": SLOPE_RANGE,
            "shear": lens.shear,
            "a4": A4_RANGE,
            "source_fwhm_pc": lens.source.fwhm_pc,
        }
        return ranges | {f"second_{name}": bounds for name, bounds in second or ()}

    def _check_fixed(self) -> None:
        allowed = {**self._model.parameters, **self._model.nuisances, **self._uniform_nuisances()}
        allowed |= {"gamma": (1.5, 2.5), "shear": (0, 0.8), "a4": (-0.1, 0.1), "source_fwhm_pc": (0.1, 500)}
        for name, value in self._physics.fixed.items():
            if name not in allowed:
                raise QuadpkError(f"{name} is not a parameter that can be fixed. {suggestion(name, allowed)}")
            low, high = allowed[name]
            if not low <= value <= high:
                raise QuadpkError(f"{name} = {value} is outside its range, {low} to {high}.")

    def draw(self, rows: range) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The bank's columns for these rows, and the same draws as the kernel's records."""
        raw = (
            np.random.PCG64DXSM(self._key)
            .advance(rows.start * _DRAWS_PER_ROW)
            .random_raw((len(rows), _DRAWS_PER_ROW))
        )
        uniforms = (np.ascontiguousarray(raw[:, _SEED_DRAWS:].T) >> 12) * 2.0**-52 + 2.0**-53
        draws = np.zeros(len(rows), DRAW)
        draws["seed"] = raw[:, :_SEED_DRAWS].view(np.int32)
        columns = self._halo_parameters(uniforms[: _MAX_HALO_PARAMETERS + 1])
        supply = iter(uniforms[_MAX_HALO_PARAMETERS + 1 :])
        columns |= self._geometry(supply, draws)
        for name, bounds in {**self._uniform_nuisances(), **self._model.nuisances}.items():
            columns[name] = uniform(next(supply), bounds)
        columns |= {name: np.full(len(rows), value) for name, value in self._physics.fixed.items()}
        for name in ("gamma", "shear", "a4"):
            draws[name] = columns[name]
        draws["series"] = epl_series(columns["gamma"])
        self._set_source(columns, draws)
        self._host.describe(columns["log10_host_mass"], draws)
        return columns, draws

    def _halo_parameters(self, uniforms: np.ndarray) -> dict[str, np.ndarray]:
        values = self._proposal.draw(uniforms[0], uniforms[1 : len(self.parameters) + 1].T)
        columns = dict.fromkeys(self._model.parameters, np.empty(0)) | dict(zip(self.parameters, values.T))
        return columns | {"log_proposal": self._proposal.log_density(values)}

    def _geometry(self, supply: Iterator[np.ndarray], draws: np.ndarray) -> dict[str, np.ndarray]:
        """The redshift, host, images, solver's starts and satellites."""
        lens, u, photometric = self._lens, next(supply), self._lens.z_lens_distribution
        draws["z_lens"] = (
            piecewise_linear(u, photometric.z, photometric.density) if photometric else lens.z_lens
        )
        draws["z_source"], draws["cone_radius"] = lens.z_source, 3 * lens.einstein_radius
        host_mass = normal(next(supply), lens.log10_host_mass.mean, lens.log10_host_mass.sd)
        columns = {"z_lens": draws["z_lens"], "log10_host_mass": host_mass}
        for i, image in enumerate(lens.images):
            for axis, measured in (("x", image.x), ("y", image.y)):
                drawn = normal(next(supply), measured, image.position_sd)
                columns[f"{axis}_{i + 1}"] = draws[f"image_{axis}"][:, i] = drawn
            is_paper = self._physics.position_tolerance == "paper"
            draws["position_tolerance"][:, i] = (
                PAPER_TOLERANCE_ARCSEC if is_paper else TOLERANCE_IN_SD * image.position_sd
            )

        separations = sorted(np.hypot(a.x - b.x, a.y - b.y) for a, b in combinations(lens.images, 2))
        draws["starts"][:, :, 0] = (separations[-1] + separations[-2]) / 4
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
                ),
            }.items():
                columns[f"satellite_{i + 1}_{name}"] = draws[f"satellite_{name}"][:, i] = drawn
        return columns

    def _set_source(self, columns: Columns, draws: np.ndarray) -> None:
        sigma = columns["source_fwhm_pc"] * self._arcsec_per_pc / FWHM_PER_SIGMA
        draws["source_count"], draws["source_sigma"][:, 0], draws["source_share"][:, 0] = 1, sigma, 1
        if self._lens.source.second_component:
            flux_ratio = columns["second_peak_brightness_ratio"] * columns["second_size_ratio"] ** 2
            draws["source_count"], draws["source_sigma"][:, 1] = 2, sigma * columns["second_size_ratio"]
            draws["source_offset_y"][:, 1] = columns["second_offset_pc"] * self._arcsec_per_pc
            draws["source_share"][:, 0], draws["source_share"][:, 1] = (
                1 / (1 + flux_ratio),
                flux_ratio / (1 + flux_ratio),
            )
        # A telescope's resolution, plus a source's 4σ edge stretched 25 times.
        draws["aperture"] = 0.1 + 25 * (4 * sigma + draws["source_offset_y"][:, 1])
