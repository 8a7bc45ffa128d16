"""The running spectral index, q_p = (n_s, a_run, b_run)."""

import numpy as np

from quadpk.arrays import Array

LCDM_N_S = 0.9645
PARAMETERS = ("n_s", "a_run", "b_run")
LCDM = (LCDM_N_S, 0.0, 0.0)

# Half-widths of the uniform priors about ΛCDM, for each pivot in 1/Mpc.
PRIOR_HALF_WIDTHS = {1.0: (0.5, 0.2, 0.018), 0.5: (0.45, 0.18, 0.014), 0.1: (0.3, 0.1, 0.01)}


def log_power_ratio(q_p: Array, k_per_mpc: Array, pivot_per_mpc: float) -> Array:
    """ln(P/P_ΛCDM) = (n_s − 0.9645) L + a_run L² + b_run L³, with L = ln(k/pivot) above the pivot.

    Shapes: q_p (..., 3) and k (K,) give (..., K).
    """
    above_pivot = np.maximum(np.log(np.asarray(k_per_mpc) / pivot_per_mpc), 0)
    return (q_p - np.array(LCDM)) @ np.stack([above_pivot, above_pivot**2, above_pivot**3])
