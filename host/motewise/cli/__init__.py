"""The command line. Only the module of the command that is run gets imported, and it imports the heavy libraries."""

import gc
import importlib
import os
import sys
from typing import Annotated

import typer

from motewise.errors import MotewiseError

# In the order of use: each command's module, and its line in `motewise --help`.
COMMANDS = {
    "demo": ("road", "Try it all on a synthetic street, and get a traffic report."),
    "count": ("count", "Count the traffic in audio or video files, and write a report."),
    "init": ("init", "Write a commented site file with a fresh cluster key."),
    "synth": ("synth", "Make a labelled recording of a simulated road."),
    "label": ("label", "Draft an Audacity label track, for you to correct."),
    "inspect": ("inspect", "Describe a model, a recording or a site file."),
    "train": ("road", "Train a road model from labelled recordings."),
    "replay": ("road", "Count a recording's traffic, and model battery life."),
    "flash": ("flash", "Put Motewise and a model on a board."),
    "update": ("update", "Update every board of a cluster, with the cable on the head alone."),
    "virtual": ("flash", "Run a site's boards on this computer, with no hardware."),
    "check": ("check", "Test the head and every node at the roadside."),
    "record": ("record", "Record at the roadside, with a key press for each vehicle."),
    "monitor": ("monitor", "Fetch the head's counts into a log, and watch them live."),
    "report": ("report", "Write a traffic report: one HTML page, and CSV counts."),
    "export": ("export", "Print a log's readings or events as a CSV table."),
    "events": ("events", "Recognise uses of water from a flow meter, and find leaks."),
    "fuse": ("fuse", "Fuse a table of sensor readings into a number or a class."),
    "activity": ("activity", "Recognise daily activities from a home's sensor log."),
    "locate": ("locate", "Locate sources from signal levels."),
}


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("motewise", version("motewise"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Count road traffic with ESP32 boards and microphones.

    Start with `motewise demo`. Each command has its own --help.
    """


def build_app(command: str | None) -> typer.Typer:
    """An app that runs `command`; if there is none such, one that lists the commands."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_options)
    if command in COMMANDS:
        importlib.import_module(f"{__name__}.{COMMANDS[command][0]}").register(app)
    else:
        for name, (_, summary) in COMMANDS.items():
            app.command(name, short_help=summary)(lambda: None)
    return app


def main() -> None:
    # Importing numba or pandas makes objects that last, and the collector would go through them again and again.
    gc.set_threshold(300_000)
    # Our matrices are small: BLAS's threads would only spin, on cores that the commands use themselves.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]  # Windows would pipe names in a code page
    try:
        build_app(next((word for word in sys.argv[1:] if word != "--"), None))(prog_name="motewise")
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (MotewiseError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        print(f"error: {error.filename}: {error.strerror}" if named else f"error: {error}", file=sys.stderr)  # type: ignore[union-attr]
        sys.exit(2)
    finally:
        gc.freeze()  # and again at exit
