"""What goes into the kernel and what comes out. Angles on the sky are in arcsec."""

from enum import IntEnum

import numpy as np

from quadpk.simulate.kernel.simd.randomness import STATE_WORDS

from .constants import MASS_NODES_MSUN, MAX_SATELLITES

STARTS = 3
SERIES_TERMS = MULTIPOLE_TERMS = 64
# The halos of each mass bin are dealt into sets, each of which can be shifted on the sky.
HALO_SETS = (8, len(MASS_NODES_MSUN) - 1)  # (set, mass bin)

# A macromodel is an array of these, as lenstronomy defines them. The ellipticity, (1 − q)/(1 + q), and the
# shear are each there twice: as two components, and as a size and an angle. `unknowns` keeps them in step.
MACROMODEL = (
    *("theta_e", "center_x", "center_y"),
    *("e1", "e2", "ellipticity", "position_angle"),
    *("gamma1", "gamma2", "shear", "shear_angle"),
)
THETA_E, CENTER_X, CENTER_Y, E1, E2, ELLIPTICITY, POSITION_ANGLE, GAMMA1, GAMMA2, SHEAR, SHEAR_ANGLE = range(
    11
)


class Outcome(IntEnum):
    EXACT = 0  # the drawn positions share one source
    WITHIN_TOLERANCE = 1  # they do not, but the source's true images are close to them
    IMAGE_DISPLACED = 2  # unsolved: a true image lies beyond the tolerance
    IMAGE_LOST = 3  # unsolved: there is no true image near a drawn position
    CENTRE_DISPLACED = 4  # unsolved: the galaxy's centre is outside its prior


# Everything about one realization that is drawn before its halos.
DRAW = np.dtype(
    [
        ("z_lens", "f8"),
        ("z_source", "f8"),
        ("image_x", "f8", 4),
        ("image_y", "f8", 4),
        ("position_tolerance", "f8", 4),
        ("gamma", "f8"),
        ("held", "i8"),  # an `unknowns.Held`
        ("aligned_m4_arcsec", "f8"),  # the amplitude of a lone, circular m = 4 multipole along the major axis
        ("multipole_terms", "i8"),
        ("multipole_series", "f8", (MULTIPOLE_TERMS, 2)),  # in units of θ_E
        ("multipole_resonance", "f8", 2),
        ("centre", "f8", 2),  # the galaxy's, as far as it is known
        ("centre_within", "f8"),
        ("start_count", "i8"),
        ("series", "f8", SERIES_TERMS),
        ("starts", "f8", (STARTS, len(MACROMODEL))),  # only their unknowns and the held size are read
        ("satellite_count", "i8"),
        *[(f"satellite_{name}", "f8", MAX_SATELLITES) for name in ("x", "y", "theta_e", "z")],
        ("source_count", "i8"),
        ("source_sigma", "f8", 2),
        ("source_offset_y", "f8", 2),
        ("source_share", "f8", 2),  # of the unlensed flux
        ("aperture", "f8"),
        ("cone_radius", "f8"),
        ("two_halo_boost", "f8"),
        ("log_subhalo_scale", "f8"),
        ("host_r200_kpc", "f8"),
        ("host_core_kpc", "f8"),
        *[
            (f"cluster_{name}", "f8")
            for name in ("density_msun_kpc2", "log10_mass", "log10_mass_sd", "radius")
        ],
        ("seed", "i4", STATE_WORDS),
        ("shifts", "f4", (2, *HALO_SETS)),  # in the area within a halo, and in its angle; zero in a bank
    ],
    align=True,
)

RESULT = np.dtype(
    [
        ("outcome", "i8"),
        ("halo_count", "i8"),
        ("subhalo_count", "i8"),
        ("cluster_counts", "i8", 4),
        ("mu", "f8", 4),
        ("macromodel", "f8", len(MACROMODEL)),
        ("halo_free_macromodel", "f8", len(MACROMODEL)),
        ("scatter", "f8"),  # rms over the drawn positions, in the source plane
        ("source_x", "f8"),
        ("source_y", "f8"),
        ("image_x", "f8", 4),  # the true images; the drawn positions if the solve is exact
        ("image_y", "f8", 4),
    ],
    align=True,
)
