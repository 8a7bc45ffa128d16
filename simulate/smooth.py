"""A lens without halos: what its smooth models look like, and where its satellites really are."""

from functools import cache

import numpy as np

from quadpk.errors import QuadpkError
from quadpk.lenses.lens import Lens
from quadpk.models.halo_model import NO_HALOS
from quadpk.settings import Physics
from quadpk.simulate.reference.twin import Reference

from .realization import realization
from .simulator import Simulator

_CORRECTION_ROUNDS, _CORRECTION_ROWS = 4, 40


def smooth_simulator(lens: Lens) -> Simulator:
    no_multipoles = ["a4"] if lens.macromodel.multipoles == "aligned" else ["a1", "a3", "a4"]
    return Simulator(lens, Physics(fixed=NO_HALOS | dict.fromkeys(no_multipoles, 0.0)))


def with_true_satellites(lens: Lens) -> Lens:
    """Move each satellite that is seen through the lens to where its light really starts.

    The median over smooth models is used for every realization. Those models depend on the
    satellite's own position, so this is iterated.
    """
    return _corrected(lens.model_dump_json())


@cache
def _corrected(lens_json: str) -> Lens:
    lens = Lens.model_validate_json(lens_json)
    seen = {i: complex(s.x, s.y) for i, s in enumerate(lens.satellites) if s.position == "observed"}
    true = dict(seen)
    for round_number in range(_CORRECTION_ROUNDS + 1):
        moved = [
            s.model_copy(update={"x": true[i].real, "y": true[i].imag, "position": "lensing-corrected"})
            if i in seen
            else s
            for i, s in enumerate(lens.satellites)
        ]
        lens = lens.model_copy(update={"satellites": moved})
        if round_number < _CORRECTION_ROUNDS:
            true = _traced_back(lens, seen)
    return lens


def _traced_back(lens: Lens, seen: dict[int, complex]) -> dict[int, complex]:
    simulator = smooth_simulator(lens)
    rows = [row for index in range(_CORRECTION_ROWS) if (row := realization(simulator, index)).solved]
    if not rows:
        raise QuadpkError(
            f"{lens.name}: no smooth model fits its images, so its satellites' positions cannot be corrected. "
            "Check its file with `quadpk lenses`."
        )
    true = {}
    for i, position in seen.items():
        landings = np.concatenate(
            [
                Reference(row).shoot(
                    np.array([position]), row.result["macromodel"], row.draw["satellite_z"][i]
                )
                for row in rows
            ]
        )
        true[i] = complex(round(np.median(landings.real), 3), round(np.median(landings.imag), 3))
    return true
