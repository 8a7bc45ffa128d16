"""Which random stream each kind of draw reads."""

from typing import NamedTuple

from quadpk.simulate.kernel.simd.inner_functions import inlined
from quadpk.simulate.kernel.simd.lanes import Record
from quadpk.simulate.kernel.simd.randomness import seed_stream


class Streams(NamedTuple):
    counts: Record
    masses: Record
    places: Record
    infall: Record
    orbits: Record
    concentrations: Record
    clusters: Record


@inlined
def open_streams(scene: Record, draw: Record) -> Streams:
    """All share one, on which the rows of existing banks depend. A new kind of draw should get its own."""
    shared = scene.streams[0]
    seed_stream(shared, draw.seed)
    return Streams(shared, shared, shared, shared, shared, shared, shared)
