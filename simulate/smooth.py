"""A lens's smooth models."""

from quadpk.lenses.lens import Lens
from quadpk.simulate.draws.priors import smooth_physics

from .simulator import Simulator


def smooth_simulator(lens: Lens) -> Simulator:
    return Simulator(lens, smooth_physics(lens))
