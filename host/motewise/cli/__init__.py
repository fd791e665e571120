"""The command line. Each module registers its commands and imports the heavy libraries only when run."""

import importlib
import os
import pkgutil
import sys

import typer

from motewise.errors import MotewiseError


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Count road traffic with ESP32 boards and microphones. Start with: motewise demo",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            importlib.import_module(f"{__name__}.{module.name}").register(app)
    return app


def main() -> None:
    try:
        build_app()(prog_name="motewise")
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (MotewiseError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        print(f"error: {error.filename}: {error.strerror}" if named else f"error: {error}", file=sys.stderr)  # type: ignore[union-attr]
        sys.exit(2)
