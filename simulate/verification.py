"""Checking realizations against independent calculations."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from quadpk.banks.bank import MAGNIFICATIONS, Bank, open_banks
from quadpk.errors import QuadpkError
from quadpk.progress import progress_bars
from quadpk.simulate.kernel.tracing.solve import EXACT_SCATTER_ARCSEC
from quadpk.simulate.kernel.tracing.unknowns import Held
from quadpk.simulate.reference.fine_grid import fine_grid, magnifications
from quadpk.simulate.reference.twin import Reference, galaxy_centre

from .realization import Realization, rebuild_row

SOURCE_MISS_LIMIT_ARCSEC = 1e-4
RATIO_ERROR_LIMIT = 0.05  # far above the usual error, which a few rows at the box's corners approach


def brute_force_magnifications(row: Realization, most_pairs: float = np.inf) -> np.ndarray:
    """With the macromodel solved again, from the kernel's, so that both stay on one branch of solutions."""
    reference = Reference(row, most_pairs)
    macromodel, _ = reference.solve(row.result["macromodel"])
    images, source, _ = reference.true_images(macromodel)
    shoot = partial(reference.shoot, macromodel=macromodel)
    grid, beta = fine_grid(shoot, row.draw, images, source, galaxy_centre(macromodel))
    return magnifications(grid, beta, row.draw, source)


def brute_force_solves(row: Realization) -> bool:
    """Whether the solve rule succeeds with SciPy's least squares, which is not shown the kernel's answer."""
    reference, fits = Reference(row), []
    for start in [row.result["halo_free_macromodel"], *row.draw["starts"][: row.draw["start_count"]]]:
        fits.append(reference.solve(start))
        if fits[-1][1] < EXACT_SCATTER_ARCSEC:
            break
    best, scatter = min(fits, key=lambda fit: fit[1])
    if row.draw["held"] == Held.ALONG_LINE:
        return scatter < EXACT_SCATTER_ARCSEC
    centred = abs(galaxy_centre(best) - complex(*row.draw["centre"])) <= row.draw["centre_within"]
    return bool(centred and (scatter < EXACT_SCATTER_ARCSEC or reference.true_images(best)[2]))


def retrace_in_lenstronomy(row: Realization) -> tuple[float, np.ndarray]:
    """How far the four images land from the source at worst, in arcsec, and their magnifications.

    The reference lays the grid out, since lenstronomy takes a second or more for each call.
    """
    macromodel, images, source = (
        row.result["macromodel"],
        row.images[0] + 1j * row.images[1],
        complex(*row.source),
    )
    shoot = partial(Reference(row).shoot, macromodel=macromodel)
    grid, _ = fine_grid(shoot, row.draw, images, source, galaxy_centre(macromodel))
    model, kwargs = row.to_lenstronomy()
    theta = np.concatenate([images, grid.theta])
    beta_x, beta_y = model.ray_shooting(theta.real, theta.imag, kwargs)
    beta = beta_x + 1j * beta_y
    return float(abs(beta[:4] - source).max()), magnifications(grid, beta[4:], row.draw, source)


@dataclass(frozen=True)
class RowAudit:
    lens: str
    row: int
    source_miss_arcsec: float
    ratio_errors: tuple[float, ...]  # of the stored flux ratios to the first image, over lenstronomy's

    @property
    def passed(self) -> bool:
        ratios_agree = all(abs(error) < RATIO_ERROR_LIMIT for error in self.ratio_errors)
        return ratios_agree and self.source_miss_arcsec < SOURCE_MISS_LIMIT_ARCSEC


def verify_banks(
    run_folder: str | Path, *, rows: int = 2, seed: int = 0, progress: bool = False
) -> list[RowAudit]:
    """Re-trace `rows` random solved rows of each bank in lenstronomy, and compare with what is stored."""
    if rows < 1:
        raise QuadpkError(f"rows must be at least 1, not {rows}.")
    sample = list(_sample(run_folder, rows, np.random.default_rng(seed)))
    audits = []
    with progress_bars(progress) as bars:
        for bank, row, stored in bars.track(sample, description="Re-tracing"):
            miss, retraced = retrace_in_lenstronomy(rebuild_row(bank, row))
            errors = (stored[1:] / stored[0]) / (retraced[1:] / retraced[0]) - 1
            audits.append(RowAudit(bank.lens.name, row, miss, tuple(errors.tolist())))
    return audits


def _sample(
    run_folder: str | Path, rows: int, rng: np.random.Generator
) -> Iterator[tuple[Bank, int, np.ndarray]]:
    for bank in open_banks(run_folder):
        columns = bank.read()  # all of them, so that every checksum is verified
        for i in sorted(rng.permutation(np.flatnonzero(columns["solved"]))[:rows]):
            yield bank, int(columns["row"][i]), np.array([columns[name][i] for name in MAGNIFICATIONS], float)
