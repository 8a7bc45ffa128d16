"""Everything about a realization that is drawn before its halos, in the order that uses up a row's uniforms."""

from functools import cached_property

import numpy as np

from quadpk.arrays import Columns
from quadpk.errors import QuadpkError
from quadpk.lenses.lens import Lens
from quadpk.models.distributions import normal
from quadpk.models.halo_model import HaloModel
from quadpk.models.q_s import NO_HALOS
from quadpk.physics import Physics
from quadpk.simulate.kernel.interface import DRAW
from quadpk.theory.parameters import MAX_PARAMETERS

from .chance import CHANCE, UNIFORMS_PER_ROW, chance_of, stream_key
from .galaxy import draw_starts, set_galaxy
from .geometry import draw_images, draw_redshift, draw_satellites
from .halo_parameters import HaloParameters
from .host import Host
from .nuisances import check_fixed, nuisance_priors
from .source import Source

_MAX_HALO_PARAMETERS = MAX_PARAMETERS + 1  # a family's, and Σ_sub


def smooth_physics(lens: Lens) -> Physics:
    """No halos, and no multipoles."""
    amplitudes = ["a4"] if lens.macromodel.multipoles == "aligned" else ["a1", "a3", "a4"]
    return Physics(fixed=NO_HALOS | dict.fromkeys(amplitudes, 0.0))


class Priors:
    def __init__(self, lens: Lens, physics: Physics, model: HaloModel) -> None:
        self.lens, self.model, self._physics = lens, model, physics
        if lens.shear is None and lens.macromodel.axis_ratio is None:
            raise QuadpkError(f"{lens.name}: shear: is not given. `quadpk lenses FILE` proposes a range.")
        if any(satellite.position == "observed" for satellite in lens.satellites):
            raise ValueError(f"{lens.name}: its satellites must first go through `with_true_satellites`.")
        self._nuisances = nuisance_priors(lens, model)
        check_fixed(physics.fixed, model, self._nuisances)
        self.halo_parameters = HaloParameters(model, physics)
        self.parameters = self.halo_parameters.varied
        self._host, self._source = Host(lens), Source(lens)
        self.key = stream_key(physics.seed, lens.name)

    def chance(self, rows: range) -> np.ndarray:
        return chance_of(self.key, rows)

    def draw(
        self, rows: range | np.ndarray, given: Columns | None = None
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The bank's columns, and the same draws as the kernel's records. `given` ones are kept."""
        lens, chance = self.lens, self.chance(rows) if isinstance(rows, range) else rows
        uniforms, draws = np.ascontiguousarray(chance["uniforms"].T), np.zeros(len(chance), DRAW)
        draws["seed"], draws["shifts"] = chance["seed"], chance["shifts"]
        columns = {"row": chance["row"]} | self.halo_parameters.draw(uniforms[: _MAX_HALO_PARAMETERS + 1])
        supply = iter(uniforms[_MAX_HALO_PARAMETERS + 1 :])
        columns |= draw_redshift(lens, supply, draws)
        columns["log10_host_mass"] = normal(next(supply), lens.log10_host_mass.mean, lens.log10_host_mass.sd)
        columns |= draw_images(lens, self._physics.position_tolerance, supply, draws)
        draw_starts(lens, supply, draws)
        columns |= draw_satellites(lens, supply, draws)
        columns |= {name: prior.quantile(next(supply)) for name, prior in self._nuisances.items()}
        columns |= {name: np.full(len(chance), value) for name, value in self._physics.fixed.items()}
        columns |= given or {}
        set_galaxy(lens, columns, draws)
        self._source.describe(columns, draws)
        self._host.describe(columns["log10_host_mass"], draws)
        return columns, draws

    @cached_property
    def smooth_uniforms(self) -> np.ndarray:
        """Those that a realization follows smoothly. One that changes how many halos there are redraws them all."""
        probes = np.zeros(1 + UNIFORMS_PER_ROW, CHANCE)
        probes["uniforms"] = 0.5 + 0.1 * np.eye(1 + UNIFORMS_PER_ROW, UNIFORMS_PER_ROW, -1)
        of_halos = {
            "z_lens",
            "log10_host_mass",
            "log_proposal",
            *self.model.parameters,
            *self.model.nuisances,
        }
        changes = [x[1:] != x[0] for name, x in self.draw(probes)[0].items() if name not in of_halos]
        return np.flatnonzero(np.any(changes, axis=0))
