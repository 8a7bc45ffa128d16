"""A lens's smooth models, and what they tell of its bank."""

from quadpk.lenses.lens import Lens
from quadpk.models.halo_model import HaloModel
from quadpk.simulate.draws.priors import smooth_physics
from quadpk.theory.parameters import refuse_taken

from .simulator import Simulator


def smooth_simulator(lens: Lens) -> Simulator:
    return Simulator(lens, smooth_physics(lens))


def refuse_names_of_columns(model: HaloModel, lens: Lens) -> None:
    """A halo parameter would replace, or be replaced by, any other column of the same name."""
    simulator = smooth_simulator(lens)
    taken = simulator.columns(range(1)).keys() - {*simulator.model.parameters, *simulator.model.nuisances} | {
        "host_concentration"
    }
    refuse_taken(model.name, [*model.parameters, *model.nuisances], taken, f"a column of {lens.name}'s bank")
