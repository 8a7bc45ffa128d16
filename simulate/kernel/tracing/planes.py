"""The lens planes of one realization.

In a flat universe a ray's angular position is piecewise linear in 1/χ. A plane's `lever` is its
1/χ, rescaled to be 1 at the main lens and 0 at the source. A deflector adds a *kick* to the ray's
slope, and moves the ray on a later plane by the kick times the difference of their levers. On the
main plane the kick is the usual reduced deflection.
"""

import math

import numpy as np

from quadpk.simulate.kernel.constants import (
    ARCSEC_PER_RADIAN,
    C_KM_S,
    G_MPC_KM2_S2_MSUN,
    PIVOT_MASS_MSUN,
    REDSHIFT_STEP,
)
from quadpk.simulate.kernel.simd.inner_functions import compiled, inlined
from quadpk.simulate.kernel.simd.lanes import WIDTH, Record, load, store

PLANE_SPACING = 0.02
# Where far halos are merged, so are slices of that width: each plane but the main one spans a tenth of its redshift.
_MERGED_SLICES_PER_REDSHIFT = 5
CONE_CLOSING = 0.8
# The table of distances: its step in redshift, and its columns.
TABLE_STEP = 0.005
DISTANCE_OVER_Z_MPC, SLICE_WIDTH_MPC, PIVOT_R200_MPC = range(3)
_PIVOT_STRENGTH_MPC = 4 * G_MPC_KM2_S2_MSUN * PIVOT_MASS_MSUN / C_KM_S**2

PLANE = np.dtype(
    [
        # The four rays on this plane, as `rays.trace` leaves them.
        *[
            (name, "f4", WIDTH)
            for name in ("x", "y", "row_x", "row_y", "smooth_xx", "smooth_xy", "smooth_yy")
        ],
        ("sums", "f4", (6, WIDTH)),  # its halos' kick, Hessian and squared flexion
        ("summed_at", "f4", (2, WIDTH)),
        ("is_summed", "i8"),
        ("z", "f8"),
        ("lever", "f8"),
        ("table_position", "f8"),  # on the halo tables' redshift axis
        ("kpc_per_arcsec", "f8"),
        ("cone_radius", "f8"),
        ("volume_mpc3", "f8"),  # comoving; zero on a plane that only holds a satellite
        ("pivot_r200", "f8"),  # arcsec
        ("pivot_strength", "f8"),  # kick × distance from a point of the pivot mass, arcsec²
        ("axis_x", "f8"),
        ("axis_y", "f8"),
        ("sheet", "f8"),  # the negative sheet's kick per arcsec from the axis
        ("first_halo", "i8"),
        ("end_halo", "i8"),
        ("satellites", "i8"),  # a bit for each one on this plane
        ("is_main", "i8"),
    ]
)


@inlined
def _interpolate(table: np.ndarray, z: float, column: int) -> float:
    position = z * (1 / TABLE_STEP)
    row = int(position)
    return table[row, column] + (position - row) * (table[row + 1, column] - table[row, column])


@inlined
def _insert(planes: np.ndarray, count: int, z: float, satellites: int, slices: int) -> int:
    """Keep the planes in order of redshift, and return how many there now are."""
    slot = count
    while slot > 0 and planes[slot - 1].z > z:
        slot -= 1
    if slot > 0 and planes[slot - 1].z == z:
        planes[slot - 1].satellites |= satellites
        return count
    for i in range(count, slot, -1):
        later, earlier = planes[i], planes[i - 1]
        later.z, later.satellites, later.volume_mpc3 = earlier.z, earlier.satellites, earlier.volume_mpc3
    planes[slot].z, planes[slot].satellites, planes[slot].volume_mpc3 = z, satellites, slices
    return count + 1


@compiled
def lay_planes(planes: np.ndarray, draw: Record, table: np.ndarray, with_halos: bool) -> int:
    """Fill in empty planes, ending with the source's, and return how many there are."""
    before = int(draw.z_lens / PLANE_SPACING - 0.5 + 1e-6) if with_halos else 0
    after = int((draw.z_source - draw.z_lens) / PLANE_SPACING - 0.5 + 1e-6) if with_halos else 0
    count, step = 0, -before
    while step <= after:
        thickest = int(_MERGED_SLICES_PER_REDSHIFT * (draw.z_lens + step * PLANE_SPACING) + 0.5) * draw.merges
        slices = max(min(thickest, after + 1 - step if step > 0 else -step), 1)
        z = draw.z_lens + (step + 0.5 * (slices - 1)) * PLANE_SPACING
        count, step = _insert(planes, count, z, 0, slices * with_halos), step + slices
    for satellite in range(draw.satellite_count):
        count = _insert(planes, count, draw.satellite_z[satellite], 1 << satellite, 0)
    count = _insert(planes, count, draw.z_source, 0, 0)

    source_nearness = 1 / (draw.z_source * _interpolate(table, draw.z_source, DISTANCE_OVER_Z_MPC))
    span = 1 / (draw.z_lens * _interpolate(table, draw.z_lens, DISTANCE_OVER_Z_MPC)) - source_nearness
    for i in range(count):
        plane = planes[i]
        z = plane.z
        distance_mpc = z * _interpolate(table, z, DISTANCE_OVER_Z_MPC)
        plane.is_main = z == draw.z_lens
        plane.lever = (1 / distance_mpc - source_nearness) / span
        plane.table_position = math.log1p(z) / REDSHIFT_STEP
        plane.kpc_per_arcsec = 1e3 * distance_mpc / ((1 + z) * ARCSEC_PER_RADIAN)
        plane.cone_radius = draw.cone_radius * (1 - CONE_CLOSING * max(1 - plane.lever, 0.0))
        area_mpc2 = np.pi * (plane.cone_radius * distance_mpc / ARCSEC_PER_RADIAN) ** 2
        plane.volume_mpc3 *= area_mpc2 * _interpolate(table, z, SLICE_WIDTH_MPC)
        plane.pivot_r200 = 1e3 * _interpolate(table, z, PIVOT_R200_MPC) / plane.kpc_per_arcsec
        plane.pivot_strength = _PIVOT_STRENGTH_MPC * ARCSEC_PER_RADIAN**2 * (1 + z) * span
        plane.axis_x = plane.axis_y = plane.sheet = 0.0
        plane.first_halo = plane.end_halo = 0
    return count


@compiled
def centre_cone(planes: np.ndarray, traced: np.ndarray) -> None:
    """Put on each plane the four rays through the halo-free planes `traced`, and the cone's axis on their mean."""
    behind = 0
    for plane in planes:
        while behind < len(traced) - 1 and traced[behind].z < plane.z:
            behind += 1
        near, far = traced[max(behind - 1, 0)], traced[behind]
        share = (near.lever - plane.lever) / (near.lever - far.lever) if behind else 0.0
        plane.axis_x = _mean_ray(near.x) * (1 - share) + _mean_ray(far.x) * share
        plane.axis_y = _mean_ray(near.y) * (1 - share) + _mean_ray(far.y) * share
        store(plane.x, 0, load(near.x, 0) * (1 - share) + load(far.x, 0) * share)
        store(plane.y, 0, load(near.y, 0) * (1 - share) + load(far.y, 0) * share)


@inlined
def _mean_ray(lanes: np.ndarray) -> float:
    return 0.25 * (lanes[0] + lanes[4] + lanes[8] + lanes[12])
