"""The `quadpk` command. Stages are imported inside their commands, so that `--help` is instant."""

import io
import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import quadpk

from . import display
from .errors import QuadpkError

NOT_CONVERGED_EXIT, FAILED_AUDIT_EXIT = 3, 4

app = typer.Typer(
    help="Measure the small-scale primordial power spectrum from the flux ratios of quads.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.", show_default=False)]
RunFile = Annotated[
    Path | None, typer.Option("--run", metavar="RUN.toml", help="A run file; options override it.")
]
Subset = Annotated[
    list[str] | None, typer.Option("--lens", help="Use this lens only. Repeat it for several.")
]
Preset = Annotated[
    Literal["default", "paper"] | None, typer.Option(help="`paper` follows Gilman et al. 2022.")
]
Realizations = Annotated[int | None, typer.Option("--realizations", "-n", help="Rows in each lens's bank.")]
Seed = Annotated[int | None, typer.Option(help="The random seed.")]
Workers = Annotated[int | None, typer.Option(help="Cores to simulate on; all by default.")]
Kind = Annotated[
    Literal["neural", "gp", "kde"] | None, typer.Option(help="The kind of emulator; neural by default.")
]
MassFunction = Annotated[
    str | None, typer.Option(help="sheth-tormen (default), bhattacharya or rodriguez-puebla.")
]
Pivot = Annotated[
    float | None, typer.Option(help="Where the running starts, in 1/Mpc: 1 (default), 0.5 or 0.1.")
]
KMax = Annotated[
    float | None, typer.Option(help="The end of the integral for σ(R), in 1/Mpc; 10⁴ by default.")
]
SigmaSub = Annotated[float | None, typer.Option(help="ΛCDM's subhalo abundance per kpc²; 0.05 by default.")]


@app.command()
def run(
    run_file: Annotated[
        Path | None, typer.Argument(metavar="[RUN.toml]", help="Options override it.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The run folder.")] = Path("out/run"),
    preset: Preset = None,
    realizations: Realizations = None,
    emulator: Kind = None,
    seed: Seed = None,
    workers: Workers = None,
) -> None:
    """Simulate, train, infer and report. Run it again to resume."""
    overrides = {
        "preset": preset,
        "simulate": {"realizations": realizations, "seed": seed, "workers": workers},
        "train": {"emulator": emulator, "seed": seed},
        "infer": {"seed": seed},
    }
    settings = quadpk.load_run(run_file, overrides)
    _conclude(quadpk.run(out, settings, progress=True))


@app.command()
def simulate(
    out: Annotated[Path, typer.Option(help="The run folder.")],
    lenses: Annotated[
        list[str] | None, typer.Argument(metavar="[LENS]...", help="Names or files; all by default.")
    ] = None,
    realizations: Realizations = None,
    fixed: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Hold a parameter fixed.")
    ] = None,
    preset: Preset = None,
    seed: Seed = None,
    workers: Workers = None,
    run_file: RunFile = None,
) -> None:
    """Write banks of flux ratios, or extend them."""
    options = {
        "realizations": realizations,
        "seed": seed,
        "workers": workers,
        "fixed": _assignments(fixed or []),
    }
    settings = quadpk.load_run(run_file, {"preset": preset, "lenses": lenses or None, "simulate": options})
    display.banks(quadpk.simulate_banks(out, settings.lenses, settings.simulate, progress=True))


@app.command()
def train(
    folder: Folder,
    emulator: Kind = None,
    lens: Subset = None,
    preset: Preset = None,
    seed: Seed = None,
    run_file: RunFile = None,
) -> None:
    """Learn each lens's likelihood from its bank, and validate it."""
    settings = quadpk.load_run(run_file, {"preset": preset, "train": {"emulator": emulator, "seed": seed}})
    display.emulators(quadpk.train_emulators(folder, lens or _names(settings), settings.train, progress=True))


@app.command()
def infer(
    folder: Folder,
    out: Annotated[Path | None, typer.Option(help="Where the result goes; DIR by default.")] = None,
    lens: Subset = None,
    mass_function: MassFunction = None,
    pivot: Pivot = None,
    sigma_sub: SigmaSub = None,
    k_max: KMax = None,
    draws: Annotated[int | None, typer.Option(help="Draws kept from each chain.")] = None,
    warmup: Annotated[int | None, typer.Option(help="Steps that tune each chain.")] = None,
    seed: Seed = None,
    run_file: RunFile = None,
) -> None:
    """Sample n_s, a_run and b_run from a run's emulators."""
    options = {"mass_function": mass_function, "pivot": pivot, "sigma_sub": sigma_sub, "k_max": k_max}
    settings = quadpk.load_run(
        run_file, {"infer": options | {"draws": draws, "warmup": warmup, "seed": seed}}
    )
    _conclude(
        quadpk.sample_posterior(folder, lens or _names(settings), settings.infer, out=out, progress=True)
    )


@app.command()
def report(folder: Folder) -> None:
    """Write report.html, and its figures as PDF."""
    print(f"Wrote {quadpk.write_report(folder)}")


@app.command()
def verify(
    folder: Folder,
    rows: Annotated[int, typer.Option(help="Rows of each bank; each takes seconds.")] = 2,
    seed: int = 0,
) -> None:
    """Re-trace a random sample of each bank in lenstronomy, and report the differences."""
    audits = quadpk.verify_banks(folder, rows=rows, seed=seed, progress=True)
    display.audits(audits)
    if not all(audit.passed for audit in audits):
        raise typer.Exit(FAILED_AUDIT_EXIT)


@app.command("map")
def map_spectrum(
    n_s: float = 0.9645,
    a_run: float = 0.0,
    b_run: float = 0.0,
    pivot: Pivot = None,
    mass_function: MassFunction = None,
    k_max: KMax = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Print the halo parameters that a running spectrum gives."""
    from .settings import MapSettings

    options = {"pivot": pivot, "mass_function": mass_function, "k_max": k_max}
    settings = MapSettings.checked(
        {name: value for name, value in options.items() if value is not None}, "options"
    )
    mapped = quadpk.map_spectrum(n_s, a_run, b_run, **dict(settings))
    print(
        json.dumps(mapped)
        if as_json
        else "\n".join(f"{name:12} {value:7.4f}" for name, value in mapped.items())
    )


@app.command()
def lenses(
    lens: Annotated[str | None, typer.Argument(metavar="[LENS]", help="A shipped name or a file.")] = None,
    toml: Annotated[bool, typer.Option("--toml", help="Print the lens's file.")] = False,
) -> None:
    """List the shipped lenses, or check and show one."""
    from .catalogue import lens_file, load_lenses

    if lens is None and toml:
        raise QuadpkError("--toml needs a lens, as in `quadpk lenses HE0435 --toml`.")
    found = load_lenses([lens] if lens else [])
    if lens is None:
        display.lens_list(found)
    elif toml:
        print(lens_file(lens).read_text(encoding="utf-8-sig"), end="")
    else:
        display.lens(found[0])


def _assignments(texts: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals or name in values:
            raise QuadpkError(
                f"--set {text}: " + (f"{name} is set twice." if equals else "write it as NAME=VALUE.")
            )
        values[name] = value
    return values


def _names(settings: Any) -> list[str]:
    return [quadpk.load_lens(lens).name for lens in settings.lenses]


def _conclude(result: Any) -> None:
    display.result(result)
    if not result.converged:
        raise typer.Exit(NOT_CONVERGED_EXIT)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe's default may have no Greek letters
    try:
        app()
    except (QuadpkError, OSError) as error:
        sys.exit(f"Error: {error}")
