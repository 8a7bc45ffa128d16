"""The cosmology, as the table from which the kernel lays its planes."""

import numpy as np

from quadpk.simulate.kernel.constants import PIVOT_MASS_MSUN
from quadpk.simulate.kernel.tracing import planes
from quadpk.theory.cosmology import C_KM_S, Cosmology


def distance_table(cosmology: Cosmology, z_source: float) -> np.ndarray:
    z = np.maximum(np.arange(0, z_source + 2 * planes.TABLE_STEP, planes.TABLE_STEP), 1e-9)
    table = np.empty((len(z), 3))
    table[:, planes.DISTANCE_OVER_Z_MPC] = cosmology.comoving_distance_mpc(z) / z
    table[:, planes.SLICE_WIDTH_MPC] = planes.PLANE_SPACING * C_KM_S / cosmology.hubble_km_s_mpc(z)
    table[:, planes.PIVOT_R200_MPC] = cosmology.r200_mpc(PIVOT_MASS_MSUN, z)
    return table
