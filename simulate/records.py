"""What goes into the kernel and what comes out. Angles on the sky are in arcsec."""

from enum import IntEnum

import numpy as np

from ..lens import MAX_SATELLITES
from .randomness import STATE_WORDS

STARTS = 3
SERIES_TERMS = 64
MACROMODEL = ("theta_e", "center_x", "center_y", "e1", "e2", "shear_angle")


class Outcome(IntEnum):
    EXACT = 0  # the drawn positions share one source
    WITHIN_TOLERANCE = 1  # they do not, but the source's true images are close to them
    IMAGE_DISPLACED = 2  # unsolved: a true image lies beyond the tolerance
    IMAGE_LOST = 3  # unsolved: there is no true image near a drawn position


# Everything about one realization that is drawn before its halos.
DRAW = np.dtype(
    [
        ("z_lens", "f8"),
        ("z_source", "f8"),
        ("image_x", "f8", 4),
        ("image_y", "f8", 4),
        ("position_tolerance", "f8", 4),
        ("gamma", "f8"),
        ("shear", "f8"),
        ("a4", "f8"),
        ("series", "f8", SERIES_TERMS),
        ("starts", "f8", (STARTS, len(MACROMODEL))),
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
        ("seed", "i4", STATE_WORDS),
    ],
    align=True,
)

RESULT = np.dtype(
    [
        ("outcome", "i8"),
        ("halo_count", "i8"),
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
