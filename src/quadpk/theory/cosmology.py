"""Flat ΛCDM: distances, densities, growth and the linear matter power spectrum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from quadpk.arrays import Array

C_KM_S = 299792.458
G_MPC_KM2_S2_MSUN = 4.300917270e-9
ARCSEC_PER_RADIAN = 648000 / np.pi
_PHOTON_OMEGA_H2_PER_K4 = 4.48150052e-7
_NEUTRINO_PER_PHOTON = 7 / 8 * (4 / 11) ** (4 / 3)


_nodes, _weights = np.polynomial.legendre.leggauss(32)
_UNIT_NODES, _UNIT_WEIGHTS = (_nodes + 1) / 2, _weights / 2


@dataclass(frozen=True)
class Cosmology:
    """Flat, with massless neutrinos. The defaults are Planck 2018 (colossus's `planck18`)."""

    h0_km_s_mpc: float = 67.66
    omega_m: float = 0.3111
    omega_b: float = 0.0490
    sigma8: float = 0.8102
    spectral_index: float = 0.9665
    t_cmb_k: float = 2.7255
    n_eff: float = 3.046

    @property
    def h(self) -> float:
        return self.h0_km_s_mpc / 100

    @property
    def matter_density_msun_mpc3(self) -> float:
        """Comoving."""
        return self.omega_m * float(self.critical_density_msun_mpc3(0.0))

    def hubble_km_s_mpc(self, z: ArrayLike) -> Array:
        photons = _PHOTON_OMEGA_H2_PER_K4 * self.t_cmb_k**4 / self.h**2
        radiation = photons * (1 + _NEUTRINO_PER_PHOTON * self.n_eff)
        stretch = 1 + np.asarray(z)
        dark_energy = 1 - self.omega_m - radiation
        return self.h0_km_s_mpc * np.sqrt((self.omega_m + radiation * stretch) * stretch**3 + dark_energy)

    def critical_density_msun_mpc3(self, z: ArrayLike) -> Array:
        """Physical."""
        return 3 * self.hubble_km_s_mpc(z) ** 2 / (8 * np.pi * G_MPC_KM2_S2_MSUN)

    def matter_fraction(self, z: ArrayLike) -> Array:
        return self.omega_m * (1 + np.asarray(z)) ** 3 * (self.h0_km_s_mpc / self.hubble_km_s_mpc(z)) ** 2

    def r200_mpc(self, mass_msun: ArrayLike, z: ArrayLike) -> Array:
        """Physical."""
        return np.cbrt(np.asarray(mass_msun) / (800 / 3 * np.pi * self.critical_density_msun_mpc3(z)))

    def comoving_distance_mpc(self, z: ArrayLike) -> Array:
        end = np.log1p(z)
        stretch = np.exp(end[..., None] * _UNIT_NODES)
        return end * (C_KM_S * stretch / self.hubble_km_s_mpc(stretch - 1) * _UNIT_WEIGHTS).sum(axis=-1)

    def growth(self, z: ArrayLike) -> Array:
        """The linear growth factor D, with D(0) = 1 (Heath 1977)."""
        return self._heath_growth(1 / (1 + np.asarray(z))) / self._heath_growth(np.array(1.0))

    def growth_rate(self, z: ArrayLike) -> Array:
        """d ln D / d ln a."""
        step, a = 1e-4, 1 / (1 + np.asarray(z))
        return np.log(self._heath_growth(a * np.exp(step)) / self._heath_growth(a / np.exp(step))) / (
            2 * step
        )

    def _heath_growth(self, a: Array) -> Array:
        def expansion(a: Array) -> Array:
            return np.sqrt(self.omega_m / a**3 + 1 - self.omega_m)

        earlier = a[..., None] * _UNIT_NODES
        return expansion(a) * a * ((earlier * expansion(earlier)) ** -3 * _UNIT_WEIGHTS).sum(axis=-1)

    def dimensionless_power(self, k_per_mpc: Array) -> Array:
        """Δ² = k³ P / 2π² of linear matter at z = 0."""
        return self._amplitude * self._unnormalised_power(k_per_mpc)

    def _unnormalised_power(self, k: Array) -> Array:
        return k ** (3 + self.spectral_index) * self._transfer(k) ** 2

    @cached_property
    def _amplitude(self) -> float:
        k = np.geomspace(1e-4, 1e2, 1500)
        x = k * 8 / self.h
        window = 3 * (np.sin(x) - x * np.cos(x)) / x**3
        return self.sigma8**2 / float(np.trapezoid(self._unnormalised_power(k) * window**2, np.log(k)))

    def _transfer(self, k: Array) -> Array:
        """Eisenstein & Hu 1998, with baryon oscillations. Numbers in comments are their equations."""
        matter, baryons = self.omega_m * self.h**2, self.omega_b * self.h**2
        f_b, theta = baryons / matter, self.t_cmb_k / 2.7
        f_c = 1 - f_b
        z_eq, k_eq = 2.5e4 * matter / theta**4, 7.46e-2 * matter / theta**2  # 2, 3
        b1, b2 = 0.313 * matter**-0.419 * (1 + 0.607 * matter**0.674), 0.238 * matter**0.223
        z_drag = 1291 * matter**0.251 / (1 + 0.659 * matter**0.828) * (1 + b1 * baryons**b2)  # 4
        r_drag, r_eq = (31.5e3 * baryons / theta**4 / z for z in (z_drag, z_eq))  # 5
        growth = (np.sqrt(1 + r_drag) + np.sqrt(r_drag + r_eq)) / (1 + np.sqrt(r_eq))
        horizon = 2 / (3 * k_eq) * np.sqrt(6 / r_eq) * np.log(growth)  # 6
        k_silk = 1.6 * baryons**0.52 * matter**0.73 * (1 + (10.4 * matter) ** -0.95)  # 7
        q, ks = k / (13.41 * k_eq), k * horizon  # 10

        def pressureless(alpha: float, beta: float) -> Array:  # 19, 20
            log = np.log(np.e + 1.8 * beta * q)
            return log / (log + (14.2 / alpha + 386 / (1 + 69.9 * q**1.08)) * q**2)

        a1 = (46.9 * matter) ** 0.670 * (1 + (32.1 * matter) ** -0.532)
        a2 = (12.0 * matter) ** 0.424 * (1 + (45.0 * matter) ** -0.582)
        alpha_c = a1**-f_b * a2 ** -(f_b**3)  # 11
        beta_c = 1 / (1 + 0.944 / (1 + (458 * matter) ** -0.708) * (f_c ** (0.395 * matter) ** -0.0266 - 1))
        blend = 1 / (1 + (ks / 5.4) ** 4)
        cold = blend * pressureless(1, beta_c) + (1 - blend) * pressureless(alpha_c, beta_c)  # 17

        y = (1 + z_eq) / (1 + z_drag)
        root = np.sqrt(1 + y)
        suppression = y * (-6 * root + (2 + 3 * y) * np.log((root + 1) / (root - 1)))  # 15
        alpha_b = 2.07 * k_eq * horizon * (1 + r_drag) ** -0.75 * suppression  # 14
        beta_b = 0.5 + f_b + (3 - 2 * f_b) * np.hypot(17.2 * matter, 1)  # 24
        phase = ks / np.cbrt(1 + (8.41 * matter**0.435 / ks) ** 3)  # 22, 23
        damped = alpha_b / (1 + (beta_b / ks) ** 3) * np.exp(-((k / k_silk) ** 1.4))
        baryonic = (pressureless(1, 1) / (1 + (ks / 5.2) ** 2) + damped) * np.sin(phase) / phase  # 21
        return f_b * baryonic + f_c * cold


PLANCK18 = Cosmology()
