"""motewise report"""

import sys
from datetime import date, datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from motewise.cli._tables import DateOrder, Decimal, Missing, Sheet
from motewise.errors import MotewiseError


def register(app: typer.Typer) -> None:
    app.command()(report)


def _when(text: str | None, option: str) -> date | datetime | None:
    if text is None:
        return None
    try:
        when = date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
    except ValueError:
        when = date.min
    if not 1970 <= when.year <= 2200:
        raise MotewiseError(f"{option} is {text!r}; write it like 2027-03-01 or '2027-03-01 07:00'")
    return when


def _day(text: str) -> date:
    day = _when(text, "--exclude")
    if day is None or isinstance(day, datetime):
        raise MotewiseError(f"--exclude is {text!r}; give a whole day, like 2027-03-01")
    return day


def report(
    logs: Annotated[list[Path], Argument(metavar="LOG...", help="Logs from monitor or replay --log.")],
    output: Annotated[
        Path, Option("-o", "--output", "--out", help="The page or its folder, with CSV files; or NAME.xlsx.")
    ] = Path("report.html"),
    against: Annotated[Path | None, Option(metavar="COUNTS", help="A hand count to compare with.")] = None,
    site: Annotated[list[str] | None, Option(metavar="NAME", help="Only this site; may be repeated.")] = None,
    start: Annotated[str | None, Option("--from", metavar="WHEN", help="A date, or a date and time.")] = None,
    end: Annotated[str | None, Option("--to", metavar="WHEN", help="The last day, or a date and time.")] = None,
    heavy: Annotated[
        list[str] | None, Option(metavar="CLASS", help="A class that is heavy; may be repeated.  [default: by name]")
    ] = None,
    speed_limit: Annotated[float | None, Option(help="In place of the site file's; in km/h without --mph.")] = None,
    mph: Annotated[
        bool | None, Option("--mph/--kmh", help="The unit of speed.  [default: that of the site's limit]")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="DAY", help="Leave a day out of totals, averages and peaks; may be repeated.")
    ] = None,
    passes: Annotated[
        bool | None, Option("--passes/--no-passes", help="A row for each vehicle.  [default: up to a million]")
    ] = None,
    before: Annotated[
        list[Path] | None, Option(metavar="LOG", help="An earlier survey to compare with; may be repeated.")
    ] = None,
    before_from: Annotated[str | None, Option(metavar="WHEN", help="The start of a period to compare with.")] = None,
    before_to: Annotated[str | None, Option(metavar="WHEN", help="Its last day, or a date and time.")] = None,
    count: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="In COUNTS, a column to add up; may be repeated.")
    ] = None,
    classes: Annotated[
        list[str] | None,
        Option("--class", metavar="NAMES=CLASS", help="Classes in COUNTS as the site's: car,LGV=light or bike=none."),
    ] = None,
    direction: Annotated[
        list[str] | None, Option(metavar="NAMES=DIRECTION", help="Directions in COUNTS as the site's, or =none.")
    ] = None,
    where: Annotated[list[str] | None, Option(metavar="COLUMN=VALUE", help="Only these rows of COUNTS.")] = None,
    times: Annotated[
        str | None, Option(metavar="start|end", help="What the times in COUNTS mark.  [default: by their name]")
    ] = None,
    sheet: Sheet = None,
    missing: Missing = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
) -> None:
    """Write a traffic report: an HTML page with CSV files, or a workbook."""
    from motewise.report import Before, HandOptions, Options, build_report
    from motewise.report.build import check_page_name
    from motewise.report.summary import one_line, summary_line, warnings

    page = check_page_name(output)
    excluded = list(map(_day, exclude or ()))
    options = Options(_when(start, "--from"), _when(end, "--to"), heavy or None, speed_limit, mph, excluded)
    earlier = Before(before or (), _when(before_from, "--before-from"), _when(before_to, "--before-to"))
    built = build_report(
        logs,
        options,
        sites=site or (),
        against=against,
        decimal=decimal,
        date_order=date_order,
        hand_options=HandOptions(count or (), classes or (), direction or (), where or (), times, sheet, missing or ()),
        before=earlier if any(earlier) else None,
    )
    written = built.write(page, passes)
    for survey in built.surveys:
        for note in [*warnings(survey), *(survey.comparison.notes if survey.comparison else ())]:
            print(one_line(f"{survey.title}: {note}"), file=sys.stderr)
        print(summary_line(survey))
    if passes is None and built.has_many_passes:
        print("There are over a million vehicles, so they get no row each; add --passes for that.", file=sys.stderr)
    print("Wrote", ", ".join(map(str, written)))
