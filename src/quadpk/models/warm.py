"""Warm dark matter, with the suppression formulas of the JWST lensed quasar survey (arXiv:2511.07765)."""

import numpy as np

from quadpk.arrays import Bounds, Columns

from .halo_model import MASS_NODES_MSUN, SUBHALO_NUISANCES, HaloTables, lcdm_tables, subhalo_table

WARM_BOX: Bounds = {"log10_half_mode_mass": (4.0, 10.0), "sigma_sub": (0.0, 0.2)}
_LEAST_CONCENTRATION = 1.2


class WarmHalos:
    """ΛCDM's halos, with fewer and less concentrated ones below the half-mode mass."""

    @property
    def parameters(self) -> Bounds:
        return WARM_BOX

    @property
    def nuisances(self) -> Bounds:
        return {"subhalo_slope": SUBHALO_NUISANCES["subhalo_slope"], "delta_los": (0.9, 1.1)}

    def tables(self, values: Columns) -> HaloTables:
        (log_field, log_c), warmth = (
            lcdm_tables(),
            10.0 ** values["log10_half_mode_mass"][:, None] / MASS_NODES_MSUN,
        )
        fewer, flatter = -np.log1p(1.95 * warmth**0.8), -0.17 * np.log1p(60 * warmth)
        return HaloTables(
            np.add(log_field, (np.log(values["delta_los"])[:, None] + fewer)[:, None], dtype=np.float32),
            np.maximum(log_c + flatter[:, None], np.log(_LEAST_CONCENTRATION), dtype=np.float32),
            subhalo_table(values["sigma_sub"], values["subhalo_slope"], fewer),
        )
