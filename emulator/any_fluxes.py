"""Likelihoods of fluxes that were never observed, from the neural density alone: for mocks and forecasts.

A mock keeps its lens's relative errors. In log ratios that only shifts the measurement's density,
so its quadrature nodes are fitted once.
"""

import jax
import numpy as np

from quadpk.arrays import Array
from quadpk.emulator.kinds.error_quadrature import FAINTEST, error_nodes
from quadpk.emulator.kinds.mean_weight import log_mean_weight
from quadpk.emulator.kinds.parts import ErrorNodes, Network
from quadpk.errors import QuadpkError
from quadpk.lenses.lens import Lens, Photometry
from quadpk.lenses.measurement import Measurement

from .likelihood import Emulator
from .outliers import blurred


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
        network, nodes, *_ = emulator.fit
        if network is None or nodes is None:
            raise QuadpkError(f"{emulator.lens.name}: its imported bank gave no density for other fluxes.")
        self.measurement = Measurement(
            with_precision(emulator.lens, precision) if precision else emulator.lens
        )
        self.network, self.nodes = network, error_nodes(self.measurement) if precision else nodes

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
        moved = np.einsum("nij,mj->mni", self.nodes.whitening, shift[:, 1:] - shift[:, :1])
        return (self.nodes.centre + moved).astype(np.float32)

    def log_outliers(self, node_centres: np.ndarray, lcdm_unit: np.ndarray) -> np.ndarray:
        """ln L_out of each observation, with the constant that `log_likelihood` has."""
        nodes = blurred(self.nodes._replace(centre=node_centres))
        return np.asarray(
            of_each_observation(self.network, nodes, nodes.centre, lcdm_unit.astype(np.float32))
        )


def log_likelihood(network: Network, nodes: ErrorNodes, node_centres: Array, unit: Array) -> Array:
    """Up to a constant for each observation."""
    return log_mean_weight(network, nodes._replace(centre=node_centres), unit)


of_each_observation = jax.jit(jax.vmap(log_likelihood, (None, None, 0, None)))
