"""motewise monitor"""

import math
import sys
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from motewise.cli._roadside import PortName, SiteFile, stop_on_signals
from motewise.errors import MotewiseError


def register(app: typer.Typer) -> None:
    app.command()(monitor)


def _print_note(text: str) -> None:
    print(text, file=sys.stderr)


def _subscribe(url: str, log: Path, once: bool, seconds: float) -> None:
    from motewise.mqtt import Broker, collect

    got = collect(Broker.from_url(url), log, once=once, seconds=seconds, stop=stop_on_signals(), say=_print_note)
    _print_note(f"Logged {got.records} new records from {got.gateways} gateway{'s' * (got.gateways != 1)} in {log}.")
    if got.behind:
        _print_note(f"Still incomplete: {', '.join(got.behind)}. Subscribe again while its gateway is publishing.")
    if got.skipped:
        _print_note(f"Skipped {got.skipped} messages or records that could not be read.")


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
    mqtt: Annotated[
        str | None, Option(metavar="URL", help="Also publish to this broker: mqtt://host or mqtts://host:port/prefix.")
    ] = None,
    subscribe: Annotated[
        str | None, Option(metavar="URL", help="In place of a head, log every gateway that publishes to this broker.")
    ] = None,
) -> None:
    """Fetch the head's journal into a log, then show and log passes as they come."""
    if subscribe is not None:
        if mqtt or port or switched_on or site_file != Path("site.toml"):
            raise MotewiseError("--subscribe reads no head; leave out the site, --port, --mqtt and --switched-on")
        return _subscribe(subscribe, log, once, math.inf if seconds is None else seconds)
    from zoneinfo import ZoneInfo

    from motewise.log import SiteInfo, open_log
    from motewise.monitor import Observer, date_run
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
    with ExitStack() as stack:
        observers: list[Observer] = []
        if mqtt is not None:
            from motewise.mqtt import Broker, Publisher

            observers.append(stack.enter_context(Publisher(log, SiteInfo.of(site), Broker.from_url(mqtt), _print_note)))
        observers.append(stack.enter_context(live_view(site)))
        summary = run(site, log, port, seconds=seconds, stop=stop_on_signals(), observers=observers)
    print(*summary_lines(site, summary), sep="\n", file=sys.stderr)
