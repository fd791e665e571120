"""motewise count"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from motewise.cli._notes import print_notes
from motewise.cli._start import parse_start


def register(app: typer.Typer) -> None:
    app.command()(count)


def count(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Audio or video files of one place.")],
    output: Annotated[
        Path, Option("-o", "--output", help="The page or its folder, with CSV files; or NAME.xlsx.")
    ] = Path("report.html"),
    pair_m: Annotated[float | None, Option(help="Between a stereo file's microphones, along the road.")] = None,
    distance_m: Annotated[float | None, Option(help="From the microphones to the centre line.")] = None,
    start: Annotated[
        str | None, Option(metavar="WHEN", help="When the first file began; the rest follow.  [default: as each says]")
    ] = None,
    timezone: Annotated[str | None, Option(help="Such as Europe/Helsinki.  [default: this computer's]")] = None,
    name: Annotated[str | None, Option(help="The place.  [default: the first file's name]")] = None,
    speed_limit: Annotated[float | None, Option(min=1, max=400, help="In km/h, without --mph.")] = None,
    mph: Annotated[bool, Option("--mph", help="Give speeds in miles per hour.")] = False,
    model: Annotated[str, Option("--model", "-m", help="A model file, or the word starter.")] = "starter",
) -> None:
    """Count the traffic in recordings from a phone, camera or recorder, and write a report."""
    from motewise.count import count as run
    from motewise.report import Options
    from motewise.report.build import check_page_name
    from motewise.report.summary import one_line, summary_line, warnings
    from motewise.road import load_road_model

    page = check_page_name(output)
    report = run(
        files,
        model=load_road_model(model),
        pair_m=pair_m,
        distance_m=distance_m,
        start=parse_start(start) if start else None,
        timezone=timezone,
        name=name,
        options=Options(speed_limit=speed_limit, mph=mph),
        say=print_notes,
    )
    written = report.write(page)
    for survey in report.surveys:
        print_notes(*(one_line(f"{survey.title}: {note}") for note in warnings(survey)))
        print(summary_line(survey))
    print("Wrote", ", ".join(map(str, written)))
