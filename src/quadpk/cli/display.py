"""What the commands print."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    from quadpk import Bank, Emulator, Lens, Result, Score
    from quadpk.simulate.campaign import Estimate
    from quadpk.simulate.lens_check import LensCheck
    from quadpk.simulate.verification import RowAudit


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


def estimates(found: Sequence[Estimate]) -> None:
    total = ("total", *(sum(column) for column in list(zip(*found))[1:]))
    _table(
        ["lens", "rows to do", "CPU hours", "disk [GB]"],
        ([name, f"{rows:,}", f"{hours:.3g}", f"{gb:.3g}"] for name, rows, hours, gb in [*found, total]),
    )
    print("These come from a few hundred rows of each lens, on this machine, and leave out any annealing.")
    print("Nothing was written.")


def _held_out_cells(check: Any) -> list[str]:
    if not check.held_out_rows:
        return ["–"] * 4
    observed, predicted = (
        sum(x.observed for x in check.weight_bins),
        sum(x.predicted for x in check.weight_bins),
    )
    return [
        f"{check.held_out_score:.2f}",
        f"{observed / predicted:.2f}",
        f"{check.worst_pull:.1f}σ",
        f"{check.classifier_accuracy:.2f}",
    ]


def emulators(trained: Sequence[Emulator]) -> None:
    checks = {emulator.lens.name: emulator.validation for emulator in trained if emulator.validation}
    _table(
        [
            "lens",
            "rows",
            "solved",
            "effective\nshare",
            "effective\nABC rows",
            "held-\nout\nscore",
            "seen /\nlearnt",
            "worst\npull",
            "classi-\nfier",
        ],
        (
            [
                name,
                f"{check.rows:,}",
                f"{check.solved_fraction:.1%}",
                f"{check.effective_share:.0%}" if check.effective_share else "–",
                f"{check.effective_rows:.0f}",
                *_held_out_cells(check),
            ]
            for name, check in checks.items()
        ),
    )
    for name, check in checks.items():
        if before := check.effective_rows_before_narrowing:
            print(
                f"{name}: the narrower priors keep {check.effective_rows:.0f} of {before:.0f} effective ABC rows, "
                f"a loss of {1 - check.effective_rows / before:.0%}."
            )
        if check.annealing_passes:
            print(
                f"{name}: annealing raised its effective ABC rows from {check.effective_rows_before_annealing:.0f}."
            )
    for emulator in trained:
        for problem in emulator.problems:
            print(f"{emulator.lens.name}: {problem}.")


def result(found: Result) -> None:
    from quadpk.result import NO_OUTLIERS

    rows = {f"k = {k}/Mpc": x for k, x in found.log10_power.items()} or found.summary["parameters"]
    form = "+.2f" if found.log10_power else ".3g"
    _table(
        ["log10(P/P_ΛCDM)" if found.log10_power else "parameter", "median", "68%", "95%"],
        (
            [
                name,
                f"{x['p50']:{form}}",
                *(f"{x[a]:{form}} to {x[b]:{form}}" for a, b in (("p16", "p84"), ("p2.5", "p97.5"))),
            ]
            for name, x in rows.items()
        ),
    )
    if (
        not found.log10_power
        and (limit := found.summary["curves"]["densities"]["ten_to_one_above"]) is not None
    ):
        print(f"{found.headline['name']} above {limit:.3g} is disfavoured 10:1 against the peak.")
    print(found.verdict, *(f"  - {problem}." for problem in found.problems), sep="\n")
    if errors := found.summary["error_budget"]["emulator_error"]:
        print(
            f"The emulators' own error on a percentile of the headline is at most {max(errors.values()):.2g}."
        )
    if not found.summary["outliers"]:
        print(NO_OUTLIERS)
    elif likely := {
        name: p for name, x in found.summary["lenses"].items() if (p := x["outlier_probability"]) > 0.5
    }:
        print("Probably outliers: " + ", ".join(f"{name} ({p:.0%})" for name, p in likely.items()) + ".")
    if len(held := found.summary["held_at_edge"]) > 1:
        print(f"The map was held at the edge of the simulated box in {held['any']:.1%} of draws.")
    if found.replaced:
        print(f"The earlier result has moved to {found.replaced}")
    print(f"The result is in {found.folder}: open report.html there.")


def score(found: Score) -> None:
    rows = {**found.by_lens, "all together": (found.total, found.error)}
    _table(
        ["lens", "ln L − ln L(ΛCDM)", "error"],
        ([name, f"{x:+.2f}", f"{error:.2f}"] for name, (x, error) in rows.items()),
    )
    print(*found.notes, sep="\n")


def calibration(study: dict[str, Any], out: Path) -> None:
    _table(
        [study["quantity"], "covered", "binomial sd", ""],
        (
            [
                f"{x['level']:.0%} interval",
                f"{x['covered']:.1%}",
                f"{x['binomial_sd']:.1%}",
                "ok" if x["passed"] else "OVER 2 SD OUT",
            ]
            for x in study["coverage"]
        ),
    )
    if study["tried"] > len(study["truths"]):
        print(f"{len(study['truths'])} of {study['tried']:,} mocks had every lens solved.")
    print(f"See {out / 'calibration.png'}")


def forecast(study: dict[str, Any], out: Path) -> None:
    by_k = [row["log10_power"] or {"": row["reported"]} for row in study["rows"]]
    _table(
        ["flux precision", "lenses", *(f"k = {k}/Mpc" if k else study["quantity"] for k in by_k[0])],
        (
            [f"{row['precision']:.1%}" if row["precision"] else "as measured", row["lenses"]]
            + [f"{x['p50']:+.2f} ± {x['half_width']:.2f}" for x in cells.values()]
            for row, cells in zip(study["rows"], by_k)
        ),
    )
    print("The truth has " + ", ".join(f"{name} = {x:.4g}" for name, x in study["truth"].items()) + ".")
    if held := study["truth_held_at_edge"]:
        print(f"It maps beyond the simulated box, and is held at the edge in {' and '.join(held)}.")
    print(f"Each is the typical median, and half the 68% interval. See {out / 'forecast.png'}")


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
    shear = f", shear in {list(found.shear)}" if found.shear else ""
    print(f"{found.name}: lens at z = {_redshift(found)}, source at z = {found.z_source}{shear}")
    measured = {photometry.reference or "": 1, **photometry.values}
    _table(
        ["image", "x", "y", "sd", f"ratio to {photometry.reference}" if photometry.reference else "flux"],
        ([x.label, x.x, x.y, x.position_sd, measured.get(x.label, "unused")] for x in found.images),
    )
    for satellite in found.satellites:
        redshift = satellite.z or "the lens's"
        print(f"Satellite at ({satellite.x}, {satellite.y}), θ_E = {satellite.theta_e}, z = {redshift}")
    print(*(f"{topic}: {source}" for topic, source in found.references.items()), found.notes, sep="\n")


def lens_check(check: LensCheck, plot: Path) -> None:
    _table(
        ["ratio", "measured", "smooth models", "95% of them"],
        (
            [
                name,
                "{:.3f} ± {:.3f}".format(*check.measured[name]),
                f"{middle:.3f}",
                f"{low:.3f} to {high:.3f}",
            ]
            for name, (low, middle, high) in check.predicted.items()
        ),
    )
    if check.best:
        shown = ("theta_e", "center_x", "center_y", "e1", "e2", "gamma", "shear", "shear_angle")
        print(f"{check.solved_fraction:.0%} of smooth models are solved. The nearest to the fluxes has")
        print("  " + ", ".join(f"{name} = {check.best.columns[name]:.3f}" for name in shown))
    if check.proposed_shear:
        print(
            f"The paper's galaxy needs a shear range. These models have shear = {list(check.proposed_shear)}"
        )
    print(
        *(f"Check: {mistake}" for mistake in check.mistakes)
        if check.mistakes
        else ["No likely mistake was found."],
        sep="\n",
    )
    print(f"Wrote {plot}")
