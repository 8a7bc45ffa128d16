"""Where satellites that are seen through the lens really are."""

from functools import cache

import numpy as np

from quadpk.errors import QuadpkError
from quadpk.lenses.lens import Galaxy, Lens
from quadpk.simulate.draws.priors import smooth_physics
from quadpk.simulate.reference.twin import Reference
from quadpk.theory.cosmology import PLANCK18

from .distances import distance_table
from .line_search import priors_of
from .sightline import Sightline

_CORRECTION_ROUNDS, _CORRECTION_ROWS = 4, 40


def with_true_satellites(lens: Lens, galaxy: Galaxy) -> Lens:
    """Move each satellite that is seen through the lens to where its light really starts.

    The median over smooth models is used for every realization. Those models depend on the
    satellite's own position, so this is iterated.
    """
    is_any_observed = any(satellite.position == "observed" for satellite in lens.satellites)
    return _corrected(lens.model_dump_json(), galaxy) if is_any_observed else lens


@cache
def _corrected(lens_json: str, galaxy: Galaxy) -> Lens:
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
            true = _traced_back(lens, galaxy, seen)
    return lens


def _traced_back(lens: Lens, galaxy: Galaxy, seen: dict[int, complex]) -> dict[int, complex]:
    physics = smooth_physics(lens, galaxy)
    priors, distances = priors_of(lens, physics, physics.halos()), distance_table(PLANCK18, lens.z_source)
    every_row = (Sightline.simulated(lens, priors, distances, index) for index in range(_CORRECTION_ROWS))
    rows = [row for row in every_row if row.solved]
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
