"""The flux integrals by brute force, for any ray tracer: a fine grid over each image's whole aperture.

Cells are quartered until they are small beside the source. Only those that map well clear of it,
by a margin of their own size, are dropped on the way. Positions are complex numbers.
"""

from typing import NamedTuple

import numpy as np

from .twin import Shooter

_GAUSS = np.array([-1 - 1j, 1 - 1j, -1 + 1j, 1 + 1j]) / np.sqrt(3)
_FIRST_CELLS = 6  # along the image's long axis
_SOURCE_EDGE = 4.6  # in σ
_NEGLIGIBLE = 1e-5  # of the unlensed flux


class Grid(NamedTuple):
    """Rays, each with the image it belongs to, the source component it measures, and its area."""

    theta: np.ndarray
    image: np.ndarray
    component: np.ndarray
    area: np.ndarray


def magnifications(grid: Grid, beta: np.ndarray, draw: np.void, source: complex) -> np.ndarray:
    """From the source positions `beta` of the grid's rays."""
    sigma, centre = (
        draw["source_sigma"][grid.component],
        source + 1j * draw["source_offset_y"][grid.component],
    )
    brightness = np.exp(-0.5 * (abs(beta - centre) / sigma) ** 2) / (2 * np.pi * sigma**2)
    return np.bincount(grid.image, brightness * grid.area * draw["source_share"][grid.component], minlength=4)


def fine_grid(
    shoot: Shooter, draw: np.void, images: np.ndarray, source: complex, lens_centre: complex
) -> tuple[Grid, np.ndarray]:
    """The grid, and its rays' source positions. No bright cell maps to more than σ across."""
    parts = []
    for image, (axis, aspect) in enumerate(_shapes(shoot, images)):
        rivals = np.where(np.arange(4) == image, lens_centre, images) - images[image]
        for component in range(draw["source_count"]):
            centre, sigma = source + 1j * draw["source_offset_y"][component], draw["source_sigma"][component]
            rays = _refine(shoot, images[image], axis, aspect, rivals, draw["aperture"], centre, sigma)
            parts += [
                (theta, np.full(len(theta), image), np.full(len(theta), component), area, beta)
                for theta, area, beta in rays
            ]
    *grid, beta = (np.concatenate(column) for column in zip(*parts))
    return Grid(*grid), beta


def _shapes(shoot: Shooter, images: np.ndarray) -> list[tuple[complex, int]]:
    """Each image's long axis and its aspect ratio, on a scale that single halos do not upset."""
    step = 0.02
    right, left, up, down = shoot((images + step * np.array([[1], [-1], [1j], [-1j]])).ravel()).reshape(4, 4)
    columns = np.stack([right - left, up - down], axis=1)
    _, values, axes = np.linalg.svd(np.stack([columns.real, columns.imag], axis=1))
    return [(complex(*axis[1]), int(np.clip(big / small, 1, 6))) for axis, (big, small) in zip(axes, values)]


def _refine(
    shoot: Shooter,
    image: complex,
    axis: complex,
    aspect: int,
    rivals: np.ndarray,
    aperture: float,
    source: complex,
    sigma: float,
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    def oriented(cells: np.ndarray) -> np.ndarray:
        return axis * (cells.real + 1j * cells.imag / aspect)

    half, rays = aperture / _FIRST_CELLS, []
    along, across = (half * np.arange(1 - count, count, 2) for count in (_FIRST_CELLS, _FIRST_CELLS * aspect))
    cells = np.add.outer(along, 1j * across).ravel()
    while len(cells):
        offsets = oriented(cells[:, None] + half * _GAUSS)
        borders = ((offsets[..., None] * rivals.conj()).real - abs(rivals) ** 2 / 2) / abs(rivals)
        beyond = np.maximum(borders.max(axis=-1), abs(offsets) - aperture)
        near = beyond.min(axis=1) < 0.6 * half
        cells, offsets, beyond = cells[near], offsets[near], beyond[near]
        beta = shoot((image + offsets).ravel()).reshape(-1, 4)
        miss = (beta - source) / sigma
        size = np.sqrt(3) * abs(miss - miss[:, [1, 3, 0, 2]]).max(axis=1)
        warp = abs(miss @ np.array([1, -1, -1, 1]))
        closest, area = abs(miss).min(axis=1), half**2 / aspect
        light = 4 * area / (2 * np.pi * sigma**2) * np.exp(-0.5 * np.maximum(closest - size, 0) ** 2)
        on_border = (abs(beyond).min(axis=1) < 0.6 * half) & (light > 1e-2)
        coarse = (size > np.maximum(1, closest / 2.5)) | (warp * light > 1e-3) | on_border
        lit = closest < _SOURCE_EDGE + np.where(size > 4, 1.2, 0.3) * size
        split = lit & coarse & (area > _NEGLIGIBLE * 2 * np.pi * sigma**2)
        kept = (~split)[:, None] & (beyond < 0) & (abs(miss) < _SOURCE_EDGE + 0.5)
        rays.append((image + offsets[kept], np.full(kept.sum(), area), beta[kept]))
        half /= 2
        cells = (cells[split, None] + half * np.sqrt(3) * _GAUSS).ravel()
    return rays
