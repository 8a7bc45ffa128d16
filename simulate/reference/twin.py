"""The kernel's slow twin: every halo at every ray, in float64, from the textbook formulas.

It shares no lensing code with the kernel. It is checked against lenstronomy, which is too slow to stand in for it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import least_squares
from scipy.special import hyp2f1

from quadpk.simulate.halo_planes import NFW_MASS_AT_SCALE_RADIUS
from quadpk.simulate.kernel.interface import (
    CENTER_X,
    CENTER_Y,
    E1,
    E2,
    ELLIPTICITY,
    GAMMA1,
    GAMMA2,
    POSITION_ANGLE,
    SHEAR,
    SHEAR_ANGLE,
    THETA_E,
)
from quadpk.simulate.kernel.tracing.solve import EXACT_SCATTER_ARCSEC
from quadpk.simulate.kernel.tracing.unknowns import MAX_FREE_SIZE, UNKNOWNS, Held
from quadpk.simulate.sightline import Sightline
from quadpk.theory.cosmology import PLANCK18

# Positions are complex numbers, x + iy.
Shooter = Callable[[np.ndarray], np.ndarray]

_PAIRS_AT_ONCE = 8192  # of a halo and a ray, so that the arrays stay in cache


def _nfw_function(x: np.ndarray) -> np.ndarray:
    """F(x), in forms that do not cancel near x = 1."""
    root = np.maximum(np.sqrt(abs(x**2 - 1)), 1e-30)
    angle = np.arctan(root)
    inside = x < 1
    angle[inside] = np.arcsinh(root[inside] / x[inside])
    return angle / root


def _projected_mass(x: np.ndarray, tau: np.ndarray) -> np.ndarray:
    """Within x = r/r_s, in units of 4π ρ_s r_s³ τ²/(τ² + 1)². Baltz, Marshall & Oguri 2009, equation A.7."""
    s = np.sqrt(tau**2 + x**2)
    return (
        (tau**2 - 1 + 2 * x**2) * _nfw_function(x)
        + (tau * np.pi + (tau**2 - 1) * np.log(tau))
        + s * ((tau - 1 / tau) * np.log(x / (s + tau)) - np.pi)
    )


def _halo_deflection(theta: np.ndarray, halos: np.ndarray) -> np.ndarray:
    deflection, step = np.zeros_like(theta), max(_PAIRS_AT_ONCE // max(len(theta), 1), 1)
    for first in range(0, len(halos), step):
        centre_x, centre_y, scale, truncation, alpha_rs = halos[first : first + step].T[..., None]
        offset, tau = theta - (centre_x + 1j * centre_y), truncation / scale
        x = np.maximum(abs(offset) / scale, 1e-5 * np.minimum(tau, 1))
        amplitude = alpha_rs / (NFW_MASS_AT_SCALE_RADIUS * scale) * (tau / (tau**2 + 1)) ** 2
        deflection += (amplitude * _projected_mass(x, tau) / x**2 * offset).sum(axis=0)
    return deflection


def galaxy_centre(macromodel: np.ndarray) -> Any:
    return macromodel[CENTER_X] + 1j * macromodel[CENTER_Y]


def _with_steps(draw: np.void, start: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Whole macromodels, (parameter, model), with the unknowns of `start` changed by each row of `steps`."""
    models, (*_, first, second, third) = np.repeat(start[:, None], len(steps), axis=1), steps.T
    models[[THETA_E, CENTER_X, CENTER_Y]] += steps.T[:3]
    ellipticity, shear = complex(start[E1], start[E2]), complex(start[GAMMA1], start[GAMMA2])
    if draw["held"] == Held.SHEAR:
        ellipticity, shear = (
            ellipticity + first + 1j * second,
            start[SHEAR] * np.exp(2j * (start[SHEAR_ANGLE] + third)),
        )
    else:
        ellipticity, shear = ellipticity + third * complex(*draw["across"]), shear + first + 1j * second
    first_axis = draw["starts"][
        0, POSITION_ANGLE
    ]  # of the major axis's two ends, the nearer to this is meant
    models[POSITION_ANGLE] = first_axis + np.angle(ellipticity * np.exp(-2j * first_axis)) / 2
    models[[E1, E2, ELLIPTICITY]] = np.real(ellipticity), np.imag(ellipticity), abs(ellipticity)
    models[[GAMMA1, GAMMA2, SHEAR, SHEAR_ANGLE]] = (
        np.real(shear),
        np.imag(shear),
        abs(shear),
        np.angle(shear) / 2,
    )
    return models


