"""What goes into the kernel and what comes out. Angles on the sky are in arcsec."""

from enum import IntEnum

import numpy as np

from quadpk.simulate.kernel.simd.randomness import STATE_WORDS

from .constants import KERNEL_LOG_MASSES, MAX_SATELLITES

STARTS = 3
NODES = KERNEL_LOG_MASSES.shape[1]
MULTIPOLE_ORDERS = (1, 3, 4)
SERIES_TERMS = MULTIPOLE_TERMS = 64
# The halos of each mass bin are dealt into sets, each of which can be shifted on the sky.
HALO_SETS = (8, NODES - 1)  # (set, mass bin)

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
    INEXACT = 5  # unsolved: the weighted galaxy takes exact solutions only
    WRONG_IMAGES = 6  # unsolved: without halos they are not two minima and two saddles


class Multipoles(IntEnum):
    ALIGNED = 0  # a lone, circular m = 4 along the major axis
    ELLIPTICAL = 1
    CIRCULAR = 2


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
        ("across", "f8", 2),  # the unit vector in (e1, e2) that is normal to the line of solutions
        ("log_galaxy_proposal", "f8"),  # for the weight; the kernel does not read it
        ("multipoles", "i8"),  # a `Multipoles`
        ("aligned_m4_arcsec", "f8"),
        ("multipole_amplitudes", "f8", 3),  # in units of θ_E
        ("multipole_angles", "f8", 3),
        ("multipole_follows_axis", "i8", 3),  # whether its angle is from the major axis, or else from +x
        # The kernel's own: `multipoles.expand` keeps these in step with the ellipticity.
        ("multipole_terms", "i8"),
        ("multipoles_expanded_at", "f8", 2),
        ("multipole_series", "c16", (2, MULTIPOLE_TERMS + 1)),
        ("shear_origin", "f8", 2),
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
        ("merges", "i8"),  # whether far, light halos are merged
        ("widest_beam", "f8"),  # the radius of an image of the lens's largest source
        ("two_halo_boost", "f8"),
        ("is_tidal", "i8"),  # also the row of `KERNEL_LOG_MASSES` that the tables are at
        ("concentration_scatter", "f8"),  # in ln c
        ("log_subhalo_scale", "f8"),
        ("infall", "f4", (4, NODES)),  # the delay's truncated normal: mean, sd, and its CDF at both ends
        ("longest_infall_delay", "f8"),  # in redshift; concentrations change no further
        ("log_host_concentration", "f8"),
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
        ("subhalo_columns", "i8", 2),  # the first in `scene.halos`, and the end
        ("cluster_counts", "i8", 4),
        ("mu", "f8", 4),
        ("macromodel", "f8", len(MACROMODEL)),
        ("halo_free_macromodel", "f8", len(MACROMODEL)),
        ("seen_centre", "f8", 2),  # the galaxy's, less the mean deflection by foreground halos
        ("halo_free_mu", "f8", 4),  # of points, with the solved galaxy at that centre
        ("log_jacobian", "f8"),  # likewise: ln |det ∂F/∂u|, of the sources' differences by the unknowns
        ("scatter", "f8"),  # rms over the drawn positions, in the source plane
        ("source_x", "f8"),
        ("source_y", "f8"),
        ("image_x", "f8", 4),  # the true images; the drawn positions if the solve is exact
        ("image_y", "f8", 4),
    ],
    align=True,
)
