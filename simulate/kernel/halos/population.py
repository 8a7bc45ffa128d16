"""Every halo in the cone: its properties are drawn, and then its profile is packed.

The work goes in short loops over sixteen halos at a time. The processor overlaps their iterations, as
it would not those of one long loop.

Column i of `scene.drawn` belongs to column `origin` + i of `scene.halos`. Unless the properties are to
be kept, the origin follows the packing, so that the same few columns are reused and stay in cache.
"""

import numpy as np

from quadpk.simulate.kernel.simd.inner_functions import compiled, inlined
from quadpk.simulate.kernel.simd.lanes import WIDTH, Record, integer, load, single, sqrt, store
from quadpk.simulate.kernel.simd.randomness import disc_lanes

from .abundance import count_halos, draw_masses, set_sizes
from .clusters import count_clusters, draw_clusters
from .concentrations import LOG_C_LOW, draw_concentrations, set_field_medians, truncate_at_r50
from .drawn import BLOCK, MASS_NODE, MULTIPLICITY, X, Y
from .merging import place_merged
from .packing import pack_halos, pack_points
from .streams import Streams, open_streams
from .stripping import LOG_LEAST_CONCENTRATION, mean_bound_fraction, strip
from .subhalos import draw_infall, draw_tidal_radii, fit_infall_quartic, set_infall_medians

_SHORT_BLOCK = 256  # halos whose properties and profiles fit in the innermost cache together


@inlined
def _draw_masses_and_places(
    streams: Streams,
    draw: Record,
    group: Record,
    plane: Record,
    drawn: np.ndarray,
    first: int,
    end: int,
    origin: int,
) -> None:
    draw_masses(streams.masses, group, drawn, first, end)
    for start in range(first, end, WIDTH):
        mass_bins = integer(load(drawn[MASS_NODE], start))
        area, cos, sin = disc_lanes(streams.places, draw.shifts, (origin + start) // WIDTH, mass_bins)
        if draw.merges:
            x, y, multiplicity = place_merged(streams.places, group, plane, mass_bins, area, cos, sin)
        else:
            radius = plane.cone_radius * sqrt(area)
            x, y, multiplicity = plane.axis_x + radius * cos, plane.axis_y + radius * sin, single(1)
        store(drawn[X], start, x)
        store(drawn[Y], start, y)
        store(drawn[MULTIPLICITY], start, multiplicity)
    set_sizes(draw, plane, drawn, first, end)


@inlined
def _begin_field_halos(
    scene: Record,
    streams: Streams,
    draw: Record,
    group: Record,
    plane: Record,
    log_c: np.ndarray,
    origin: int,
) -> None:
    """All that depends on their plane."""
    end = plane.first_halo + group.count - origin
    for start in range(plane.first_halo - origin, end, BLOCK):
        stop = min(start + BLOCK, end)
        _draw_masses_and_places(streams, draw, group, plane, scene.drawn, start, stop, origin)
        set_field_medians(plane, log_c, scene.drawn, start, stop)


@inlined
def _finish_field_halos(
    scene: Record, streams: Streams, draw: Record, first: int, end: int, origin: int
) -> None:
    """The rest, for many planes at once, since most hold too few halos to fill a loop."""
    for start in range(first - origin, end - origin, _SHORT_BLOCK):
        stop = min(start + _SHORT_BLOCK, end - origin)
        draw_concentrations(streams.concentrations, scene.work, draw, LOG_C_LOW, scene.drawn, start, stop)
        truncate_at_r50(scene.drawn, start, stop)
        pack_halos(scene.drawn, start, stop, scene.halos, origin)


@inlined
def _add_subhalos(
    scene: Record,
    streams: Streams,
    draw: Record,
    group: Record,
    plane: Record,
    keeps: bool,
) -> None:
    drawn, work, quartic, end = scene.drawn, scene.work, scene.infall_quartic, plane.end_halo + group.count
    log_least_c = LOG_LEAST_CONCENTRATION if draw.is_tidal else LOG_C_LOW
    for column in range(plane.end_halo, end, BLOCK):
        origin = 0 if keeps else column
        start, stop = column - origin, min(column + BLOCK, end) - origin
        _draw_masses_and_places(streams, draw, group, plane, drawn, start, stop, origin)
        draw_infall(streams.infall, draw, drawn, start, stop)
        set_infall_medians(quartic, draw, drawn, start, stop)
        if not draw.is_tidal:
            draw_tidal_radii(streams.orbits, work, draw, plane, drawn, start, stop)
        draw_concentrations(streams.concentrations, work, draw, log_least_c, drawn, start, stop)
        if draw.is_tidal:
            strip(streams.orbits, work, draw, drawn, start, stop)
        pack_halos(drawn, start, stop, scene.halos, origin)
    plane.end_halo = end


@inlined
def _add_clusters(
    scene: Record, streams: Streams, draw: Record, plane: Record, counts: np.ndarray, keeps: bool
) -> None:
    origin = 0 if keeps else plane.end_halo
    end = draw_clusters(streams.clusters, draw, plane, counts, scene.drawn, plane.end_halo - origin)
    pack_points(scene.drawn, plane.end_halo - origin, end + 4, scene.halos, origin)
    plane.end_halo = origin + end


@inlined
def _whole_quads(columns: int) -> int:
    """Rays meet halos four at a time; the spare columns are halos of no strength."""
    return (columns + 3) & ~3


@compiled
def populate(
    scene: Record,
    draw: Record,
    planes: np.ndarray,
    log_field: np.ndarray,
    log_c: np.ndarray,
    log_subhalos: np.ndarray,
    result: Record,
    keeps: bool,
) -> bool:
    """Fill `scene.halos`, the sheets, and the counts of `result`. Returns whether there was room.

    A plane has its field halos, then its subhalos, then its clusters. If it `keeps` them, `scene.drawn`
    ends with their properties.
    """
    streams = open_streams(scene, draw)
    fit_infall_quartic(scene.infall_quartic, draw, log_c)
    bound = mean_bound_fraction(scene.infall_quartic, draw, scene.drawn) if draw.is_tidal else single(1)
    groups = scene.groups[: count_halos(scene, streams.counts, draw, planes, log_field, log_subhalos, bound)]
    count = clusters = 0
    for group in groups:
        count += group.count
        if group.holds_subhalos and draw.cluster_radius > 0:
            clusters = count_clusters(streams.clusters, draw, planes[group.plane], result.cluster_counts)
    if count + clusters + (len(groups) + 3) * WIDTH > scene.halos.shape[1]:
        result.halo_count = count + clusters
        return False

    result.halo_count = count
    filled = packed = np.int64(0)
    for index, group in enumerate(groups):
        plane = planes[group.plane]
        if group.holds_subhalos:
            result.subhalo_columns[0], result.subhalo_columns[1] = (
                plane.end_halo,
                plane.end_halo + group.count,
            )
            _add_subhalos(scene, streams, draw, group, plane, keeps)
            if clusters:
                _add_clusters(scene, streams, draw, plane, result.cluster_counts, keeps)
            plane.end_halo = filled = packed = _whole_quads(plane.end_halo)
        else:
            plane.first_halo, origin = filled, 0 if keeps else packed
            _begin_field_halos(scene, streams, draw, group, plane, log_c, origin)
            plane.end_halo = filled = _whole_quads(filled + group.count)
            if index + 1 == len(groups) or groups[index + 1].holds_subhalos or filled - packed > BLOCK:
                _finish_field_halos(scene, streams, draw, packed, filled, origin)
                packed = filled
    return True
