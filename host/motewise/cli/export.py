"""motewise export"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from motewise.cli._notes import print_notes


def register(app: typer.Typer) -> None:
    app.command()(export)


def export(
    log: Annotated[Path, typer.Argument(help="From `motewise monitor`.")],
    site: Annotated[str | None, typer.Option(metavar="NAME", help="Which site, in a log of several.")] = None,
) -> None:
    """Print a log's readings or events as CSV, in the form that fuse, activity and locate learn from."""
    import csv

    from motewise._common.output import spreadsheet_text
    from motewise.log.events import read_events

    events = read_events(log, site)
    print_notes(*events.notes)
    rows = ([spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row] for row in events.table())
    csv.writer(sys.stdout, lineterminator="\n").writerows(rows)
