"""One lens's simulator: row numbers in, bank columns out."""

import threading
from typing import NamedTuple

import numpy as np

from quadpk.arrays import Columns
from quadpk.banks.bank import MAGNIFICATIONS
from quadpk.errors import QuadpkError
from quadpk.lenses.lens import Lens
from quadpk.models.halo_model import HaloModel
from quadpk.settings import Physics
from quadpk.simulate.draws.priors import Priors
from quadpk.simulate.kernel.entry import Scene, realize
from quadpk.simulate.kernel.interface import MACROMODEL, RESULT, Outcome
from quadpk.theory.cosmology import PLANCK18

from .compiling import ensure_cached
from .distances import distance_table
from .scene import new_scene

MAX_HALOS = 15_000_000  # 44 bytes each
_FIRST_CAPACITY = 100_000
_memory = threading.local()  # one scene for each thread, whatever the lens


class Batch(NamedTuple):
    columns: Columns
    draws: np.ndarray
    results: np.ndarray
    scene: Scene  # of the last row, until this thread's next batch


class Simulator:
    """Safe to share between threads: the kernel releases the GIL, and each thread has its own memory."""

    def __init__(self, lens: Lens, physics: Physics, model: HaloModel | None = None) -> None:
        self.lens = lens
        self.model = model or physics.halos()
        if any(satellite.position == "observed" for satellite in lens.satellites):
            from .smooth import with_true_satellites  # it runs simulators of its own

            lens = with_true_satellites(lens)
        self.priors = Priors(lens, physics, self.model)
        self.distances = distance_table(PLANCK18, lens.z_source)

    def run(self, rows: range | np.ndarray, given: Columns | None = None) -> Batch:
        """From row numbers or `CHANCE` records. `given` columns replace the draws of the same name.

        Images are in the lens file's order.
        """
        ensure_cached()
        columns, draws = self.priors.draw(rows, given)
        tables = self.model.tables(columns)
        results, done = np.zeros(len(rows), RESULT), 0
        scene = getattr(_memory, "scene", None) or new_scene(_FIRST_CAPACITY)
        while True:
            done += realize(
                scene, self.distances, draws[done:], *(table[done:] for table in tables), results[done:]
            )
            if done == len(rows):
                _memory.scene = scene
                if self.lens.image_order != [0, 1, 2, 3]:
                    _reorder_images(draws, results, np.argsort(self.lens.image_order))
                return Batch(
                    {**columns, **_solved_macromodel(self.lens, draws, results)}, draws, results, scene
                )
            needed = int(results["halo_count"][done])
            if needed > MAX_HALOS:
                raise QuadpkError(
                    f"{self.lens.name}: row {columns['row'][done]} has {needed:,} halos, and the limit is "
                    f"{MAX_HALOS:,}. Check the lens's einstein_radius and log10_host_mass."
                )
            scene = new_scene(int(1.1 * needed))

    def columns(self, rows: range | np.ndarray, given: Columns | None = None) -> dict[str, np.ndarray]:
        drawn, draws, results, _ = self.run(rows, given)
        shift = np.hypot(results["image_x"] - draws["image_x"], results["image_y"] - draws["image_y"])
        measured = {
            **dict(zip(MAGNIFICATIONS, results["mu"].T)),
            **drawn,
            **{name: results[name] for name in ("source_x", "source_y", "scatter")},
            "image_shift": shift.max(axis=1),
        }
        return {
            "row": drawn["row"],
            **{name: drawn[name] for name in self.model.parameters},
            "solved": results["outcome"] <= Outcome.WITHIN_TOLERANCE,
            "outcome": results["outcome"].astype(np.int8),
            "halo_count": results["halo_count"].astype(np.int32),
            **{
                name: x.astype(np.float32)
                for name, x in measured.items()
                if name not in ("row", *self.model.parameters)
            },
        }


def _reorder_images(draws: np.ndarray, results: np.ndarray, order: np.ndarray) -> None:
    for records, last in ((draws, "position_tolerance"), (results, "mu")):
        for name in ("image_x", "image_y", last):
            records[name] = records[name][:, order]


def _solved_macromodel(lens: Lens, draws: np.ndarray, results: np.ndarray) -> dict[str, np.ndarray]:
    """As lenstronomy defines it."""
    columns = dict(zip(MACROMODEL, results["macromodel"].T))
    if lens.macromodel.axis_ratio:
        shear, angle = columns["e1"] + 1j * columns["e2"], columns["shear_angle"]
        columns["e1"], columns["e2"] = draws["ellipticity"] * [np.cos(2 * angle), np.sin(2 * angle)]
        columns |= {
            "shear_angle": np.angle(shear) / 2,
            "shear": abs(shear),
            "position_angle": angle % (2 * np.pi),
        }
    return columns | {"shear_angle": columns["shear_angle"] % np.pi}
