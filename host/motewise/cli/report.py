"""motewise report"""

import sys
from datetime import date, datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from motewise.cli._tables import DateOrder, Decimal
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


def report(
    logs: Annotated[list[Path], Argument(metavar="LOG...", help="Logs from monitor or replay --log.")],
    output: Annotated[
        Path, Option("-o", "--output", "--out", help="The page, or its folder. The CSV files go beside it.")
    ] = Path("report.html"),
    against: Annotated[Path | None, Option(metavar="COUNTS", help="A hand count to compare with.")] = None,
    site: Annotated[list[str] | None, Option(metavar="NAME", help="Only this site; may be repeated.")] = None,
    start: Annotated[str | None, Option("--from", metavar="WHEN", help="A date, or a date and time.")] = None,
    end: Annotated[str | None, Option("--to", metavar="WHEN", help="The last day, or a date and time.")] = None,
    heavy: Annotated[
        list[str] | None, Option(metavar="CLASS", help="A class that is heavy; may be repeated.  [default: by name]")
    ] = None,
    speed_limit: Annotated[float | None, Option(help="Also give the share of vehicles above it.")] = None,
    mph: Annotated[bool, Option("--mph", help="Speeds and the limit in miles per hour.")] = False,
    decimal: Decimal = None,
    date_order: DateOrder = None,
) -> None:
    """Write a traffic report: one HTML page, and CSV counts."""
    from motewise.report import Options, build_report
    from motewise.report.build import check_page_name
    from motewise.report.formatting import one_line, summary_line

    page = check_page_name(output)
    options = Options(_when(start, "--from"), _when(end, "--to"), heavy or None, speed_limit, mph)
    built = build_report(logs, options, sites=site or (), against=against, decimal=decimal, date_order=date_order)
    written = built.write(page)
    for survey in built.surveys:
        for note in [*survey.notes, *(survey.comparison.notes if survey.comparison else ())]:
            print(one_line(f"{survey.title}: {note}"), file=sys.stderr)
        print(summary_line(survey, options))
    print("Wrote", ", ".join(map(str, written)))
