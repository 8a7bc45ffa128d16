"""A Gaussian process for the logarithm of the mean ABC weight, in gpytorch.

Weights are mostly zero, so the logarithm of their local mean would be biased. They are treated as
scaled Poisson counts instead, whose variance is measured from the bank, and the process is fitted
in Laplace's approximation: each round is a Gaussian regression on cells of the bank. The expected
count of a cell is summed over its own rows, so the cells' size does not blur the answer, and the
proposal does not bias it.
"""

from collections.abc import Callable
from typing import Any

import gpytorch
import numpy as np
import torch
from sklearn.cluster import MiniBatchKMeans

from quadpk.emulator.kinds.gp import warp
from quadpk.emulator.kinds.parts import Process

CELLS = 400
_ROUNDS = 6
_HYPERPARAMETER_STEPS = 35
_SUMMED_ROWS = 24_000  # enough to average over each cell


class _Process(gpytorch.models.ExactGP):
    def __init__(
        self, points: torch.Tensor, targets: torch.Tensor, noise: torch.Tensor, amplitude: float
    ) -> None:
        super().__init__(points, targets, gpytorch.likelihoods.FixedNoiseGaussianLikelihood(noise))
        lengths = gpytorch.priors.LogNormalPrior(0.5, 0.7)
        shape = gpytorch.kernels.MaternKernel(2.5, ard_num_dims=points.shape[1], lengthscale_prior=lengths)
        variance = gpytorch.priors.LogNormalPrior(
            2 * np.log(amplitude) + 1.5**2, 1.5
        )  # its mode is amplitude²
        self.mean_module = gpytorch.means.ConstantMean()
        self.covar_module = gpytorch.kernels.ScaleKernel(shape, outputscale_prior=variance)
        self.covar_module.outputscale = amplitude**2
        self.double()

    def forward(self, points: torch.Tensor) -> Any:
        return gpytorch.distributions.MultivariateNormal(self.mean_module(points), self.covar_module(points))


def regress(points: np.ndarray, targets: np.ndarray, noise: np.ndarray, process: Any, steps: int) -> Process:
    """Condition `process` on the targets, after `steps` of tuning its hyperparameters."""
    inputs, outputs = torch.tensor(points), torch.tensor(targets)
    process.set_train_data(inputs, outputs, strict=False)
    process.likelihood.noise = torch.tensor(noise)
    evidence = gpytorch.mlls.ExactMarginalLogLikelihood(process.likelihood, process)
    optimiser = torch.optim.Adam(process.parameters(), lr=0.12)
    # Above 800 points gpytorch would switch to an iterative solver, whose answers are noisy.
    with gpytorch.settings.max_cholesky_size(len(points) + 1):
        for _ in range(steps):
            optimiser.zero_grad()
            (-evidence(process(inputs), outputs)).backward()
            optimiser.step()
    with torch.no_grad():
        marginal = process.likelihood(process.forward(inputs))
        coefficients = torch.cholesky_solve(
            (outputs - marginal.mean)[:, None], marginal.lazy_covariance_matrix.cholesky().to_dense()
        )
        kernel = process.covar_module
        fitted = (
            coefficients[:, 0],
            kernel.base_kernel.lengthscale[0],
            kernel.outputscale,
            process.mean_module.constant,
        )
        return Process(points, noise, *(x.numpy().copy() for x in fitted))


def fit_gp(
    unit: np.ndarray,
    weights: np.ndarray,
    amplitude: float,
    seed: int,
    log_guess: Callable[[np.ndarray], np.ndarray] | None = None,
    uniform_draws: int | None = None,
    shares: np.ndarray | None = None,
) -> Process:
    """ln(mean weight), less `log_guess` if there is one. `amplitude` is how much that is expected to vary.

    With `uniform_draws`, the rows are those kept from that many, and the rest had no weight.
    Each row counts `shares` times in the mean's denominator.
    """
    rng, cell_count = np.random.default_rng(seed), min(CELLS, len(unit) // 20)
    summed = rng.permutation(len(unit))[:_SUMMED_ROWS]
    counted = np.ones(len(unit)) if shares is None else shares
    if uniform_draws:  # fresh draws stand for all that were made, and the kept rows give only their weights
        summed, stand_ins = len(unit) + np.arange(_SUMMED_ROWS), rng.random((_SUMMED_ROWS, unit.shape[1]))
        unit, weights = np.vstack([unit, stand_ins]), np.pad(weights, (0, _SUMMED_ROWS))
        counted = np.append(0 * counted, np.full(_SUMMED_ROWS, uniform_draws / _SUMMED_ROWS))
    points = warp(unit)
    cells = MiniBatchKMeans(cell_count, init="random", n_init=1, batch_size=4096, random_state=seed).fit(
        points[summed]
    )
    cell_of = cells.predict(points)

    def cell_sums(values: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        return np.bincount(cell_of[rows], values, cell_count)

    dispersion = (weights**2).sum() / weights.sum()
    observed = cell_sums(weights) / dispersion
    rows_per_summed = cell_sums(counted) / np.maximum(cell_sums(np.ones(len(summed)), summed), 1)
    base = np.exp(log_guess(unit[summed]) if log_guess else 0) * rows_per_summed[cell_of[summed]] / dispersion
    level = np.log(observed.sum() / base.sum())
    values, process = np.full(len(summed), level), None
    fitted: Any = None
    for round_number in range(_ROUNDS):
        counts = base * np.exp(values) + 1e-12
        expected = cell_sums(counts, summed) + 1e-9  # an empty cell gets no weight
        centres = (
            np.column_stack([cell_sums(counts * column, summed) for column in points[summed].T])
            / expected[:, None]
        )
        here = _predict(process, fitted, centres) if process else np.full(cell_count, level)
        # Newton's step, shortened where a cell holds far more than expected.
        curvature = np.maximum(expected, observed / 2) if round_number < 2 else expected
        targets, noise = here + (observed - expected) / curvature, 1 / curvature
        if process is None:
            process = _Process(torch.tensor(centres), torch.tensor(targets), torch.tensor(noise), amplitude)
            process.mean_module.constant = level
        fitted = regress(
            centres, targets, noise, process, _HYPERPARAMETER_STEPS * (0 < round_number < _ROUNDS - 2)
        )
        values = _predict(process, fitted, points[summed].astype(float))
    return fitted


def _predict(process: Any, fitted: Process, points: np.ndarray) -> np.ndarray:
    known, coefficients = torch.tensor(fitted.points), torch.tensor(fitted.coefficients)
    with torch.no_grad():
        parts = [
            process.covar_module(part, known).to_dense() @ coefficients
            for part in torch.tensor(points).split(500)
        ]
    return fitted.mean + torch.cat(parts).numpy()
