"""The properties that are drawn for each halo, before any profile is made of them.

A halo is one column of a float32 array with these rows. Angles are in arcsec.
"""

(
    X,
    Y,
    MASS_NODE,  # M200, at infall for a subhalo, as a fractional index into the tables' mass nodes
    POINT_STRENGTH,  # kick × distance from a point of that mass, times its multiplicity and its density's share
    R200,  # at infall for a tidal subhalo
    INFALL_DELAY,  # of a subhalo: its redshift at infall, less the lens's
    LOG_MEDIAN_CONCENTRATION,
    CONCENTRATION,
    INVERSE_NFW_MASS,  # 1/`tnfw.nfw_mass(c)`, which both the truncation and the profile need
    TRUNCATION,  # r_t/r200
    MULTIPLICITY,  # how many halos it stands for: see `merging`
) = range(11)
PROPERTIES = 11

BLOCK = 2048  # halos that stay in cache between loops. It is part of the order in which they are drawn
