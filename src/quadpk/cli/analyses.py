"""The commands that ask the emulators, or theory, something else than a posterior."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import quadpk
from quadpk.errors import QuadpkError

from . import display
from . import options as o
from .stages import FAILED_CHECK_EXIT

app = typer.Typer()


@app.command()
def score(
    spectrum: Annotated[
        str, typer.Argument(metavar="TABLE|FILE.py:FUNCTION", help="A function takes k in 1/Mpc.")
    ],
    quantity: Annotated[
        Literal["ratio", "matter", "primordial"],
        typer.Option(help="P/P_ΛCDM, linear matter power at z = 0, or primordial curvature."),
    ],
    k_unit: Annotated[Literal["1/Mpc", "h/Mpc"] | None, typer.Option(help="A table's.")] = None,
    h: Annotated[float | None, typer.Option(help="The table's h, if k is in h/Mpc.")] = None,
    column: Annotated[
        int | None, typer.Option(help="The power's, from 1, if there are more than two.")
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(help="The same code's table for ΛCDM, to divide by.")
    ] = None,
    direct: Annotated[
        bool, typer.Option("--direct", help="Simulate its halos, with no q_s. It takes minutes.")
    ] = False,
    realizations: Annotated[
        int | None, typer.Option("--realizations", "-n", help="Of each lens, with --direct.")
    ] = None,
    effective_rows: o.EffectiveRows = None,
    folder: Annotated[
        Path | None, typer.Option(help="A run folder, in place of the shipped emulators.")
    ] = None,
    sample: o.Sample = None,
    subset: o.Subset = None,
    without: o.Without = None,
    halo_theory: o.HaloTheory = None,
    mass_function: o.MassFunction = None,
    sigma_sub: o.SigmaSub = None,
    k_max: o.KMax = None,
    as_json: o.AsJson = False,
    run_file: o.RunFile = None,
) -> None:
    """Print a spectrum's log-likelihood ratio to ΛCDM, in total and by lens."""
    from quadpk.models.choices import is_python_reference, python_object

    from .selection import chosen_emulators

    theory = {
        "halo_theory": halo_theory,
        "mass_function": mass_function,
        "sigma_sub": sigma_sub,
        "k_max": k_max,
    }
    size = {"realizations": realizations, "effective_rows": effective_rows}
    if not direct and any(value is not None for value in size.values()):
        raise QuadpkError(
            "--realizations and --effective-rows are for --direct. Without it nothing is simulated."
        )
    settings = quadpk.load_run(
        run_file, {"sample": sample, "without": without, "simulate": size, "infer": theory}
    )

    ratio: Any
    if is_python_reference(spectrum):
        if k_unit == "h/Mpc" or h or column or reference or not callable(function := python_object(spectrum)):
            raise QuadpkError(
                f"{spectrum}: must be a function of k in 1/Mpc. The options of a table do not apply."
            )
        ratio = quadpk.as_ratio(function, quantity, spectrum)
    elif k_unit is None:
        raise QuadpkError(f"{spectrum}: say whether its k is in 1/Mpc or h/Mpc, with --k-unit.")
    else:
        ratio = quadpk.read_spectrum(
            spectrum, quantity=quantity, k_unit=k_unit, h=h, column=column, reference=reference
        )
    if direct:
        found = _score_directly(ratio, folder, settings, subset)
    else:
        found = quadpk.SpectrumLikelihood(
            chosen_emulators(folder, settings, subset), (), settings.infer
        ).score(ratio)
    print(json.dumps(asdict(found))) if as_json else display.score(found)


def _score_directly(
    ratio: Any, folder: Path | None, settings: "quadpk.RunSettings", subset: list[str] | None
) -> Any:
    """A folder supplies only the lenses."""
    from quadpk.models.spaces import NUISANCE_TERMS

    from .selection import chosen_lenses

    unused = [
        f"infer.priors.{name}" for name in settings.infer.priors if name in (*NUISANCE_TERMS, "sigma_sub")
    ]
    for name in [*unused, *(f"train.priors.{name}" for name in settings.train.priors.given)]:
        raise QuadpkError(f"{name}: does not apply to --direct, which simulates with the lenses' own priors.")
    lenses = chosen_lenses(settings, subset)
    if folder:
        found = [emulator.lens for emulator in quadpk.load_emulators(folder, lenses, settings.without)]
    else:
        found = quadpk.load_lenses(lenses, settings.sample, settings.without)
    theory = settings.infer.theory.model_copy(update={"pivot": quadpk.InferSettings().pivot})  # the family's
    return quadpk.score_directly(ratio, found, settings.simulate, theory=theory, progress=True)


