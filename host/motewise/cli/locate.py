"""`motewise locate`: where are the sources, given each sensor's signal level?"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from motewise.cli._notes import print_notes
from motewise.cli._tables import DateOrder, Decimal
from motewise.errors import MotewiseError

if TYPE_CHECKING:
    from motewise.locate import Field, Readings
    from motewise.locate.sound import Sound


def _physical(text: str) -> Any:
    return typer.Option(help=f"Physical model: {text}", metavar="NUMBER")


Area = Annotated[
    tuple[float, float, float, float] | None,
    typer.Option(metavar="X0 Y0 X1 Y1", help="Where sources may be, in metres. Default: around the sensors."),
]
Sources = Annotated[int | None, typer.Option(metavar="K", help="The number of sources. Default: found for each row.")]
Map = Annotated[Path | None, typer.Option("--map", metavar="FILE", help="Draw a map: .png, .svg or .pdf.")]
SiteName = Annotated[str | None, typer.Option(metavar="NAME", help="Which site, in a log of several.")]
Exponent = Annotated[float | None, _physical("path-loss exponent. Default: 2, free space.")]
Scatter = Annotated[float | None, _physical("how far readings stray from it. Default: fitted to them.")]
Floor = Annotated[float | None, _physical("what a sensor reads with no source.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Locate sources from signal levels.", no_args_is_help=True, rich_markup_mode=None)
    group.command(short_help="Learn the sensors, or take a physical model of them.")(calibrate)
    group.command()(find)
    group.command(short_help="Say where the noise that a cluster hears comes from.")(noise)
    app.add_typer(group, name="locate")


def calibrate(
    sensors: Annotated[Path, typer.Argument(help="A table of sensor, x and y in metres, or a site file.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    readings: Annotated[
        Path | None, typer.Argument(help="A table of x, y and a column of dB per sensor, or a log.")
    ] = None,
    places: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="With a log: the beacon's time, x and y.")
    ] = None,
    site: SiteName = None,
    area: Area = None,
    grid: Annotated[int, typer.Option(metavar="CELLS", help="Cells along the area's longer edge.")] = 128,
    exponent: Exponent = None,
    scatter_db: Scatter = None,
    level_db: Annotated[float | None, _physical("a source's level at 1 m. Default: unknown.")] = None,
    floor_db: Floor = None,
    threshold_db: Annotated[float | None, _physical("the level below which a sensor reports nothing.")] = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
) -> None:
    """Learn the sensors from readings at known places, or take a physical model if there are none."""
    from motewise import locate
    from motewise._common.kinds import model_kind
    from motewise._common.output import refuse_overwrite
    from motewise.log.events import is_log, read_events

    refuse_overwrite(output, sensors, readings or sensors, places or sensors, kind=model_kind("locate"))
    listed = locate.read_sensors(sensors, decimal=decimal)
    table = None
    if (readings is not None and is_log(readings)) != (places is not None):
        raise MotewiseError("a log and --places go together: the log has the levels, and that table has time, x and y")
    if readings is not None and places is not None:
        from motewise.locate.beacon import beacon_levels, with_places

        events = read_events(readings, site, "signal")
        print_notes(*events.notes)
        levels = beacon_levels(events, readings).readings_for(listed)
        table = with_places(levels, places, events, decimal=decimal, date_order=date_order)
        print_notes(f"{len(table.levels_db)} of the log's {len(levels.levels_db)} rows are at known places")
    elif readings is not None:
        table = locate.read_readings(readings, listed, places=True, decimal=decimal, date_order=date_order)
    physics = _given(
        exponent=exponent, scatter_db=scatter_db, level_db=level_db, floor_db=floor_db, threshold_db=threshold_db
    )
    if table is None or table.places_m is None:
        field = locate.physical_field(listed, area=area, side=grid, **physics)
        print_notes("no readings at known places (columns x and y), so this is a physical model with like sensors")
    elif physics:
        option = "--" + next(iter(physics)).replace("_", "-")
        raise MotewiseError(f"{readings} has known places, so {option} is learned; leave out the option or the file")
    else:
        field = locate.calibrate(listed, table, area=area, side=grid)
    field.save(output)
    _print_sensors(field)


def find(
    model: Annotated[Path, typer.Argument(help="From `motewise locate calibrate`.")],
    readings: Annotated[Path, typer.Argument(help="A table with a column of dB per sensor, a recording or a log.")],
    sources: Sources = None,
    map_path: Map = None,
    method: Annotated[str, typer.Option(help="db, or the paper's in linear power: exact, block or plain.")] = "db",
    track: Annotated[bool, typer.Option(help="Let rows that are close in time help each other.")] = True,
    any_power: Annotated[bool, typer.Option("--any-power", help="Sources differ from the calibration's.")] = False,
    site: SiteName = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
) -> None:
    """Print each row's sources as CSV, with their uncertainty."""
    from motewise import locate
    from motewise.log.events import is_log

    _check_map(map_path, model, readings)
    field = locate.load_field(model)
    if readings.is_dir() or is_log(readings):
        levels = _read_levels(readings, site)
        table, start = levels.readings_for(field.sensors), levels.start_text
    else:
        table, start = locate.read_readings(readings, field.sensors, decimal=decimal, date_order=date_order), None
    _report(field, table, map_path, start, sources=sources, method=method, track=track, any_power=any_power)


