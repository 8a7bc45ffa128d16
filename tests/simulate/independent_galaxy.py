"""The posterior of a galaxy given its images, by sequential Monte Carlo on lenstronomy's profiles.

It solves for nothing and has no Jacobian: the positions enter by their own likelihood, on the image plane.
The galaxy has circular multipoles, and each particle keeps one set of subhalos.
"""

import numpy as np
from lenstronomy.LensModel.Profiles.epl import EPL
from lenstronomy.LensModel.Profiles.multipole import Multipole
from lenstronomy.LensModel.Profiles.tnfw import TNFW
from scipy import stats
from scipy.optimize import brentq
from scipy.special import ndtr, softmax

STEP = 1e-5
NEARBY = np.array([0, STEP, 1j * STEP])[:, None, None]
ORDERS, AMPLITUDE_SDS = (1, 3, 4), (0.005, 0.005, 0.01)


def halo_kicks(lens, plane):
    """At and beside each image."""
    theta = np.array([complex(image.x, image.y) for image in lens.images]) + NEARBY[:, 0]
    kicks, (x, y) = (
        plane.sheet_kappa * (theta - complex(*plane.axis)),
        (theta.real.ravel(), theta.imag.ravel()),
    )
    for centre_x, centre_y, scale, truncation, deflection in plane.halos:
        along_x, along_y = TNFW().derivatives(x, y, scale, deflection, truncation, centre_x, centre_y)
        kicks += (along_x + 1j * along_y).reshape(3, 4)
    return kicks


def evaluate(lens, x, halos, rng=None):
    """ln prior and ln of the positions' likelihood, for a galaxy in each row of `x`. With `rng`, ln μ of a source."""
    theta_e, centre_x, centre_y, e1, e2, gamma1, gamma2, slope, *waves = x.T[..., None]
    e, shear, prior = np.hypot(e1, e2).clip(1e-6, 0.6), np.hypot(gamma1, gamma2), lens.macromodel.axis_ratio
    q, axis = (1 - e) / (1 + e), np.arctan2(e2, e1) / 2
    log_prior = (
        np.where(
            (q > prior.range[0]) & (q < prior.range[1]), stats.norm.logpdf(q, prior.mean, prior.sd), -np.inf
        )
        + np.log(2 / (1 + e) ** 2 / e)
        + stats.lognorm.logpdf(shear, 0.3 * np.log(10), scale=0.08)
        - np.log(shear)
        - 0.5 * ((centre_x - lens.centre.x) ** 2 + (centre_y - lens.centre.y) ** 2) / lens.centre.sd**2
        - 0.5 * ((slope - 2.1) / 0.1) ** 2
        - 0.5 * sum(wave**2 for wave in waves)
        + np.where(abs(theta_e / lens.typical_radius - 1) < 0.3, 0, -np.inf)
    )[:, 0]
    measured = np.array([complex(image.x, image.y) for image in lens.images])

    def sources_near(images):
        """Without the halos."""
        theta = images + NEARBY
        z = (theta - centre_x - 1j * centre_y) * np.exp(-1j * axis)
        kick = np.array(EPL().epl_major_axis.derivatives(z.real, z.imag, theta_e * np.sqrt(q), slope - 1, q))
        for m, sd, size, angle in zip(ORDERS, AMPLITUDE_SDS, waves[::2], waves[1::2]):
            turn = (2 * ndtr(angle) - 1) * np.pi / (1 if m == 1 else 2 * m) * ~((m == 4) & (sd * size > 0.02))
            kick += Multipole().derivatives(
                z.real, z.imag, m, sd * size * theta_e / np.sqrt(q), turn, r_E=theta_e
            )
        return theta - (kick[0] + 1j * kick[1]) * np.exp(1j * axis) - (gamma1 + 1j * gamma2) * theta.conj()

    smooth, halos = sources_near(measured), halos.transpose(1, 0, 2)
    beta = smooth - halos

    def jacobian(values):
        columns = (values[1:] - values[0]) / STEP
        return np.stack([columns.real, columns.imag]).transpose(2, 3, 0, 1)

    has_four = np.sign(np.linalg.det(jacobian(smooth))).sum(axis=1) == 0
    mu = 1 / abs(np.linalg.det(jacobian(beta)))
    to_image = np.linalg.inv(jacobian(beta)) / lens.images[0].position_sd
    precisions, sources = to_image.mT @ to_image, np.stack([beta[0].real, beta[0].imag], -1)[..., None]
    total = precisions.sum(axis=1)
    best = np.linalg.solve(total, (precisions @ sources).sum(axis=1))
    if rng:
        source = best + np.linalg.cholesky(np.linalg.inv(total)) @ rng.standard_normal(best.shape)
        shifts = (to_image @ (source[:, None] - sources))[..., 0] @ [1, 1j] * lens.images[0].position_sd
        return -np.log(abs(np.linalg.det(jacobian(sources_near(measured + shifts) - halos))))
    chi_squared = ((to_image @ (sources - best[:, None])) ** 2).sum(axis=(1, 2, 3))
    log_fit = np.log(mu.sum(axis=1)) - 0.5 * np.log(np.linalg.det(total)) - 0.5 * chi_squared
    return np.where(has_four, log_prior, -np.inf), np.nan_to_num(log_fit, nan=-1e12)


