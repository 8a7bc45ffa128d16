"""Reading a halo model's tables.

They are power laws between their seventeen mass nodes, so the sixteen bins fill one `Lanes`.
"""

import numpy as np

from quadpk.simulate.kernel.constants import KERNEL_LOG_MASSES, REDSHIFT_NODES
from quadpk.simulate.kernel.interface import NODES
from quadpk.simulate.kernel.simd.inner_functions import inlined
from quadpk.simulate.kernel.simd.lanes import Lanes, integer, load, look_up, single

LOG_MASS_STEPS = KERNEL_LOG_MASSES[:, 1] - KERNEL_LOG_MASSES[:, 0]
LAST_ROW = len(REDSHIFT_NODES) - 2  # that has another after it


@inlined
def at_redshift(table: np.ndarray, position: float) -> tuple[Lanes, Lanes]:
    """A (redshift, mass) table at one redshift: its value at each bin's start, and its rise over the bin."""
    row = min(int(position), LAST_ROW)
    start, share = row * NODES, position - row
    left = load(table, start) * (1 - share) + load(table, start + NODES) * share
    return left, load(table, start + 1) * (1 - share) + load(table, start + NODES + 1) * share - left


@inlined
def at_mass(left: Lanes, rise: Lanes, mass_node: Lanes) -> Lanes:
    index = integer(mass_node)
    return look_up(left, index) + (mass_node - single(index)) * look_up(rise, index)


@inlined
def row_at_mass(table: np.ndarray, row: int, mass_node: Lanes) -> Lanes:
    left = load(table, row * NODES)
    return at_mass(left, load(table, row * NODES + 1) - left, mass_node)
