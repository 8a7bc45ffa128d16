"""Running the kernel on a batch of rows."""

import threading
from typing import NamedTuple

import numpy as np

from quadpk.arrays import Columns
from quadpk.errors import QuadpkError
from quadpk.simulate.draws.priors import Priors
from quadpk.simulate.kernel.entry import Scene, realize
from quadpk.simulate.kernel.interface import RESULT

from .compiling import ensure_cached
from .scene import new_scene

MAX_HALOS = 50_000_000  # 44 bytes each, and 40 more while their properties are kept
_FIRST_CAPACITY = 100_000
_memory = threading.local()  # one scene for each thread, whatever the lens


class Batch(NamedTuple):
    columns: Columns
    draws: np.ndarray
    results: np.ndarray
    scene: Scene  # of the last row, until this thread's next batch


def run_batch(
    priors: Priors,
    distances: np.ndarray,
    rows: range | np.ndarray,
    given: Columns | None = None,
    *,
    keeps_drawn: bool = False,
) -> Batch:
    """Images are in the lens file's order. `keeps_drawn` leaves the halos' properties in the scene."""
    ensure_cached()
    lens, (columns, draws) = priors.lens, priors.draw(rows, given)
    tables = priors.model.tables(columns).for_kernel(priors.physics.subhalos)
    results, done = np.zeros(len(rows), RESULT), 0
    scene = getattr(_memory, "scene", None) or new_scene(_FIRST_CAPACITY)
    while True:
        rest = [array[done:] for array in (draws, *tables, results)]
        done += realize(scene, distances, *rest, keeps_drawn)
        if done == len(rows):
            break
        needed = int(results["halo_count"][done])
        if needed > MAX_HALOS:
            raise QuadpkError(
                f"{lens.name}: row {columns['row'][done]} has {needed:,} halos, and the limit is "
                f"{MAX_HALOS:,}. Check the lens's einstein_radius and log10_host_mass."
            )
        scene = new_scene(int(1.1 * needed))
    _memory.scene = scene
    columns |= priors.galaxy.solved_columns(draws, results)
    if lens.image_order != [0, 1, 2, 3]:
        _reorder_images(draws, results, np.argsort(lens.image_order))
    return Batch(columns, draws, results, scene)


def _reorder_images(draws: np.ndarray, results: np.ndarray, order: np.ndarray) -> None:
    for records, own in ((draws, ["position_tolerance"]), (results, ["mu", "halo_free_mu"])):
        for name in ("image_x", "image_y", *own):
            records[name] = records[name][:, order]
