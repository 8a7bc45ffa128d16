"""One lens's simulator: row numbers in, bank columns out."""

import threading
from typing import NamedTuple

import numpy as np

from ..bank import MAGNIFICATIONS
from ..errors import QuadpkError
from ..halo_model import Columns, HaloModel, PowerLawHalos
from ..lens import Lens
from ..settings import Physics
from ..theory.cosmology import PLANCK18
from .kernel import Scene, ensure_cached, new_scene, realize
from .planes import distance_table
from .priors import Priors
from .records import MACROMODEL, RESULT, Outcome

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
        self.model = model or PowerLawHalos(physics.concentration_law)
        self.priors = Priors(lens, physics, self.model)
        self.distances = distance_table(PLANCK18, lens.z_source)
        ensure_cached()

    def run(self, rows: range) -> Batch:
        columns, draws = self.priors.draw(rows)
        tables = self.model.tables(columns)
        results, done = np.zeros(len(rows), RESULT), 0
        scene = getattr(_memory, "scene", None) or new_scene(_FIRST_CAPACITY)
        while True:
            done += realize(
                scene, self.distances, draws[done:], *(table[done:] for table in tables), results[done:]
            )
            if done == len(rows):
                _memory.scene = scene
                return Batch(columns, draws, results, scene)
            needed = int(results["halo_count"][done])
            if needed > MAX_HALOS:
                raise QuadpkError(
                    f"{self.lens.name}: row {rows[done]} has {needed:,} halos, and the limit is {MAX_HALOS:,}. "
                    "Check the lens's einstein_radius and log10_host_mass."
                )
            scene = new_scene(int(1.1 * needed))

    def columns(self, rows: range) -> dict[str, np.ndarray]:
        drawn, draws, results, _ = self.run(rows)
        shift = np.hypot(results["image_x"] - draws["image_x"], results["image_y"] - draws["image_y"])
        measured = {
            **dict(zip(MAGNIFICATIONS, results["mu"].T)),
            **drawn,
            **dict(zip(MACROMODEL, results["macromodel"].T)),
            **{name: results[name] for name in ("source_x", "source_y", "scatter")},
            "image_shift": shift.max(axis=1),
        }
        measured["shear_angle"] = measured["shear_angle"] % np.pi
        return {
            "row": np.arange(rows.start, rows.stop),
            **{name: drawn[name] for name in self.model.parameters},
            "solved": results["outcome"] <= Outcome.WITHIN_TOLERANCE,
            "outcome": results["outcome"].astype(np.int8),
            "halo_count": results["halo_count"].astype(np.int32),
            **{
                name: x.astype(np.float32)
                for name, x in measured.items()
                if name not in self.model.parameters
            },
        }
