"""The kernel's only door to the rest of the package.

numba freezes these values into the machine code, so all that `__all__` names is part of the cache's key.
"""

from quadpk.lenses.lens import MAX_SATELLITES
from quadpk.models.halo_model import (
    LOG_MASS_NODES,
    LOG_MASS_STEP,
    MASS_NODES_MSUN,
    PIVOT_MASS_MSUN,
    REDSHIFT_NODES,
    REDSHIFT_STEP,
)
from quadpk.theory.cosmology import ARCSEC_PER_RADIAN, C_KM_S, G_MPC_KM2_S2_MSUN

__all__ = [
    "ARCSEC_PER_RADIAN",
    "C_KM_S",
    "G_MPC_KM2_S2_MSUN",
    "LOG_MASS_NODES",
    "LOG_MASS_STEP",
    "MASS_NODES_MSUN",
    "MAX_SATELLITES",
    "PIVOT_MASS_MSUN",
    "REDSHIFT_NODES",
    "REDSHIFT_STEP",
]
