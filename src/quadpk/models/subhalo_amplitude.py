"""How the number of subhalos is coupled to that of field halos."""

from quadpk.arrays import Array, Bounds
from quadpk.theory.terms import SUBHALO_DEX

from .distributions import truncated_normal
from .halo_model import Subhalos

COUPLING: Bounds = {"sigma_sub_quantile": (0.0, 1.0)}
MOST_SIGMA_SUB = {"tidal": 0.5, "gilman2022": 0.125}
_PAPER_SCATTER = 0.2  # of Σ_sub over its ΛCDM value


def coupled_sigma_sub(subhalos: Subhalos, abundance: Array, quantile: Array, lcdm_value: float) -> Array:
    """Σ_sub over its ΛCDM value is log-normal about `abundance`, within 4σ. The paper's is a cut normal."""
    if subhalos == "tidal":
        return (
            lcdm_value
            * abundance
            * 10 ** truncated_normal(quantile, 0.0, SUBHALO_DEX, -4 * SUBHALO_DEX, 4 * SUBHALO_DEX)
        )
    return truncated_normal(
        quantile, lcdm_value * abundance, lcdm_value * _PAPER_SCATTER, 0.0, MOST_SIGMA_SUB[subhalos]
    )
