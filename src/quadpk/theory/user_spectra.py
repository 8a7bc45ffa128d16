"""A user's power spectrum, as P/P_ΛCDM against k in 1/Mpc. Units are stated, and nothing is rescaled."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from quadpk.errors import QuadpkError, file_of, suggestion, users_code
from quadpk.files.tables import Row, Table, is_number

from .cosmology import PLANCK18

Quantity = Literal["ratio", "matter", "primordial"]
KUnit = Literal["1/Mpc", "h/Mpc"]
Spectrum = Callable[[np.ndarray], np.ndarray]  # of k in 1/Mpc

MAX_TABLE_BYTES = 20_000_000
STARTS_BY_PER_MPC, REACHES_PER_MPC = 1.0, 500.0
_WELL_MEASURED_PER_MPC, _WELL_MEASURED_FACTOR = (0.02, 0.2), 1.25
_CHECKED_K_PER_MPC = np.geomspace(_WELL_MEASURED_PER_MPC[0], 1.0, 50)
_NON_LINEAR_FACTOR = 4.0  # at 1/Mpc and z = 0, non-linear growth gives 9, and the steepest running here 3.8
_PLANCK_AMPLITUDE, _PLANCK_PIVOT_PER_MPC = 2.105e-9, 0.05


def lcdm_power(quantity: Quantity, k_per_mpc: np.ndarray) -> np.ndarray:
    """Linear matter at z = 0 in Mpc³, or the dimensionless spectrum of primordial curvature."""
    if quantity == "matter":
        return 2 * np.pi**2 * PLANCK18.dimensionless_power(k_per_mpc) / k_per_mpc**3
    tilt = (k_per_mpc / _PLANCK_PIVOT_PER_MPC) ** (PLANCK18.spectral_index - 1)
    return _PLANCK_AMPLITUDE * tilt if quantity == "primordial" else np.ones_like(k_per_mpc)


@dataclass(frozen=True)
class TabulatedSpectrum:
    """A function of k: straight in log-log between its points, and held level beyond them."""

    k_per_mpc: np.ndarray
    ratio: np.ndarray

    def __call__(self, k_per_mpc: np.ndarray) -> np.ndarray:
        log_ratio = np.log(np.maximum(self.ratio, 1e-30))
        return np.exp(np.interp(np.log(k_per_mpc), np.log(self.k_per_mpc), log_ratio))

    @property
    def note(self) -> str:
        first, last = (
            f"{self.ratio[i]:.3g} {side} k = {self.k_per_mpc[i]:.3g}/Mpc"
            for i, side in ((0, "below"), (-1, "above"))
        )
        return f"Beyond the table, P/P_ΛCDM is held at {first}, and at {last}."


def as_ratio(function: Spectrum, quantity: Quantity, origin: str = "The function") -> Spectrum:
    """P/P_ΛCDM, from a function of k in 1/Mpc that gives `quantity`. It is checked as a table is."""
    _check_choice(origin, "quantity", quantity, Quantity)

    def ratio(k_per_mpc: np.ndarray) -> np.ndarray:
        return ratio_at(function, k_per_mpc) / lcdm_power(quantity, k_per_mpc)

    _check_large_scales(origin, quantity, "1/Mpc", _CHECKED_K_PER_MPC, ratio(_CHECKED_K_PER_MPC))
    return ratio


def ratio_at(spectrum: Spectrum, k_per_mpc: np.ndarray) -> np.ndarray:
    with users_code("the spectrum", file_of(spectrum)):
        ratio = np.broadcast_to(np.asarray(spectrum(k_per_mpc.copy()), float), k_per_mpc.shape)
    if (bad := ~(np.isfinite(ratio) & (ratio >= 0))).any():
        raise QuadpkError(
            f"The spectrum is {ratio[bad][0]:g} at k = {k_per_mpc[bad][0]:.3g}/Mpc. "
            "It must be finite, and not negative."
        )
    return ratio


def _check_choice(origin: object, name: str, value: object, choices: object) -> None:
    if value not in get_args(choices):
        raise QuadpkError(f"{origin}: {name}: is {value}. {suggestion(str(value), get_args(choices))}")


def _check_large_scales(
    origin: object, quantity: Quantity, k_unit: KUnit, k: np.ndarray, ratio: np.ndarray
) -> None:
    """There ΛCDM is well measured, so a departure from it is a mistake in what the numbers are."""
    known = ratio[(k >= _WELL_MEASURED_PER_MPC[0]) & (k <= _WELL_MEASURED_PER_MPC[1])]
    level = np.median(known) if len(known) else ratio[0]
    limit = _WELL_MEASURED_FACTOR if len(known) and quantity != "ratio" else 10.0
    at_one = float(TabulatedSpectrum(k, ratio)(np.array(1.0)))
    if (
        quantity == "matter"
        and at_one > _NON_LINEAR_FACTOR * (level if len(known) else 1)
        and 1 / limit < level < limit
    ):
        raise QuadpkError(
            f"{origin}: is {at_one:.2g} times ΛCDM's linear power at k = 1/Mpc, so it seems to be non-linear. "
            "Give the linear spectrum: in CAMB set do_nonlinear = 0, and from CLASS take _pk.dat, not _pk_nl.dat. "
            "If it is linear, give its ratio to ΛCDM instead."
        )
    if not 1 / limit < level < limit:
        raise QuadpkError(
            f"{origin}: as {quantity} with k in {k_unit}, it is {level:.3g} times ΛCDM on large scales, where ΛCDM is "
            "well measured. Check the quantity and the units. Matter power must be linear, at z = 0."
        )


def read_spectrum(
    path: str | Path,
    *,
    quantity: Quantity,
    k_unit: KUnit,
    h: float | None = None,
    column: int | None = None,
    reference: str | Path | None = None,
) -> TabulatedSpectrum:
    """A table of k and `quantity`, such as CAMB or CLASS writes. With k in h/Mpc, matter power is in (Mpc/h)³.

    `column` counts from 1, and is needed if there are more than two. `reference` is the same code's
    table for ΛCDM, to divide by in place of quadpk's own.
    """
    _check_choice(path, "quantity", quantity, Quantity)
    _check_choice(path, "k_unit", k_unit, KUnit)
    if (k_unit == "h/Mpc") != (h is not None) or not 0.2 < (h or 1) <= 1.2:
        raise QuadpkError(
            f"{path}: h: give the table's own, such as 0.6766, if k is in h/Mpc, and only then."
        )
    k, power = _columns(Table(Path(path), MAX_TABLE_BYTES), k_unit, column)
    k, power = k * (h or 1), power / ((h or 1) ** 3 if quantity == "matter" else 1)
    if k[0] > STARTS_BY_PER_MPC * 1.001 or k[-1] < REACHES_PER_MPC * 0.999:
        raise QuadpkError(
            f"{path}: k: runs from {k[0]:.3g} to {k[-1]:.3g}/Mpc. The lenses' halos need it from "
            f"{STARTS_BY_PER_MPC:g} or less to {REACHES_PER_MPC:g}/Mpc or more."
        )
    ratio = power / lcdm_power(quantity, k)
    if reference:
        lcdm = read_spectrum(reference, quantity=quantity, k_unit=k_unit, h=h, column=column)
        shared = (k >= 0.999 * lcdm.k_per_mpc[0]) & (k <= 1.001 * lcdm.k_per_mpc[-1])
        k, ratio = k[shared], (ratio / lcdm(k))[shared]
    _check_large_scales(path, quantity, k_unit, k, ratio)
    return TabulatedSpectrum(k, ratio)


def _is_mistyped(cells: list[str], width: int) -> bool:
    """Whether a row above the first good one is data too, and no heading."""
    numeric = re.fullmatch(r"nan|[-+]?inf\w*|n/?a|#.*|.*\d.*", cells[0], re.I)
    return bool(numeric) and len(cells) <= width and any(map(is_number, cells))


def _columns(table: Table, k_unit: KUnit, column: int | None) -> tuple[np.ndarray, np.ndarray]:
    rows = [Row(row.line, [cell for cell in row.cells if cell]) for row in table.rows]  # tabs may only align
    starts = (
        i for i, row in enumerate(rows) if len(row.cells) > 1 and sum(map(is_number, row.cells[:2])) == 2
    )
    first = next(starts, None)
    if first is None:
        raise QuadpkError(f"{table.path}: has no row of numbers, k and then the power.")
    while first and _is_mistyped(rows[first - 1].cells, len(rows[first].cells)):
        first -= 1
    headings, rows, width = rows[:first], rows[first:], len(rows[first].cells)
    text = " ".join([*table.comments, *(cell for row in headings for cell in row.cells)])
    stated = {"h/Mpc": r"\bk\s*/\s*h\b|\bk\W+h\s*/?\s*Mpc", "1/Mpc": r"\bk\W+(1\s*/\s*Mpc|Mpc\W*-1)"}
    if (
        named := [unit for unit, form in stated.items() if re.search(form, text, re.I)]
    ) and k_unit not in named:
        raise QuadpkError(f"{table.path}: k: its heading says {named[0]}, not {k_unit}.")
    header = headings[-1].cells if headings and len(headings[-1].cells) == width else []
    k_index = next((i for i, name in enumerate(header) if re.match(r"k($|[\W_])", name, re.I)), 0)
    index = 1 - k_index if column is None else column - 1
    if (column is None and width > 2) or index == k_index or not 0 <= index < width:
        raise QuadpkError(
            f"{table.path}: column: it has {width}, so say which holds the power, counting from 1."
        )
    points: dict[float, float] = {}
    for row in rows:
        k, power = table.number(row, k_index, "k"), table.number(row, index, "power")
        for fault, cause in (
            (len(row.cells) != width, f"has {len(row.cells)} cells, not {width}"),
            (not 0 < k < np.inf, "k: must be positive. Give k itself, not its logarithm"),
            (
                not 0 <= power < np.inf,
                "power: is negative or infinite. Give the power itself, not its logarithm",
            ),
            (points.setdefault(k, power) != power, f"k: {k:g} comes twice. Give one redshift only"),
        ):
            if fault:
                raise QuadpkError(f"{table.path}: line {row.line}: {cause}.")
    k, power = np.transpose(sorted(points.items()))
    return k, power
