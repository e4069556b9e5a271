"""The `cofi` command. Its modules import the package lazily, so that --help is fast."""

import gc
import io
import os
import signal
import sys
from typing import Annotated
lazy from importlib.metadata import version

import typer

from cofipoints.cli import experiment_commands, training_commands

app = typer.Typer(
    help="Top-k recommendation from implicit feedback, on benchmark data sets or your own data.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(experiment_commands.app)
app.add_typer(training_commands.app)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"cofipoints {version('cofipoints')}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows pipes are cp1252, which lacks Greek
        sys.stdout.reconfigure(errors="backslashreplace")


def _raise_interrupt(signal_number: int, _: object) -> None:
    raise KeyboardInterrupt(signal_number)


def main() -> None:
    """Run the command in `sys.argv`."""
    gc.disable()  # collection slows imports; `ConsoleWatcher.begin` enables it again
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # skips a scan of all packages
    # threadpoolctl cannot limit Apple's Accelerate, which reads this variable instead.
    os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")
    signal.signal(signal.SIGTERM, _raise_interrupt)  # so that temporary files are deleted
    try:
        app(prog_name="cofi")
    finally:
        gc.freeze()  # skips the collection at exit
