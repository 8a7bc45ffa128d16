"""One lens's simulator: row numbers in, bank columns out."""

import numpy as np

from quadpk.arrays import Columns
from quadpk.banks.bank import MAGNIFICATIONS
from quadpk.lenses.lens import Lens
from quadpk.models.halo_model import HaloModel
from quadpk.physics import Physics
from quadpk.simulate.kernel.interface import Outcome
from quadpk.theory.cosmology import PLANCK18

from .batch import Batch, run_batch
from .distances import distance_table
from .line_search import priors_of
from .satellites import with_true_satellites


class Simulator:
    """Safe to share between threads: the kernel releases the GIL, and each thread has its own memory."""

    def __init__(self, lens: Lens, physics: Physics, model: HaloModel | None = None) -> None:
        self.lens = lens = lens.under(physics.galaxy)
        self.model = model or physics.halos()
        self.priors = priors_of(with_true_satellites(lens, physics.galaxy), physics, self.model)
        self.distances = distance_table(PLANCK18, lens.z_source)

    def run(self, rows: range | np.ndarray, given: Columns | None = None) -> Batch:
        """From row numbers or `CHANCE` records. `given` columns replace the draws of the same name."""
        return run_batch(self.priors, self.distances, rows, given)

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
