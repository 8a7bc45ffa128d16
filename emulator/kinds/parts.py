"""What is fitted. Each part is a tuple of arrays, so JAX can stack it and map over it."""

from typing import NamedTuple

from quadpk.arrays import Array

FIELDS = 10  # of a Gaussian component: its logit, mean, and Cholesky factor


class NetworkShape(NamedTuple):
    members: int
    hidden: tuple[int, ...]
    components: int


class Network(NamedTuple):
    """The neural density, which holds for any fluxes. Weights are (member, after, before), by layer."""

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    unsolved_weight: Array
    unsolved_bias: Array
    input_mean: Array
    input_sd: Array
    ratio_centre: Array
    ratio_scale: Array

    @property
    def shape(self) -> NetworkShape:
        *hidden, outputs = (layer.shape[1] for layer in self.weights)
        return NetworkShape(len(self.weights[0]), tuple(hidden), outputs // FIELDS)


class ErrorNodes(NamedTuple):
    """A measurement's density as Σ exp(log_height − |whitening · y − centre|²/2), with y = ln(μ₂/μ₁, μ₃/μ₁, μ₄/μ₁)."""

    log_height: Array
    whitening: Array
    centre: Array


class Process(NamedTuple):
    """A Gaussian process, fitted at the measured fluxes."""

    points: Array
    noise: Array
    coefficients: Array
    lengths: Array
    variance: Array
    mean: Array


class Kde(NamedTuple):
    bins: Array
    log_masses: Array
    factor: Array
    whitening: Array
    log_level: Array = 0.0  # puts it on the other kinds' scale


class Fit(NamedTuple):
    """Every kind keeps the network and its nodes, unless its bank could not teach them."""

    network: Network | None = None
    nodes: ErrorNodes | None = None
    process: Process | None = None  # ln L itself for the kind `gp`, and the correction for `neural`
    kde: Kde | None = None