def posterior_log_ratios(lens, halos, rng, particles=3000, moves=12):
    """`halos` has the `halo_kicks` of many realizations. The errors shrink from very wide to their true size."""
    prior, drawn = lens.macromodel.axis_ratio, 20 * particles
    q = stats.truncnorm.rvs(
        *(np.array(prior.range) - prior.mean) / prior.sd, prior.mean, prior.sd, drawn, random_state=rng
    )
    shapes = [
        size * np.exp(2j * np.pi * rng.random(drawn))
        for size in ((1 - q) / (1 + q), 0.08 * 10 ** rng.normal(0, 0.3, drawn))
    ]
    x = np.column_stack([
        lens.typical_radius * rng.uniform(0.7, 1.3, drawn),
        rng.normal([lens.centre.x, lens.centre.y], lens.centre.sd, (drawn, 2)),
        *(part for shape in shapes for part in (shape.real, shape.imag)),
        rng.normal(2.1, 0.1, drawn),
        rng.standard_normal((drawn, 6)),
    ])  # fmt: skip
    which = rng.integers(len(halos), size=drawn)
    log_base, log_fit = evaluate(lens, x, halos[which])
    log_weights, power = np.where(np.isfinite(log_base), 0.0, -np.inf), 0.0
    while True:

        def surplus(step, log_weights=log_weights, log_fit=log_fit):
            return 1 / (softmax(log_weights + step * log_fit) ** 2).sum() - 0.7 * particles

        step = 1 - power if surplus(1 - power) > 0 else brentq(surplus, 0, 1 - power, xtol=1e-9)
        shares, power = softmax(log_weights + step * log_fit), power + step
        kept = np.searchsorted(np.cumsum(shares), (np.arange(particles) + rng.random()) / particles).clip(
            0, len(x) - 1
        )
        x, which, log_base, log_fit = (a[kept] for a in (x, which, log_base, log_fit))
        for move in range(moves * (3 if power >= 1 else 1)):
            a, b = rng.integers(particles, size=(2, particles))
            moved = x + (x[a] - x[b]) * 0.5 * 10 ** rng.uniform(-0.7, 0, (particles, 1)) * (move % 6 > 0)
            others = which if move % 6 else rng.integers(len(halos), size=particles)
            new = evaluate(lens, moved, halos[others])
            accepted = np.log(rng.random(particles)) < new[0] - log_base + power * (new[1] - log_fit)
            for old, proposed in zip((x, which, log_base, log_fit), (moved, others, *new)):
                old[accepted] = proposed[accepted]
        log_weights = np.zeros(particles)
        if power >= 1:
            log_mu = evaluate(lens, x, halos[which], rng)
            return log_mu[:, 1:] - log_mu[:, :1]
