"""What the commands print."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    from . import Bank, Emulator, Lens, Result
    from .simulate.audit import RowAudit


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, emoji=False, highlight=False).print(table)  # users' labels stay text


def banks(found: Sequence[Bank]) -> None:
    for bank in found:
        print(f"{bank.folder}: {bank.row_count:,} realizations")


def emulators(trained: Sequence[Emulator]) -> None:
    checks = {emulator.lens.name: emulator.validation for emulator in trained if emulator.validation}
    _table(
        [
            "lens",
            "rows",
            "solved",
            "effective\nABC rows",
            "held-out\nscore",
            "observed /\npredicted",
            "worst\npull",
            "classifier",
        ],
        (
            [
                name,
                f"{check.rows:,}",
                f"{check.solved_fraction:.1%}",
                f"{check.effective_rows:.0f}",
                f"{check.held_out_score:.2f}",
                f"{sum(x.observed for x in check.weight_bins) / sum(x.predicted for x in check.weight_bins):.2f}",
                f"{check.worst_pull:.1f}σ",
                f"{check.classifier_accuracy:.2f}",
            ]
            for name, check in checks.items()
        ),
    )
    for name, check in checks.items():
        for problem in check.problems:
            print(f"{name}: {problem}.")


def result(found: Result) -> None:
    _table(
        ["log10(P/P_ΛCDM)", "median", "68%", "95%"],
        (
            [
                f"k = {k}/Mpc",
                f"{x['p50']:+.2f}",
                f"{x['p16']:+.2f} to {x['p84']:+.2f}",
                f"{x['p2.5']:+.2f} to {x['p97.5']:+.2f}",
            ]
            for k, x in found.log10_power.items()
        ),
    )
    print(found.verdict, *(f"  - {problem}." for problem in found.problems), sep="\n")
    print(
        f"The map was held at the edge of the simulated box in {found.summary['held_at_edge']['any']:.1%} of draws."
    )
    if found.replaced:
        print(f"The earlier result has moved to {found.replaced}")
    print(f"The result is in {found.folder}")


def audits(found: Sequence[RowAudit]) -> None:
    _table(
        ["lens", "row", "source miss [arcsec]", "flux ratio differences", ""],
        (
            [
                x.lens,
                x.row,
                f"{x.source_miss_arcsec:.1e}",
                "  ".join(f"{e:+.2%}" for e in x.ratio_errors),
                "ok" if x.passed else "DIFFERS",
            ]
            for x in found
        ),
    )
    print(f"{sum(x.passed for x in found)} of {len(found)} rows agree with lenstronomy.")


def _redshift(found: Lens) -> str:
    return str(found.z_lens or "{:.2f} to {:.2f}".format(*found.z_lens_range))


def lens_list(found: Sequence[Lens]) -> None:
    _table(
        ["name", "z lens", "z source", "θ_E [arcsec]", "emission", "ratios", "satellites"],
        (
            [
                x.name,
                _redshift(x),
                x.z_source,
                x.einstein_radius,
                x.source.emission,
                len(x.photometry.labels) - 1,
                len(x.satellites),
            ]
            for x in found
        ),
    )


def lens(found: Lens) -> None:
    photometry = found.photometry
    print(
        f"{found.name}: lens at z = {_redshift(found)}, source at z = {found.z_source}, shear in {list(found.shear)}"
    )
    measured = {photometry.reference or "": 1, **photometry.values}
    _table(
        ["image", "x", "y", "sd", f"ratio to {photometry.reference}" if photometry.reference else "flux"],
        ([x.label, x.x, x.y, x.position_sd, measured.get(x.label, "unused")] for x in found.images),
    )
    for satellite in found.satellites:
        redshift = satellite.z or "the lens's"
        print(f"Satellite at ({satellite.x}, {satellite.y}), θ_E = {satellite.theta_e}, z = {redshift}")
    print(*(f"{topic}: {source}" for topic, source in found.references.items()), found.notes, sep="\n")
