"""The `quadpk` command. Stages are imported inside their commands, so that `--help` is instant."""

import io
import sys

import typer

from quadpk.errors import QuadpkError
from quadpk.interrupts import interruptible

from . import analyses, inputs, stages

app = typer.Typer(
    help="Measure the small-scale primordial power spectrum from the flux ratios of quads. Start with `quadpk infer`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for group in (stages, analyses, inputs):
    app.add_typer(group.app)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe's default may have no Greek letters
    try:
        with interruptible():
            app()
    except QuadpkError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