def noise(
    sound: Annotated[Path, typer.Argument(metavar="RECORDING|LOG", help="A recording's folder, or a log.")],
    every: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The period. Default: 10 in a recording, 600 in a log.")
    ] = None,
    sources: Sources = None,
    map_path: Map = None,
    area: Area = None,
    site: SiteName = None,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="Use this in place of a physical model.")] = None,
    exponent: Exponent = None,
    scatter_db: Scatter = None,
    floor_db: Floor = None,
) -> None:
    """Say where the noise comes from, by a cluster's own sound levels."""
    from motewise import locate

    _check_map(map_path, sound, model or sound)
    physics = _given(area=area, exponent=exponent, scatter_db=scatter_db, floor_db=floor_db)
    if model and physics:
        raise MotewiseError(f"{model} already has its area and physical settings; leave out those options or --model")
    levels = _read_sound(sound, every, site)
    field = locate.load_field(model) if model else locate.physical_field(levels.sensors, **physics)
    readings = levels.readings_for(field.sensors)
    _report(field, readings, map_path, levels.start_text, sources=sources, any_power=True, track=False)


def _read_levels(path: Path, site: str | None) -> "Sound":
    """A beacon's, if that is what the site measures, or else those of its sound."""
    from motewise.locate.beacon import beacon_levels
    from motewise.log import open_log
    from motewise.log.events import choose_site, read_events

    if not path.is_dir():
        with open_log(path) as log:
            info = choose_site(log, site)
        if info.sensor == "signal":
            levels = beacon_levels(read_events(path, info.name), path)
            print_notes(*levels.notes)
            return levels
    return _read_sound(path, None, site)


def _read_sound(path: Path, period_s: float | None, site: str | None) -> "Sound":
    from motewise import locate
    from motewise._common.output import progress

    with progress("Measuring", 1) as advance:
        levels = locate.read_sound(path, period_s=period_s, site=site, advance=advance)
    print_notes(*levels.notes)
    return levels


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _check_map(map_path: Path | None, *inputs: Path) -> None:
    from motewise._common.figures import check_figure_path

    if map_path is not None:
        check_figure_path(map_path, "map", *inputs)


def _print_sensors(field: "Field") -> None:
    import csv

    import numpy as np

    from motewise._common.names import quoted
    from motewise._common.output import spreadsheet_text

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["sensor", "gain_db", "exponent", "height_m", "scatter_db", "floor_db", "threshold_db"])
    scatter_db, floor_db = np.median(field.scatter_db, axis=1), np.fmin.reduce(field.floor_db)
    columns = np.column_stack([field.gain_db, field.exponent, field.height_m, scatter_db, floor_db, field.threshold_db])
    for name, values in zip(field.sensors.names, columns, strict=True):
        if np.isinf(values).any():
            print_notes(f"{quoted(name)} heard the source at too few places to be calibrated, and will be ignored")
        else:
            writer.writerow([spreadsheet_text(name), *("" if np.isnan(value) else f"{value:.2f}" for value in values)])


def _report(
    field: "Field", readings: "Readings", map_path: Path | None, start: Callable[[int], str] | None, **options: Any
) -> None:
    import math

    from motewise import locate
    from motewise._common.output import progress

    with progress("Locating", len(readings.levels_db)) as advance:
        found = locate.find(field, readings, advance=advance, **options)
    if map_path is not None:
        locate.draw_map(field, found.sources, map_path)
    print(",".join(locate.Source._fields) + (",start" if start else ""))
    for row, x, y, sd_x, sd_y, correlation, power_db, belief in found.sources:
        line = f"{row},{x:.3f},{y:.3f},{sd_x:.3f},{sd_y:.3f},{correlation:.2f},{power_db:.1f},"
        print(line + ("" if math.isnan(belief) else f"{belief:.2f}") + (f",{start(row)}" if start else ""))
    for remark, rows in found.remarks.items():
        listed = ", ".join(map(str, rows[:10])) + (f" and {len(rows) - 10} more" if len(rows) > 10 else "")
        print_notes(f"{readings.source}, row {listed} (counted from 0): {remark}")
