"""The m = 1, 3 and 4 multipoles of Paugnat & Gilman 2025, as a Fourier series for the kernel.

Each has κ = G(φ)/2r, with φ from the major axis. Its potential is r·F(φ) with F + F″ = G, so F's
Fourier coefficients are G's over 1 − n². The n = 1 term resonates, and gives r ln r instead.
"""

from collections.abc import Mapping

import numpy as np

from quadpk.models.distributions import Prior
from quadpk.simulate.kernel.interface import MULTIPOLE_TERMS

ORDERS = (1, 3, 4)
PRIORS = {
    "a1": Prior(mean=0, sd=0.005),
    "a3": Prior(mean=0, sd=0.005),
    "a4": Prior(mean=0, sd=0.01),
    "delta_phi_1": Prior(range=(-np.pi, np.pi)),
    "delta_phi_3": Prior(range=(-np.pi / 6, np.pi / 6)),
    "delta_phi_4": Prior(range=(-np.pi / 8, np.pi / 8)),
}
ALIGNED_ABOVE_A4 = 0.02  # so disky a galaxy has a disc, which lies along its major axis
_NEGLIGIBLE = 3e-7
_CIRCLE = np.exp(1j * np.pi * np.arange(2 * MULTIPOLE_TERMS) / MULTIPOLE_TERMS)


def _constant_deflections(q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cos φ term of F for m = 1 and 3. It moves no image, and is chosen as lenstronomy chooses it."""
    ellipticity, flattening, ln2 = (1 - q) / (1 + q), 1 - q**2, np.log(2)
    logarithm = np.log((1 + q) ** 2 / 2) - ellipticity
    first = q * logarithm - ellipticity - ln2 * (1 + q) / 2 + flattening * (1 + ln2 / 4)
    offset = (1 + q) ** 2 * (ln2 - 2 * (1 - q) * (1 + ln2 / 4)) + flattening**2 / 4
    third = q * (3 + q**2) * logarithm - (1 + 3 * q**2) * ellipticity - offset
    return -first / (2 * flattening), third / (2 * flattening**2)


def set_multipoles(columns: Mapping[str, np.ndarray], elliptical: bool, draws: np.ndarray) -> None:
    """Fill in the series of `draws`, in units of θ_E."""
    q = columns["axis_ratio"]
    scale = np.sqrt(q) if elliptical else 1 / np.sqrt(q)
    a1, a3, a4 = (scale * columns[f"a{m}"] * np.exp(-1j * m * columns[f"delta_phi_{m}"]) for m in ORDERS)
    point = (q if elliptical else np.ones_like(q))[:, None] * _CIRCLE.real + 1j * _CIRCLE.imag
    inverse_radius = 1 / np.sqrt(point.real**2 + point.imag**2)
    phase = point * inverse_radius
    waves = phase * (a1[:, None] + phase * phase * (a3[:, None] + phase * a4[:, None]))
    density = np.fft.rfft(waves.real * inverse_radius)[:, :MULTIPOLE_TERMS] / MULTIPOLE_TERMS
    density[:, 0] /= 2

    n = np.arange(MULTIPOLE_TERMS)
    series = density / np.where(n == 1, np.inf, 1 - n**2)
    if elliptical:
        (along_1, along_3), (across_1, across_3) = _constant_deflections(q), _constant_deflections(1 / q)
        series[:, 1] = (
            a1.real * along_1 + a3.real * along_3 + 1j * (a1.imag * across_1 - a3.imag * across_3) / q
        )
    draws["multipole_series"] = series.view(float).reshape(len(q), -1, 2)
    draws["multipole_resonance"] = np.column_stack([density[:, 1].real, density[:, 1].imag]) / 2
    draws["multipole_terms"] = np.maximum((n * (abs(density) > _NEGLIGIBLE)).max(axis=1, initial=0) + 1, 2)
