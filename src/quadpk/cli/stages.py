"""The commands of a run, from simulation to report."""

from pathlib import Path
from typing import Annotated, Any

import typer

import quadpk

from . import display
from . import options as o

NOT_CONVERGED_EXIT, FAILED_CHECK_EXIT = 3, 4

app = typer.Typer()


@app.command()
def infer(
    folder: o.Source = None,
    out: Annotated[
        Path | None, typer.Option(help="Where the result goes; DIR or out/infer by default.")
    ] = None,
    sample: o.Sample = None,
    preset: o.Preset = None,
    subset: o.Subset = None,
    without: o.Without = None,
    model: o.Model = None,
    halo_theory: o.HaloTheory = None,
    mass_function: o.MassFunction = None,
    pivot: o.Pivot = None,
    sigma_sub: o.SigmaSub = None,
    k_max: o.KMax = None,
    draws: Annotated[int | None, typer.Option(help="Draws kept from each chain.")] = None,
    warmup: Annotated[int | None, typer.Option(help="Steps that tune each chain.")] = None,
    seed: o.Seed = None,
    run_file: o.RunFile = None,
) -> None:
    """Sample the power spectrum, and write the report."""
    from .selection import chosen_emulators

    theory = {
        "halo_theory": halo_theory,
        "mass_function": mass_function,
        "pivot": pivot,
        "sigma_sub": sigma_sub,
        "k_max": k_max,
    }
    options = {"model": model, "draws": draws, "warmup": warmup, "seed": seed, **theory}
    settings = quadpk.load_run(
        run_file, {"sample": sample, "preset": preset, "without": without, "infer": options}
    )
    emulators = chosen_emulators(folder, settings, subset)
    result = quadpk.sample_posterior(emulators, settings=settings.infer, out=out or folder, progress=True)
    quadpk.write_report(result.folder, redo=False)
    _conclude(result)


@app.command()
def run(
    run_file: Annotated[
        Path | None, typer.Argument(metavar="[RUN.toml]", help="Options override it.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The run folder.")] = Path("out/run"),
    lenses: Annotated[
        list[str] | None, typer.Option("--lens", help="A name or a file. Repeat it for several.")
    ] = None,
    sample: o.Sample = None,
    without: o.Without = None,
    preset: o.Preset = None,
    halo_model: o.HaloModel = None,
    realizations: o.Realizations = None,
    effective_rows: o.EffectiveRows = None,
    emulator: o.Kind = None,
    seed: o.Seed = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Simulate, train, infer and report. Run it again to resume."""
    chosen = {"preset": preset, "sample": sample, "lenses": lenses, "without": without}
    size = {"realizations": realizations, "effective_rows": effective_rows}
    stages = {
        "simulate": {
            "halo_model": halo_model,
            "seed": seed,
            "workers": workers,
            "scheduler": scheduler,
            **size,
        },
        "train": {"emulator": emulator, "seed": seed},
        "infer": {"seed": seed},
    }
    settings = quadpk.load_run(run_file, chosen | stages)
    _conclude(quadpk.run(out, settings, progress=True))


@app.command()
def simulate(
    out: Annotated[Path, typer.Option(help="The run folder.")],
    lenses: Annotated[
        list[str] | None,
        typer.Argument(metavar="[LENS]...", help="Names or files; the whole sample by default."),
    ] = None,
    realizations: o.Realizations = None,
    effective_rows: o.EffectiveRows = None,
    held: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Hold a parameter fixed.")
    ] = None,
    sample: o.Sample = None,
    without: o.Without = None,
    preset: o.Preset = None,
    halo_model: o.HaloModel = None,
    seed: o.Seed = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Do the I-th of N shares, counting from 1.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the CPU time and disk needed.")] = False,
    run_file: o.RunFile = None,
) -> None:
    """Write banks of flux ratios, or extend them."""
    chosen = {"preset": preset, "sample": sample, "lenses": lenses, "without": without}
    options = {"halo_model": halo_model, "seed": seed, "fixed": o.assignments("--set", held) or None}
    size = {"realizations": realizations, "effective_rows": effective_rows}
    where = {"workers": workers, "scheduler": scheduler, "shard": shard}
    settings = quadpk.load_run(run_file, {**chosen, "simulate": {**options, **size, **where}})
    found = quadpk.load_lenses(settings.lenses, settings.sample, settings.without)
    if dry_run:
        display.estimates(quadpk.estimate_campaign(out, found, settings.simulate))
    else:
        display.banks(quadpk.simulate_banks(out, found, settings.simulate, progress=True))


@app.command()
def train(
    folder: o.Folder,
    emulator: o.Kind = None,
    subset: o.Subset = None,
    without: o.Without = None,
    preset: o.Preset = None,
    seed: o.Seed = None,
    run_file: o.RunFile = None,
) -> None:
    """Learn each lens's likelihood from its bank, and validate it."""
    from .selection import chosen_lenses, refuse_other_banks

    options = {"emulator": emulator, "seed": seed}
    settings = quadpk.load_run(run_file, {"preset": preset, "without": without, "train": options})
    banks = quadpk.open_banks(folder, chosen_lenses(settings, subset), settings.without)
    for bank in banks:
        refuse_other_banks(str(bank.folder), settings, bank.physics, bank.row_count)
    display.emulators(
        quadpk.train_emulators(folder, [bank.lens for bank in banks], settings.train, progress=True)
    )


@app.command()
def report(folder: o.Folder) -> None:
    """Write report.html again, and its figures as PDF."""
    print(f"Wrote {quadpk.write_report(folder)}")


@app.command()
def export(folder: o.Folder) -> None:
    """Write a result's chains as CSV and for GetDist, and its P(k) band with its covariance."""
    from quadpk.inference.posterior.exporting import prior_note

    for path in quadpk.export_result(folder):
        print(f"Wrote {path}")
    print(prior_note(quadpk.Result.open(folder)))


@app.command()
def verify(
    folder: o.Folder,
    rows: Annotated[int, typer.Option(help="Rows of each bank; each takes seconds.")] = 2,
    seed: Annotated[int, typer.Option(min=0, help="The random seed.")] = 0,
) -> None:
    """Re-trace a random sample of each bank in lenstronomy, and report the differences."""
    audits = quadpk.verify_banks(folder, rows=rows, seed=seed, progress=True)
    display.audits(audits)
    if not all(audit.passed for audit in audits):
        raise typer.Exit(FAILED_CHECK_EXIT)


def _conclude(result: Any) -> None:
    display.result(result)
    if not result.converged:
        raise typer.Exit(NOT_CONVERGED_EXIT)
