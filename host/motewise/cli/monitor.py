"""motewise monitor"""

import math
import sys
from datetime import datetime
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
    switched_on: Annotated[
        datetime | None,
        Option(
            formats=[
                "%Y-%m-%d %H:%M",
                "%Y-%m-%dT%H:%M",
                "%Y-%m-%d %H:%M:%S",
                "%Y-%m-%dT%H:%M:%S",
                "%Y-%m-%dT%H:%M:%S%z",
            ],
            metavar="'YYYY-MM-DD HH:MM'",
            help="Only date the log's undated passes: when the head was switched on, in the site's time zone.",
        ),
    ] = None,
) -> None:
    """Fetch the head's journal into a log, then show and log passes as they come."""
    from zoneinfo import ZoneInfo

    from motewise.log import open_log
    from motewise.monitor import date_run
    from motewise.monitor import monitor as run
    from motewise.monitor.view import live_view, summary_lines
    from motewise.site import load_site

    site = load_site(site_file)
    if switched_on:
        when = switched_on.replace(tzinfo=switched_on.tzinfo or ZoneInfo(site.timezone))
        with open_log(log, write=log.exists()) as opened:
            dated = date_run(opened, site.name, round(1000 * when.timestamp()))
        print(f"Dated {dated.passes} passes in {dated.duration_ms / 3_600_000:.2f} hours from {when}.")
        return
    seconds = 0 if once else math.inf if seconds is None else seconds
    with live_view(site) as view:
        summary = run(site, log, port, seconds=seconds, stop=stop_on_signals(), observers=[view])
    print(*summary_lines(site, summary), sep="\n", file=sys.stderr)
