"""Galaxies that the model misses: a disc, a dust lane, an unseen companion.

A share ε of lenses is taken to be such, so each likelihood becomes (1 − ε) L + ε L_out. L_out is the lens's
ΛCDM distribution of ratios, with a further scatter in each image's flux, and depends on no halo parameter.
So no lens can steer a result from a tail that simulations cannot check.
"""

from collections.abc import Mapping

import numpy as np

from quadpk.arrays import Array, Bounds, namespace
from quadpk.banks.annealed import best_weights
from quadpk.banks.bank import Bank
from quadpk.banks.outlier_odds import outlier_odds
from quadpk.emulator.kinds.parts import ErrorNodes
from quadpk.lenses.weights import OUTLIER_SCATTER
from quadpk.models.halo_model import HaloModel
from quadpk.physics import Physics

_RATIO_COVARIANCE = OUTLIER_SCATTER**2 * (np.eye(3) + 1)


def mixed(log_likelihood: Array, log_outlier: Array, share: Array) -> Array:
    xp = namespace(log_likelihood, log_outlier, share)
    with np.errstate(divide="ignore"):
        return xp.logaddexp(xp.log1p(-share) + log_likelihood, xp.log(share) + log_outlier)


def blurred(nodes: ErrorNodes) -> ErrorNodes:
    """The measurement's density, convolved with that scatter. Its centres may have leading axes."""
    factor = np.linalg.cholesky(np.eye(3) + nodes.whitening @ _RATIO_COVARIANCE @ nodes.whitening.mT)
    inverse = np.linalg.inv(factor)
    parts = (
        nodes.log_height - np.linalg.slogdet(factor)[1],
        inverse @ nodes.whitening,
        (inverse @ nodes.centre[..., None])[..., 0],
    )
    return ErrorNodes(*(part.astype(np.float32) for part in parts))


def lcdm_point(model: HaloModel | None, physics: Physics, box: Bounds) -> dict[str, float] | None:
    """Where L_out is taken. None if there is no outlier term: the galaxy is the paper's, or ΛCDM is not in the box."""
    if model is None or physics.galaxy != "weighted":
        return None
    middle: Mapping[str, float] = {name: (low + high) / 2 for name, (low, high) in model.parameters.items()}
    point = {**middle, **model.lcdm}
    is_lcdm = model.family.is_lcdm(point) if model.family else model.lcdm.keys() >= box.keys()
    held = all(np.isclose(x, point[name]) for name, x in physics.fixed.items() if name in point)
    inside = all(low <= point[name] <= high for name, (low, high) in box.items())
    return {name: point[name] for name in box} if is_lcdm and held and inside else None


def odds_if_outliers(bank: Bank) -> float | None:
    """`outlier_odds`, if the bank's halo model is known to have that term."""
    has_term = lcdm_point(bank.physics.known_halos(), bank.physics, bank.parameters)
    return outlier_odds(bank, best_weights(bank)) if has_term else None
