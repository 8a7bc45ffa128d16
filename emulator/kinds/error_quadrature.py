"""The integral over measurement errors, as a few Gaussians in log flux ratios.

Errors reach 44% and are far from Gaussian in the logarithm. Point quadrature fails where a lens's
ratios are more tightly correlated than its errors, so the nodes are Gaussians too, and each meets
a component of the neural density in closed form.
"""

import numpy as np
from scipy.special import ndtri, softmax
from scipy.stats import qmc

from quadpk.lenses.measurement import Measurement

from .parts import ErrorNodes

_FEW_NODES, _MOST_NODES = 2, 6
_FEW_UNDER_ERROR = 0.2  # there, two nodes give ln L within 0.01 of what six do, in 40% of the time
FAINTEST = 0.05  # of a measured ratio; below it a wide error's density is flat, and the models have ended
_SAMPLES = 2**13
_EM_STEPS = 80


def error_nodes(measurement: Measurement) -> ErrorNodes:
    size, spread = len(measurement.ratios), 1.5 * measurement.relative_ratio_errors
    deviates = ndtri(qmc.Sobol(size, rng=0).random(_SAMPLES))
    relative = 1 + spread * deviates
    deviates, relative = (array[(relative > FAINTEST).all(axis=1)] for array in (deviates, relative))
    points = np.log(relative * measurement.ratios)
    log_proposal = (np.log(relative / spread) - 0.5 * (deviates**2 + np.log(2 * np.pi))).sum(axis=1)
    masses = np.exp(measurement.log_density(points) - log_proposal) / _SAMPLES

    # Expectation-maximisation, from slices along the widest error.
    widest = deviates[:, spread.argmax()]
    nodes = _FEW_NODES if measurement.relative_ratio_errors.max() < _FEW_UNDER_ERROR else _MOST_NODES
    shares = softmax(-2 * (widest[:, None] - np.linspace(-1.6, 1.2, nodes)) ** 2, axis=1)
    for _ in range(_EM_STEPS):
        held = shares * masses[:, None] + 1e-300
        totals = held.sum(axis=0)
        means = held.T @ points / totals[:, None]
        offsets = points - means[:, None]
        covariances = (offsets.mT * held.T[:, None]) @ offsets / totals[:, None, None] + np.diag(
            (0.05 * spread) ** 2
        )
        whitening = np.linalg.inv(np.linalg.cholesky(covariances))
        log_heights = np.log(totals * np.linalg.det(whitening)) - size / 2 * np.log(2 * np.pi)
        shares = softmax(log_heights - 0.5 * ((offsets @ whitening.mT) ** 2).sum(axis=2).T, axis=1)

    from_y = measurement.log_ratios(np.eye(4)[1:]).T
    unused = (0, 3 - size)
    return ErrorNodes(
        log_heights.astype(np.float32),
        np.pad(whitening @ from_y, ((0, 0), unused, (0, 0))).astype(np.float32),
        np.pad((whitening @ means[..., None])[..., 0], ((0, 0), unused)).astype(np.float32),
    )
