"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from quadpk.errors import QuadpkError

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.", show_default=False)]
Source = Annotated[
    Path | None, typer.Argument(metavar="[DIR]", help="A run folder; the shipped emulators by default.")
]
RunFile = Annotated[
    Path | None, typer.Option("--run", metavar="RUN.toml", help="A run file; options override it.")
]
Subset = Annotated[
    list[str] | None,
    typer.Option("--lens", help="Use this lens only: a name or its file. Repeat it for several."),
]
Without = Annotated[
    list[str] | None, typer.Option(help="Leave out a lens, or those with a tag. Repeat it for several.")
]
Sample = Annotated[
    Literal["gilman2022", "jwst"] | None, typer.Option(help="Which lenses; gilman2022 by default.")
]
Preset = Annotated[
    Literal["default", "paper"] | None, typer.Option(help="`paper` follows Gilman et al. 2022.")
]
Realizations = Annotated[int | None, typer.Option("--realizations", "-n", help="Rows in each lens's bank.")]
EffectiveRows = Annotated[
    int | None, typer.Option(help="Anneal a bank that has fewer effective ABC rows; 200 is enough.")
]
Seed = Annotated[int | None, typer.Option(help="The random seed.")]
Workers = Annotated[int | None, typer.Option(help="Cores to simulate on; all by default.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Simulate on this Dask cluster.")]
Kind = Annotated[
    Literal["neural", "gp", "kde"] | None, typer.Option(help="The kind of emulator; neural by default.")
]
_FAMILIES = "running, broken-power-law, bump, band-powers or FILE.py:NAME"
HaloModel = Annotated[
    str | None,
    typer.Option(
        help=f"q_s (default), wdm or your own as FILE.py:NAME; or, for the direct route, {_FAMILIES}."
    ),
]
Model = Annotated[
    str | None,
    typer.Option(help=f"What to infer: {_FAMILIES}; halos-free, halos-coupled or halos-lcdm; or wdm."),
]
HaloTheory = Annotated[
    str | None,
    typer.Option(help="benson-ludlow (default), or gilman2022, which the paper's physics has."),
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
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def assignments(flag: str, texts: list[str] | None) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in texts or []:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals or name in values:
            raise QuadpkError(
                f"{flag} {text}: " + (f"{name} is set twice." if equals else "write it as NAME=VALUE.")
            )
        values[name] = value
    return values


def numbers(flag: str, text: str, count: int) -> list[float]:
    try:
        values = [float(part) for part in text.split(",")]
    except ValueError:
        values = []
    if len(values) != count:
        raise QuadpkError(f"{flag}: {text} is not {'a number' if count == 1 else 'LOW,HIGH'}.")
    return values
