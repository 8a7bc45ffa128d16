"""Likelihoods of fluxes that were never observed, from the neural density alone: for mocks and forecasts.

A mock keeps its lens's relative errors. In log ratios that only shifts the measurement's density,
so its quadrature nodes are fitted once.
"""

from collections.abc import Mapping, Sequence

import jax
import numpy as np

from quadpk.arrays import Array
from quadpk.emulator.kinds.error_quadrature import FAINTEST, error_nodes
from quadpk.emulator.kinds.mean_weight import log_mean_weight
from quadpk.errors import QuadpkError
from quadpk.lenses.lens import Lens, Photometry
from quadpk.lenses.measurement import Measurement

from .likelihood import Emulator, density_arrays


def with_precision(lens: Lens, precision: float) -> Lens:
    """With that relative error on each of its measured ratios, independently."""
    reference, *others = lens.photometry.labels
    photometry = Photometry(
        reference=reference,
        values=dict(zip(others, Measurement(lens).ratios)),
        relative_sd=dict.fromkeys(others, precision),
    )
    return lens.model_copy(update={"photometry": photometry})


class MockLens:
    def __init__(self, emulator: Emulator, precision: float | None = None) -> None:
        if not emulator.has_density:
            raise QuadpkError(f"{emulator.lens.name}: its imported bank gave no density for other fluxes.")
        self.measurement = Measurement(
            with_precision(emulator.lens, precision) if precision else emulator.lens
        )
        self.arrays = density_arrays(emulator.arrays)
        if precision:
            self.arrays |= {name: x.astype(np.float32) for name, x in error_nodes(self.measurement).items()}

    def observe(self, log_mu: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The logarithms of the measured ratios, with noise. Noise that would hide an image is drawn again."""
        measured = self.measurement.ratios
        factors = np.zeros((len(log_mu), len(measured)))
        while (again := (factors < FAINTEST).any(axis=1)).any():
            factors[again] = (
                self.measurement.noisy_ratios(np.tile(np.log(measured), (again.sum(), 1)), rng) / measured
            )
        return self.measurement.log_ratios(log_mu) + np.log(factors)

    def node_centres(self, observed_log_ratios: np.ndarray) -> np.ndarray:
        """What `log_likelihood` needs to know of each observation."""
        shift = np.zeros((len(observed_log_ratios), 4))
        shift[:, self.measurement.images[1:]] = observed_log_ratios - np.log(self.measurement.ratios)
        moved = np.einsum("nij,mj->mni", self.arrays["node_whitening"], shift[:, 1:] - shift[:, :1])
        return (self.arrays["node_centre"] + moved).astype(np.float32)


def log_likelihood(arrays: Mapping[str, Array], node_centres: Array, unit: Array) -> Array:
    """Up to a constant for each observation."""
    return log_mean_weight({**arrays, "node_centre": node_centres}, unit)


def stacked(lenses: Sequence[MockLens]) -> Mapping[str, Array]:
    return jax.tree.map(lambda *arrays: np.stack(arrays), *(lens.arrays for lens in lenses))