@app.command()
def calibrate(
    folder: o.Source = None,
    out: Annotated[Path | None, typer.Option(help="Where it goes; DIR or out/calibrate by default.")] = None,
    mocks: Annotated[int, typer.Option(help="Mock samples.")] = 200,
    sample: o.Sample = None,
    preset: o.Preset = None,
    subset: o.Subset = None,
    without: o.Without = None,
    model: o.Model = None,
    seed: o.Seed = None,
    run_file: o.RunFile = None,
) -> None:
    """Infer from freshly simulated mock samples, and check that the intervals cover their truths."""
    from .selection import chosen_emulators

    options = {"model": model, "seed": seed}
    settings = quadpk.load_run(
        run_file, {"sample": sample, "preset": preset, "without": without, "infer": options}
    )
    emulators, out = chosen_emulators(folder, settings, subset), out or folder or Path("out/calibrate")
    out.mkdir(parents=True, exist_ok=True)
    study = quadpk.calibrate(emulators, settings=settings.infer, mocks=mocks, out=out, progress=True)
    display.calibration(study, out)
    if not all(row["passed"] for row in study["coverage"]):
        raise typer.Exit(FAILED_CHECK_EXIT)


@app.command()
def forecast(
    folder: o.Source = None,
    out: Annotated[Path | None, typer.Option(help="Where it goes; DIR or out/forecast by default.")] = None,
    truth: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A true parameter; ΛCDM by default.")
    ] = None,
    count: Annotated[
        list[int] | None, typer.Option(help="A number of lenses. Repeat it; 10 to 200 by default.")
    ] = None,
    precision: Annotated[
        list[float] | None,
        typer.Option(help="The relative error of each flux ratio, such as 0.03. Repeat it."),
    ] = None,
    sample: o.Sample = None,
    subset: o.Subset = None,
    without: o.Without = None,
    model: o.Model = None,
    seed: o.Seed = None,
    run_file: o.RunFile = None,
) -> None:
    """The interval on P(k) to expect, against the number of lenses and the precision of their fluxes."""
    from .selection import chosen_emulators

    options = {"model": model, "seed": seed}
    settings = quadpk.load_run(run_file, {"sample": sample, "without": without, "infer": options})
    true = {name: o.numbers("--truth", text, 1)[0] for name, text in o.assignments("--truth", truth).items()}
    grid: Any = ({"lens_counts": count} if count else {}) | (
        {"precisions": [None, *precision]} if precision else {}
    )
    emulators, out = chosen_emulators(folder, settings, subset), out or folder or Path("out/forecast")
    out.mkdir(parents=True, exist_ok=True)
    display.forecast(
        quadpk.forecast(emulators, settings=settings.infer, truth=true, out=out, progress=True, **grid), out
    )


@app.command("map")
def map_spectrum(
    n_s: float = 0.9645,
    a_run: float = 0.0,
    b_run: float = 0.0,
    preset: o.Preset = None,
    pivot: o.Pivot = None,
    halo_theory: o.HaloTheory = None,
    mass_function: o.MassFunction = None,
    k_max: o.KMax = None,
    as_json: o.AsJson = False,
) -> None:
    """Print the halo parameters that a running spectrum gives."""
    from quadpk.theory.settings import MapSettings

    halo_theory = halo_theory or ("gilman2022" if preset == "paper" else None)
    options = {"pivot": pivot, "halo_theory": halo_theory, "mass_function": mass_function, "k_max": k_max}
    settings = MapSettings.checked(
        {name: value for name, value in options.items() if value is not None}, "options"
    )
    mapped = quadpk.map_spectrum(n_s, a_run, b_run, **dict(settings))
    print(
        json.dumps(mapped)
        if as_json
        else "\n".join(f"{name:12} {value:7.4f}" for name, value in mapped.items())
    )
