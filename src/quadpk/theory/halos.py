"""Mass functions, concentrations and clustering. Redshifts are plain NumPy and broadcast against masses."""

from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from quadpk.arrays import Array, namespace
from quadpk.errors import QuadpkError, suggestion

from .cosmology import Cosmology
from .variance import TopHat, Variance

MassFunction = Literal["sheth-tormen", "bhattacharya", "rodriguez-puebla"]

PIVOT_MASS_MSUN = 1e8
COLLAPSE_OVERDENSITY = 1.68647
_NEWTON_STEPS = 4  # converged to 1e-9 over the whole prior
_TWO_HALO_INNER_MPC = 0.5


def log_mass_function(
    top_hat: TopHat, variance: Variance, z: ArrayLike, fit: MassFunction = "sheth-tormen"
) -> Array:
    """ln of dn/d ln m, per comoving Mpc³."""
    if fit not in get_args(MassFunction):
        raise QuadpkError(f"There is no mass function {fit}. {suggestion(fit, get_args(MassFunction))}")
    xp, cosmology, z = variance.sigma.__array_namespace__(), top_hat.cosmology, np.asarray(z)
    sigma = variance.sigma * cosmology.growth(z)
    peak_squared = (COLLAPSE_OVERDENSITY * cosmology.matter_fraction(z) ** 0.0055 / sigma) ** 2
    if fit == "sheth-tormen":  # Sheth & Tormen 1999
        scaled = 0.707 * peak_squared
        log_multiplicity = xp.log(0.3222 * xp.sqrt(2 * scaled / np.pi) * (1 + scaled**-0.3)) - scaled / 2
    elif fit == "bhattacharya":  # Bhattacharya et al. 2011
        scaled = 0.788 * (1 + z) ** -0.01 * peak_squared
        amplitude = 0.333 * (1 + z) ** -0.11 * np.sqrt(2 / np.pi)
        log_multiplicity = xp.log(amplitude * (1 + scaled**-0.807) * scaled ** (1.795 / 2)) - scaled / 2
    else:  # Rodríguez-Puebla et al. 2016
        amplitude = 0.144 - 0.011 * z + 0.003 * z**2
        a, b = 1.351 + 0.068 * z + 0.006 * z**2, 3.113 - 0.077 * z - 0.013 * z**2
        log_multiplicity = xp.log(amplitude * ((sigma / b) ** -a + 1)) - (1.187 + 0.009 * z) / sigma**2
    density = cosmology.matter_density_msun_mpc3 / top_hat.masses_msun
    return log_multiplicity + xp.log(-variance.slope / 3 * density)


def log_concentration(cosmology: Cosmology, variance: Variance, z: ArrayLike) -> Array:
    """ln of the median c200c (Diemer & Joyce 2019, equation 31)."""
    xp = variance.sigma.__array_namespace__()
    peak = COLLAPSE_OVERDENSITY / (variance.sigma * cosmology.growth(z))
    steepness = -2 * variance.inner_slope  # n_eff + 3
    a, b = 2.45 * (1 + 1.82 * steepness), 3.20 * (1 + 2.30 * steepness)
    target, exponent = xp.log(a / peak * (1 + peak**2 / b)), (steepness + 2) / 6
    log_c = target + 1  # above the root, on the branch where Newton's method descends to it
    for _ in range(_NEWTON_STEPS):
        c = xp.exp(log_c)
        enclosed = xp.log1p(c) - c / (1 + c)
        log_c -= (log_c - exponent * xp.log(enclosed) - target) / (
            1 - exponent * (c / (1 + c)) ** 2 / enclosed
        )
    return log_c + np.log(1 - 0.21 * (1 - cosmology.growth_rate(z)))


def halos_at(top_hat: TopHat, power_ratio: Array, z: np.ndarray, fit: MassFunction) -> tuple[Array, Array]:
    """ln dn/d ln m and ln c, as (…, redshift, mass), for a column of redshifts."""
    variance = Variance(*(column[..., None, :] for column in top_hat.variance(power_ratio)))
    return log_mass_function(top_hat, variance, z, fit), log_concentration(top_hat.cosmology, variance, z)


class PowerLaws:
    """What q_s means at z = 0, for a fixed list of masses, which get a last axis."""

    def __init__(self, masses_msun: np.ndarray) -> None:
        sigma = TopHat(np.append(masses_msun, PIVOT_MASS_MSUN)).variance().sigma
        self.log_mass, self.log_sigma = np.log(masses_msun / PIVOT_MASS_MSUN), np.log(sigma[:-1] / sigma[-1])

    def log_abundance(self, amplitude: Array, tilt: Array) -> Array:
        """An amplitude of zero is allowed, and gives no halos."""
        xp = namespace(amplitude)
        return xp.log(xp.maximum(amplitude, 1e-20))[..., None] + tilt[..., None] * self.log_mass

    def log_concentration(self, log10_c8: Array, beta: Array) -> Array:
        return np.log(10) * log10_c8[..., None] + beta[..., None] * self.log_sigma


def halo_bias(cosmology: Cosmology, sigma: Array, z: ArrayLike) -> Array:
    """Tinker et al. 2010, table 2, for M200c."""
    peak = COLLAPSE_OVERDENSITY / (sigma * cosmology.growth(z))
    y = np.log10(200 / cosmology.matter_fraction(z))
    cut = np.exp(-((4 / y) ** 4))
    a = 0.44 * y - 0.88
    low = (1 + 0.24 * y * cut) * peak**a / (peak**a + COLLAPSE_OVERDENSITY**a)
    return 1 - low + 0.183 * peak**1.5 + (0.019 + 0.107 * y + 0.19 * cut) * peak**2.4


def mean_correlation(cosmology: Cosmology, outer_mpc: Array, z: ArrayLike) -> Array:
    """The linear matter correlation function, averaged along a line from 0.5 comoving Mpc to `outer_mpc`."""
    from scipy.special import sici

    k = np.geomspace(1e-4, 1e3, 1200)
    sine_integral = sici(np.multiply.outer(outer_mpc, k))[0] - sici(_TWO_HALO_INNER_MPC * k)[0]
    integral = np.trapezoid(cosmology.dimensionless_power(k) * sine_integral / k, np.log(k))
    return integral / (outer_mpc - _TWO_HALO_INNER_MPC) * cosmology.growth(z) ** 2
