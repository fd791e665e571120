"""`motewise events`: learn the uses of water from a flow meter, and name them."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from motewise.cli._notes import print_notes
from motewise.cli._tables import DateOrder, Decimal, Missing, Sheet
from motewise.errors import MotewiseError

if TYPE_CHECKING:
    from motewise_core.flow.recogniser import FlowSettings

Column = Annotated[str | None, Option(metavar="NAME", help="The column, or the meter among several, if not clear.")]
Unit = Annotated[
    str | None,
    Option("--unit", metavar="UNIT", help="Such as L/min, or m3 for totals.  [default: the header's, or mL/s]"),
]
PulsesPerLitre = Annotated[
    float | None, Option("--pulses-per-litre", metavar="N", help="For a file of pulses, or of Hz.")
]
Rows = Annotated[
    str | None,
    Option("--rows", metavar="KIND", help="If not clear: flows are samples or changes; volumes, totals or amounts."),
]
Timezone = Annotated[str, Option(metavar="ZONE", help="Of times with no offset and of days, such as Europe/Rome.")]
LeakMinutes = Annotated[
    float | None, Option(help="Flow that goes on this long is a leak.  [default: 60, or more for a long class]")
]
_METHODS = {"hmm": "HMMs alone", "network": "network alone", "pair": "HMMs into network", "full": "and features"}


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="Recognise uses of water in a flow meter's readings, and find leaks.", no_args_is_help=True
    )
    group.command(short_help="Learn the classes, and test on held-out uses.")(train)
    group.command(short_help="Print each use and each leak as CSV.")(classify)
    app.add_typer(group, name="events")


def train(
    files: Annotated[list[str], typer.Argument(metavar="[NAME=]FILE...", help="Times and flows, a file per class.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="start, end and class of the uses in one trace.")
    ] = None,
    test_from: Annotated[
        str | None, Option(metavar="TIME", help="Only test on the uses from then on, such as 2020-01-01.")
    ] = None,
    method: Annotated[str, Option(help="full, the paper's pair, or network.")] = "full",
    states: Annotated[int, Option(help="In each class's HMM.")] = 5,
    gap: Annotated[float, Option(metavar="SECONDS", help="A longer pause ends a use.")] = 10,
    min_readings: Annotated[int, Option("--fewest", help="Readings in a use.")] = 3,
    leak_minutes: LeakMinutes = None,
    column: Column = None,
    unit: Unit = None,
    pulses_per_litre: PulsesPerLitre = None,
    rows: Rows = None,
    max_flow: Annotated[float, Option("--most-flow", metavar="ML_S", help="Higher readings are rejected.")] = 5000,
    timezone: Timezone = "UTC",
    seed: int = 0,
    sheet: Sheet = None,
    missing: Missing = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
) -> None:
    """Learn the classes, and compare HMMs alone, a network alone and both on held-out uses."""
    from motewise._common.kinds import model_kind
    from motewise._common.output import progress, refuse_overwrite
    from motewise.events import Splitting, class_files, from_class, from_labels, read_trace, train_events
    from motewise.events.trace import parse_time
    from motewise.modelfile import save_model

    rule = Splitting(gap, min_readings)
    test_from_s = None if test_from is None else parse_time(test_from, timezone, date_order)
    if labels and len(files) > 1:
        raise MotewiseError("--labels goes with one trace; join the files, or give a file per class")
    sources = class_files(files)
    refuse_overwrite(output, *(path for _, path in sources), *([labels] if labels else []), kind=model_kind("events"))
    examples = []
    with progress("Training", len(sources) + 1) as advance:
        for name, path in sources:
            trace = read_trace(
                path,
                column=column,
                unit=unit,
                pulses_per_litre=pulses_per_litre,
                rows=rows,
                sheet=sheet,
                missing=missing or (),
                max_ml_s=max_flow,
                timezone=timezone,
                decimal=decimal,
                date_order=date_order,
            )
            if labels:
                examples += [
                    from_labels(trace, labels, rule, timezone=timezone, decimal=decimal, date_order=date_order)
                ]
            else:
                examples += [from_class(trace, name, rule)]
            advance(1)
        trained = train_events(
            examples,
            method=method,
            states=states,
            test_from_s=test_from_s,
            leak_s=None if leak_minutes is None else 60 * leak_minutes,
            max_ml_s=max_flow,
            seed=seed,
            advance=advance,
        )
    save_model(trained.model, output)
    print_notes(*trained.notes)
    print("Learnt from", ", ".join(f"{count} {name}" for name, count in trained.counts.items()))
    if not trained.tested:
        print("There are too few uses to hold any out for a test.")
        return
    held = f"from {test_from} on" if test_from else "held out, the last fifth of each class"
    print(f"\nOn {trained.tested[method].counts.sum()} uses {held}:\n{'':28}accuracy  macro-F1")
    for name, confusion in trained.tested.items():
        print(f"  {name:8}{_METHODS[name]:18}{confusion.accuracy:8.3f}{confusion.macro_f1:10.3f}")
    print(f"\nConfusion of {method}, with the true classes down the side:\n{trained.tested[method]}")


def classify(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From `events train`.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Times and flows.")],
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw use by class and day: .png, .svg or .pdf.")] = None,
    leak_minutes: LeakMinutes = None,
    column: Column = None,
    unit: Unit = None,
    pulses_per_litre: PulsesPerLitre = None,
    rows: Rows = None,
    max_flow: Annotated[
        float | None,
        Option("--most-flow", metavar="ML_S", help="Higher readings are rejected.  [default: as in training]"),
    ] = None,
    timezone: Timezone = "UTC",
    sheet: Sheet = None,
    missing: Missing = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
) -> None:
    """Print each use and each leak as CSV: start, end, class, volume_l, confidence."""
    import csv

    from motewise import events
    from motewise._common.figures import check_figure_path
    from motewise._common.output import spreadsheet_text
    from motewise.modelfile import load_model

    if plot:
        check_figure_path(plot, "plot", model, file)
    loaded = load_model(model, "events")
    settings: FlowSettings = loaded.meta["events"]
    trace = events.read_trace(
        file,
        column=column,
        unit=unit,
        pulses_per_litre=pulses_per_litre,
        rows=rows,
        sheet=sheet,
        missing=missing or (),
        max_ml_s=settings["most_ml_s"] if max_flow is None else max_flow,
        timezone=timezone,
        decimal=decimal,
        date_order=date_order,
    )
    found = events.classify(loaded, trace, leak_s=None if leak_minutes is None else 60 * leak_minutes)
    if plot:
        events.plot_daily(events.daily_use(trace, found.events, timezone), plot)
    times = trace.written([reading for event in found.events for reading in (event.first, event.last)])
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["start", "end", "class", "volume_l", "confidence"])
    for start, end, event in zip(times[::2], times[1::2], found.events, strict=True):
        confidence = "" if event.confidence is None else f"{event.confidence:.2f}"
        writer.writerow([start, end, spreadsheet_text(event.name), f"{event.volume_l:.3f}", confidence])
    print_notes(*found.notes)