def _main_deflection(theta: np.ndarray, row: Sightline, macromodel: np.ndarray) -> np.ndarray:
    """Tessore & Metcalf 2015, equation 13, with shear and multipoles. `macromodel` may have a column for each ray."""
    draw, theta_e, angle = row.draw, macromodel[THETA_E], macromodel[POSITION_ANGLE]
    ellipticity = np.minimum(macromodel[ELLIPTICITY], 0.99)
    shear = macromodel[GAMMA1] + 1j * macromodel[GAMMA2]
    q, major_axis, slope = (1 - ellipticity) / (1 + ellipticity), np.exp(1j * angle), draw["gamma"] - 1
    z = (theta - galaxy_centre(macromodel)) / major_axis
    elliptical, b = q * z.real + 1j * z.imag, abs(theta_e) * np.sqrt(q)
    phase, wave = elliptical / abs(elliptical), (z / abs(z)) ** 4
    angular = phase * hyp2f1(1, slope / 2, 2 - slope / 2, -ellipticity * phase**2)
    power_law = 2 * b / (1 + q) * (b / abs(elliptical)) ** (slope - 1) * angular
    multipole = draw["aligned_m4_arcsec"] / (1 - 16) * z / abs(z) * (wave.real - 4j * wave.imag)
    deflection = (power_law + multipole) * major_axis + shear * (
        theta - complex(*draw["shear_origin"])
    ).conj()
    if draw["multipole_amplitudes"].any():
        from .to_lenstronomy import multipoles  # its closed forms, which take one galaxy at a time

        models = macromodel.reshape(len(macromodel), -1).T
        distinct, which = np.unique(models, axis=0, return_inverse=True)
        for index, model in enumerate(distinct):
            rays = np.broadcast_to(which.ravel() == index, theta.shape)
            for profile, kwargs in multipoles(draw, model):
                alpha_x, alpha_y = profile.derivatives(theta[rays].real, theta[rays].imag, **kwargs)
                deflection[rays] += alpha_x + 1j * alpha_y
    for x, y, einstein_radius in row.clusters:
        deflection += einstein_radius**2 / (theta - complex(x, y)).conj()
    return deflection


class TooMuchWorkError(Exception):
    """Point-like halos, packed densely enough, break an image into more pieces than brute force can follow."""


class Reference:
    def __init__(self, realization: Sightline, most_pairs: float = np.inf) -> None:
        """`most_pairs` limits the work, in halos times rays; 10⁹ take about 15 seconds."""
        self._rays_left = most_pairs / max(realization.result["halo_count"], 1)
        self._row, self._draw = realization, realization.draw
        draw = self._draw
        self._halo_planes = {plane.z: plane for plane in realization.planes}
        self._satellites = range(draw["satellite_count"])
        self._z = sorted({draw["z_lens"], *self._halo_planes, *draw["satellite_z"][self._satellites]})
        self._distances = PLANCK18.comoving_distance_mpc(np.array([*self._z, draw["z_source"]]))

    def shoot(self, theta: np.ndarray, macromodel: np.ndarray, to_z: float | None = None) -> np.ndarray:
        """Positions on the source's plane, or that at `to_z`, from each ray's comoving position and direction."""
        self._rays_left -= len(theta)
        if self._rays_left < 0:
            raise TooMuchWorkError
        draw, distances = self._draw, self._distances
        position, direction = theta * distances[0], theta.astype(complex)
        for z, distance, step in zip(self._z, distances, np.diff(distances)):
            angle = position / distance
            if z == to_z:
                return angle
            reduced = (
                _main_deflection(angle, self._row, macromodel)
                if z == draw["z_lens"]
                else np.zeros_like(angle)
            )
            if (plane := self._halo_planes.get(z)) and (len(plane.halos) or abs(plane.sheet_kappa) > 1e-15):
                reduced += _halo_deflection(angle, plane.halos)
                reduced += plane.sheet_kappa * (angle - complex(*plane.axis))
            for i in self._satellites:
                if draw["satellite_z"][i] == z:
                    offset = angle - complex(draw["satellite_x"][i], draw["satellite_y"][i])
                    reduced += draw["satellite_theta_e"][i] * offset / abs(offset)
            direction = direction - reduced / (1 - distance / distances[-1])
            position = position + direction * step
        return position / distances[-1]

    def solve(self, start: np.ndarray) -> tuple[np.ndarray, float]:
        """The least-squares macromodel reached from `start`, and its rms scatter."""
        images, step = self._draw["image_x"] + 1j * self._draw["image_y"], 1e-6
        whole = partial(_with_steps, self._draw, start)

        def residuals(unknowns: np.ndarray) -> np.ndarray:
            models = np.repeat(whole(unknowns), 4, axis=1)
            sources = self.shoot(np.tile(images, len(unknowns)), models).reshape(-1, 4)
            beyond_limit = 1e3 * np.maximum(models[ELLIPTICITY, ::4, None] - MAX_FREE_SIZE, 0)
            return np.hstack([(sources - sources.mean(axis=1, keepdims=True)).view(float), beyond_limit])

        def jacobian(unknowns: np.ndarray) -> np.ndarray:
            values = residuals(unknowns + step * np.eye(UNKNOWNS + 1, UNKNOWNS, -1))
            return (values[1:] - values[0]).T / step

        fit = least_squares(
            lambda x: residuals(x[None])[0],
            np.zeros(UNKNOWNS),
            jacobian,
            method="lm",
            x_scale=1.0,
            ftol=1e-5,
            max_nfev=60,
        )
        return whole(fit.x[None])[:, 0], float(np.sqrt(fit.cost / 2))

    def true_images(self, macromodel: np.ndarray) -> tuple[np.ndarray, complex, bool]:
        """The images of the mean source position, that position, and whether the realization is solved."""
        drawn, step = self._draw["image_x"] + 1j * self._draw["image_y"], 1e-7
        images, source = drawn, self.shoot(drawn, macromodel).mean()
        tolerance = self._draw["position_tolerance"]
        for _ in range(30):
            here, right, up = self.shoot(
                (images + step * np.array([[0], [1], [1j]])).ravel(), macromodel
            ).reshape(3, 4)
            miss, right, up = source - here, (right - here) / step, (up - here) / step
            if abs(miss).max() < EXACT_SCATTER_ARCSEC / 10:
                return images, source, bool((abs(images - drawn) <= tolerance).all())
            move = ((miss.conj() * up).imag + 1j * (right.conj() * miss).imag) / (right.conj() * up).imag
            images = images + move * np.minimum(1, 0.5 * tolerance / (abs(move) + 1e-30))
        return images, source, False
