"""One row of a bank, rebuilt in full."""

from typing import Any

import numpy as np

from quadpk.banks.bank import SIMULATOR_VERSION, Bank
from quadpk.errors import QuadpkError
from quadpk.models.halo_model import HaloModel
from quadpk.theory.families import Family

from .sightline import Sightline
from .simulator import Simulator


class Realization(Sightline):
    """One row with every halo: its `planes`, `clusters`, `images`, `source` and `magnifications`."""

    def to_lenstronomy(self) -> tuple[Any, list[dict[str, float]]]:
        """A multi-plane `LensModel` and its kwargs. Needs the `lenstronomy` extra."""
        from quadpk.simulate.reference.to_lenstronomy import lens_model

        return lens_model(self)


def realization(simulator: Simulator, row: int | np.ndarray) -> Realization:
    return Realization.simulated(simulator.lens, simulator.priors, simulator.distances, row)


def rebuild_row(bank: Bank, row: int, family: Family | HaloModel | None = None) -> Realization:
    """The realization behind row number `row` of `bank`, from its seed.

    A bank of your own family or halo model needs that again, as `family`.
    """
    if row < 0:
        raise QuadpkError(f"Rows are numbered from 0, so there is no row {row}.")
    if bank.simulator_version != SIMULATOR_VERSION:
        raise QuadpkError(
            f"{bank.folder}: another version of the simulator made it, so its rows cannot be rebuilt."
        )
    return realization(Simulator(bank.lens, bank.physics, bank.physics.halos(family)), row)
