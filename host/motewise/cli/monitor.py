"""motewise monitor"""

import math
import sys
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from motewise.cli._roadside import PortName, SiteFile, stop_on_signals, virtual_port
from motewise.errors import MotewiseError

if TYPE_CHECKING:
    from motewise.site import Site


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


def _correct(
    site: "Site", path: Path, run_ids: list[str], switched_on: datetime | None, shift_hours: float | None, rescale: bool
) -> None:
    """With no correction, list the runs."""
    from zoneinfo import ZoneInfo

    from motewise.log import SiteInfo, open_log
    from motewise.monitor import corrections

    zone = ZoneInfo(site.timezone)
    with open_log(path, write=path.exists()) as log:
        known = {info.name: info for info in log.sites()}
        if site.name not in known:
            raise MotewiseError(f"{path} has nothing from {site.name!r}; name that site's log with --log")
        if switched_on:
            if len(run_ids) > 1:
                raise MotewiseError("--switched-on dates one run; give one --run")
            when = switched_on.replace(tzinfo=switched_on.tzinfo or zone)
            dated = corrections.date_run(log, site.name, round(1000 * when.timestamp()), *run_ids)
            print(f"Dated {dated.events} passes in {dated.duration_ms / 3_600_000:.2f} hours from {when}.")
        elif shift_hours is not None:
            if math.isnan(shift_hours):
                raise MotewiseError("--shift-hours is not a number")
            moved = corrections.shift_runs(log, site.name, run_ids, round(3_600_000 * shift_hours))
            print(f"Moved {sum(run.events for run in moved)} passes by {shift_hours:+g} hours.")
        elif rescale:
            info = SiteInfo.of(site, list(known[site.name].classes))
            changed = corrections.rescale(log, info, run_ids)
            for factor in dict.fromkeys(each.layout.speed_factor for each in changed):
                passes = sum(each.passes for each in changed if each.layout.speed_factor == factor)
                swapped = ", and their directions are swapped" if factor < 0 else ""
                print(f"The speeds of {passes} passes are now {abs(factor):.3f} times those measured{swapped}.")
            if not changed:
                print("No speeds were measured with other x_m than the site file has.")
        else:
            print("run,start,hours,events")
            for run in corrections.logged_runs(log, site.name):
                start = "" if run.start_ms is None else datetime.fromtimestamp(run.start_ms // 1000, zone).isoformat()
                print(f"{run.id},{start},{run.duration_ms / 3_600_000:.2f},{run.events}")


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
            help="Date the log's undated passes, or a --run: when the head was switched on, in the site's time zone.",
        ),
    ] = None,
    shift_hours: Annotated[
        float | None,
        Option(min=-1e6, max=1e6, help="Make the site's times, or a --run's, this much later."),
    ] = None,
    rescale: Annotated[bool, Option("--rescale", help="Correct the speeds to the site file's x_m.")] = False,
    runs: Annotated[
        bool,
        Option("--runs", help="List the head's runs between reboots, with their ids."),
    ] = False,
    run_ids: Annotated[
        list[str] | None,
        Option("--run", metavar="ID", help="Correct only this run. May be repeated."),
    ] = None,
    trust_clock: Annotated[
        bool, Option("--trust-clock", help="Believe this computer's clock where the head's time contradicts it.")
    ] = False,
    mqtt: Annotated[
        str | None, Option(metavar="URL", help="Also publish to this broker: mqtt://host or mqtts://host:port/prefix.")
    ] = None,
    subscribe: Annotated[
        str | None, Option(metavar="URL", help="In place of a head, log every gateway that publishes to this broker.")
    ] = None,
) -> None:
    """Fetch the head's journal into a log, then show and log passes as they come.

    With --runs, --switched-on, --shift-hours or --rescale it works only on the log, and needs no board.
    """
    corrections = sum((switched_on is not None, shift_hours is not None, rescale, runs))
    if corrections > 1 or run_ids and (runs or not corrections):
        raise MotewiseError(
            "give one of --switched-on, --shift-hours, --rescale and --runs; --run goes with the first three"
        )
    if subscribe is not None:
        if mqtt or port or corrections or site_file != Path("site.toml"):
            raise MotewiseError("--subscribe reads no head; leave out the site, --port, --mqtt and any correction")
        return _subscribe(subscribe, log, once, math.inf if seconds is None else seconds)
    from motewise.log import SiteInfo
    from motewise.monitor import Observer
    from motewise.monitor import monitor as run
    from motewise.monitor.view import live_view, summary_lines
    from motewise.site import load_site

    site = load_site(site_file)
    if corrections:
        return _correct(site, log, run_ids or [], switched_on, shift_hours, rescale)
    port = port or virtual_port("head")
    seconds = 0 if once else math.inf if seconds is None else seconds
    with ExitStack() as stack:
        observers: list[Observer] = []
        if mqtt is not None:
            from motewise.mqtt import Broker, Publisher

            observers.append(stack.enter_context(Publisher(log, SiteInfo.of(site), Broker.from_url(mqtt), _print_note)))
        observers.append(stack.enter_context(live_view(site)))
        summary = run(
            site, log, port, seconds=seconds, stop=stop_on_signals(), observers=observers, trust_clock=trust_clock
        )
    print(*summary_lines(site, summary), sep="\n", file=sys.stderr)
