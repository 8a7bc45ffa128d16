"""The commands that take in a user's own lenses and banks."""

from pathlib import Path
from typing import Annotated, Any

import typer

import quadpk
from quadpk.errors import QuadpkError

from . import display
from . import options as o

app = typer.Typer()


@app.command()
def lenses(
    lens: Annotated[
        str | None, typer.Argument(metavar="[LENS]", help="A shipped name, a lens file or a catalogue.")
    ] = None,
    toml: Annotated[bool, typer.Option("--toml", help="Print the lens's file.")] = False,
    sample: o.Sample = None,
    out: Annotated[Path, typer.Option(help="The folder for the plots.")] = Path("out/lenses"),
) -> None:
    """List the shipped lenses; or fit a smooth model to one, plot it, and look for mistakes."""
    from quadpk.lenses.catalogue import is_catalogue, lens_file

    if lens is None and toml:
        raise QuadpkError("--toml needs a lens, as in `quadpk lenses HE0435 --toml`.")
    found = quadpk.load_lenses(lens or (), sample or "gilman2022")
    if lens is None:
        display.lens_list(found)
    elif toml:
        if is_catalogue(path := lens_file(lens, sample or "gilman2022")):
            raise QuadpkError(f"{path}: is a catalogue, and --toml prints a lens file.")
        print(path.read_text(encoding="utf-8-sig"), end="")
    else:
        for one in found:
            display.lens(one)
            check, plot = quadpk.check_lens(one), out / f"{one.name}-smooth-fit.png"
            quadpk.plot_lens(check, plot)
            display.lens_check(check, plot)


@app.command("import")
def import_bank(
    source: Annotated[
        Path, typer.Argument(help="A table, a folder of job_* folders, or samana's merged HDF5.")
    ],
    out: Annotated[Path, typer.Option(help="The run folder.")],
    lens: Annotated[str, typer.Option(help="The lens that was simulated: a name or a file.")],
    ranges: Annotated[
        list[str] | None,
        typer.Option("--range", metavar="NAME=LOW,HIGH", help="A parameter, drawn uniformly. Repeat it."),
    ] = None,
    images: Annotated[
        str, typer.Option(metavar="A,B,C,D", help="The images' labels, in the flux columns' order.")
    ] = "",
    tried: Annotated[
        int | None, typer.Option(help="Realizations drawn, if only those near the data were kept.")
    ] = None,
    complete: Annotated[
        bool, typer.Option("--complete", help="Every realization has a row, solved or not.")
    ] = False,
    rename: Annotated[
        list[str] | None, typer.Option(metavar="THEIRS=OURS", help="Rename a parameter.")
    ] = None,
) -> None:
    """Make a bank from another program's simulations."""
    bounds: Any = {
        name: tuple(o.numbers("--range", x, 2)) for name, x in o.assignments("--range", ranges).items()
    }
    labels, renamed = images.replace(",", " ").split(), o.assignments("--rename", rename)
    bank = quadpk.import_bank(
        source, out, lens=lens, ranges=bounds, images=labels, tried=tried, complete=complete, rename=renamed
    )
    display.banks([bank])
    print(f"Next: quadpk train {out}" + " --emulator gp" * bank.is_selected)
