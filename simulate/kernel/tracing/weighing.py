"""What a weighted row's weight needs of its solved galaxy, with the halos left out."""

import numpy as np

from quadpk.simulate.kernel.interface import CENTER_X, CENTER_Y, Outcome
from quadpk.simulate.kernel.simd.inner_functions import compiled, inlined
from quadpk.simulate.kernel.simd.lanes import Record, copy, lane, load, sum_over_quads

from . import rays
from .least_squares import linearise, log_jacobian


@inlined
def mean_ray(bundle: np.ndarray, place: int) -> tuple[float, float]:
    """At `rays.AT_MAIN` or `rays.AT_SOURCE`."""
    x, y = sum_over_quads(load(bundle, place + rays.X)), sum_over_quads(load(bundle, place + rays.Y))
    return 0.25 * lane(x, 0), 0.25 * lane(y, 0)


@compiled
def weigh(scene: Record, smooth_planes: np.ndarray, draw: Record, result: Record) -> None:
    """The galaxy goes where it is seen, since the foreground halos that displace it are left out too."""
    model, minima, saddles = scene.models[0], 0, 0
    copy(model, result.macromodel)
    model[CENTER_X], model[CENTER_Y] = result.seen_centre[0], result.seen_centre[1]
    copy(scene.spare_bundle, scene.bundle)
    rays.trace(scene, smooth_planes, draw, model, draw.image_x, draw.image_y)
    for image in range(4):
        a, b, c, d = rays.jacobian(scene.bundle, image)
        result.halo_free_mu[image] = 1 / abs(a * d - b * c)
        minima, saddles = minima + (a * d > b * c and a + d > 0), saddles + (a * d < b * c)
    linearise(scene.fit[0], scene.bundle, draw, model)
    result.log_jacobian = log_jacobian(scene.fit[0])
    copy(scene.bundle, scene.spare_bundle)  # for the fluxes
    if minima != 2 or saddles != 2:
        result.outcome = Outcome.WRONG_IMAGES.value
