"""Allocating the kernel's memory, since the kernel itself allocates nothing."""

from typing import Any

import numpy as np

from quadpk.lenses.lens import MAX_SOURCE_REDSHIFT
from quadpk.simulate.kernel.constants import MAX_SATELLITES
from quadpk.simulate.kernel.entry import Scene
from quadpk.simulate.kernel.flux.beam import DEFLECTOR, IMAGE, MAX_DEFLECTORS
from quadpk.simulate.kernel.flux.quadrature import BATCH, FRAME, MAX_TILES
from quadpk.simulate.kernel.halos import drawn, tnfw
from quadpk.simulate.kernel.halos.abundance import GROUP
from quadpk.simulate.kernel.halos.subhalos import INFALL_KNOTS
from quadpk.simulate.kernel.interface import MACROMODEL, NODES
from quadpk.simulate.kernel.simd.lanes import WIDTH
from quadpk.simulate.kernel.simd.randomness import STREAM
from quadpk.simulate.kernel.tracing import rays
from quadpk.simulate.kernel.tracing.least_squares import FIT
from quadpk.simulate.kernel.tracing.planes import PLANE, PLANE_SPACING


def _aligned(shape: Any, dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def new_scene(halo_capacity: int) -> Scene:
    planes = int(MAX_SOURCE_REDSHIFT / PLANE_SPACING) + MAX_SATELLITES + 3
    columns = (
        (halo_capacity + planes * WIDTH) // 1024 * 1024 + 1024 + 9 * WIDTH
    )  # keeps the rows out of each other's cache sets
    return Scene(
        drawn=_aligned((drawn.PROPERTIES, columns), np.float32),  # pages that are never touched cost nothing
        halos=_aligned((tnfw.HALO_FIELDS, columns), np.float32),
        convergences=_aligned(4 * columns, np.float32),
        planes=_aligned(planes, PLANE),
        smooth_planes=_aligned(MAX_SATELLITES + 2, PLANE),
        bundle=_aligned(rays.BUNDLE_SIZE, np.float64),
        spare_bundle=_aligned(rays.BUNDLE_SIZE, np.float64),
        groups=_aligned(planes, GROUP),
        streams=_aligned(1, STREAM),
        infall_quartic=np.zeros((INFALL_KNOTS, NODES), np.float32),
        fit=_aligned(1, FIT),
        models=np.zeros((3, len(MACROMODEL))),
        smooth_stretches=np.zeros((4, 2)),
        images=_aligned(1, IMAGE),
        deflectors=_aligned((4, MAX_DEFLECTORS), DEFLECTOR),
        frame=_aligned(1, FRAME),
        tiles=np.zeros((MAX_TILES, 4)),
        constants=_aligned(4 * BATCH * WIDTH, np.float32),
        hidden=np.zeros(BATCH),
        work=_aligned(max(4 * BATCH * WIDTH, 4 * rays.BLOCK, drawn.BLOCK), np.float32),
        tile_convergences=_aligned(BATCH * WIDTH, np.float32),
        near_indices=np.zeros(MAX_DEFLECTORS, np.int32),
    )
