"""The kernel's only door to the rest of the package.

numba freezes these values into the machine code, so all that `__all__` names is part of the cache's key.
"""

from quadpk.lenses.lens import MAX_SATELLITES
from quadpk.models.halo_model import (
    KERNEL_LOG_MASSES,
    PIVOT_MASS_MSUN,
    REDSHIFT_NODES,
    REDSHIFT_STEP,
)
from quadpk.theory.cosmology import ARCSEC_PER_RADIAN, C_KM_S, G_MPC_KM2_S2_MSUN, PLANCK18

OMEGA_M = PLANCK18.omega_m

__all__ = [
    "ARCSEC_PER_RADIAN",
    "C_KM_S",
    "G_MPC_KM2_S2_MSUN",
    "KERNEL_LOG_MASSES",
    "MAX_SATELLITES",
    "OMEGA_M",
    "PIVOT_MASS_MSUN",
    "REDSHIFT_NODES",
    "REDSHIFT_STEP",
]
