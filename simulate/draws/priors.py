"""Everything about a realization that is drawn before its halos, in the order that uses up a row's uniforms."""

from functools import cached_property

import numpy as np

from quadpk.arrays import Columns
from quadpk.lenses.lens import Galaxy, Lens
from quadpk.models.distributions import normal
from quadpk.models.halo_model import HaloModel
from quadpk.models.q_s import NO_HALOS
from quadpk.physics import Physics
from quadpk.simulate.kernel.interface import DRAW, E1, E2
from quadpk.theory.parameters import MAX_PARAMETERS
from quadpk.theory.terms import THEORY_TERMS

from .chance import CHANCE, UNIFORMS_PER_ROW, chance_of, stream_key
from .galaxy import MainGalaxy
from .geometry import draw_images, draw_redshift, draw_satellites
from .halo_parameters import HaloParameters
from .host import Host
from .nuisances import check_fixed, nuisance_priors
from .source import Source

# The halo parameters' uniforms: one picks a kernel of the proposal, then a family's and Σ_sub, and last theory's terms.
_FIRST_OTHER = MAX_PARAMETERS + 2
_OF_HALO_PARAMETERS = np.r_[:_FIRST_OTHER, -len(THEORY_TERMS) : 0]


def smooth_physics(lens: Lens, galaxy: Galaxy = "weighted") -> Physics:
    """No halos, and no multipoles."""
    is_aligned = galaxy == "gilman2022" or lens.macromodel.multipoles == "aligned"
    return Physics(
        galaxy=galaxy, fixed=NO_HALOS | dict.fromkeys(["a4"] if is_aligned else ["a1", "a3", "a4"], 0.0)
    )


class Priors:
    def __init__(self, galaxy: MainGalaxy, physics: Physics, model: HaloModel) -> None:
        self.galaxy, self.model, self.physics = galaxy, model, physics
        self.lens = lens = galaxy.lens
        if any(satellite.position == "observed" for satellite in lens.satellites):
            raise ValueError(f"{lens.name}: its satellites must first go through `with_true_satellites`.")
        self._nuisances = nuisance_priors(lens, galaxy, model)
        check_fixed(
            physics.fixed, model, self._nuisances, ["shear", "axis_ratio"] * (physics.galaxy == "weighted")
        )
        self.halo_parameters = HaloParameters(model, physics)
        self.parameters = self.halo_parameters.varied
        self._host, self._source = Host(lens, physics.subhalos), Source(lens)
        self.key = stream_key(physics.seed, lens.name)

    def chance(self, rows: range) -> np.ndarray:
        return chance_of(self.key, rows)

    def draw(
        self, rows: range | np.ndarray, given: Columns | None = None
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The bank's columns, and the same draws as the kernel's records. `given` ones are kept."""
        lens, chance = self.lens, self.chance(rows) if isinstance(rows, range) else rows
        uniforms, draws = chance["uniforms"].T.copy(), np.zeros(len(chance), DRAW)
        draws["seed"], draws["shifts"] = chance["seed"], chance["shifts"]
        draws["merges"] = self.physics.far_halos == "merged"
        self.galaxy.tilt(uniforms, draws)
        columns = {"row": chance["row"]} | self.halo_parameters.draw(uniforms[_OF_HALO_PARAMETERS])
        supply = iter(uniforms[_FIRST_OTHER : -len(THEORY_TERMS)])
        columns |= draw_redshift(lens, supply, draws)
        columns["log10_host_mass"] = normal(next(supply), lens.log10_host_mass.mean, lens.log10_host_mass.sd)
        columns |= draw_images(lens, self.physics.position_tolerance, supply, draws)
        self.galaxy.draw_starts(supply, draws)
        columns |= draw_satellites(lens, supply, draws)
        columns |= {name: prior.quantile(next(supply)) for name, prior in self._nuisances.items()}
        columns |= {name: np.full(len(chance), value) for name, value in self.physics.fixed.items()}
        columns |= given or {}
        self.galaxy.describe(columns, draws)
        self._source.describe(columns, draws)
        columns |= self._host.describe(columns["log10_host_mass"], supply, draws)
        return columns, draws

    @cached_property
    def _probes(self) -> tuple[Columns, np.ndarray]:
        """A row of middling uniforms, and then one with each of them changed."""
        probes = np.zeros(1 + UNIFORMS_PER_ROW, CHANCE)
        probes["uniforms"] = 0.5 + 0.1 * np.eye(1 + UNIFORMS_PER_ROW, UNIFORMS_PER_ROW, -1)
        return self.draw(probes)

    @cached_property
    def drawn_uniforms(self) -> np.ndarray:
        """Those of the images, the source and all that is drawn of the galaxies."""
        of_halos = {
            "z_lens",
            "log10_host_mass",
            "log_proposal",
            *self.model.parameters,
            *self.model.nuisances,
        }
        changes = [
            x[1:] != x[0]
            for name, x in self._probes[0].items()
            if name not in {*of_halos, "host_concentration"}
        ]
        return np.flatnonzero(np.any(changes, axis=0))

    @cached_property
    def smooth_uniforms(self) -> np.ndarray:
        """Those that a realization follows smoothly. One that changes how many halos there are redraws them all."""
        starts = self._probes[1]["starts"][:, 0, [E1, E2]]
        along_line = np.flatnonzero(
            (starts[1:] != starts[0]).any(axis=1) & (self.physics.galaxy == "weighted")
        )
        return np.union1d(self.drawn_uniforms, along_line)
