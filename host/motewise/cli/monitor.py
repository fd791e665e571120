"""motewise monitor"""

import math
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from motewise.cli._roadside import PortName, SiteFile, stop_on_signals


def register(app: typer.Typer) -> None:
    app.command()(monitor)


def monitor(
    site_file: SiteFile = Path("site.toml"),
    port: PortName = None,
    log: Annotated[Path, Option("--log", "-o", help="The SQLite log to make or add to.")] = Path("count.db"),
    once: Annotated[bool, Option("--once", help="Fetch what the head has kept, then stop.")] = False,
    seconds: Annotated[float | None, Option(min=0, help="Stop this long after the backlog is in.")] = None,
) -> None:
    """Fetch the head's journal into a log, then show and log passes as they come."""
    from motewise.monitor import monitor as run
    from motewise.monitor.view import live_view, summary_lines
    from motewise.site import load_site

    site = load_site(site_file)
    seconds = 0 if once else math.inf if seconds is None else seconds
    with live_view(site) as view:
        summary = run(site, log, port, seconds=seconds, stop=stop_on_signals(), observers=[view])
    print(*summary_lines(site, summary), sep="\n", file=sys.stderr)
