"""`motewise activity`: learn activities at home from sensor logs, and recognise them."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from motewise.cli._notes import print_notes
from motewise.cli._tables import DateOrder, Sheet

if TYPE_CHECKING:
    from io import BufferedIOBase

    from motewise.activity import Recogniser

Logs = Annotated[list[Path], typer.Argument(metavar="PATH...", help="CASAS or CSV logs, or folders of them.")]
OntologyPath = Annotated[Path | None, typer.Option("--ontology", metavar="FILE", help="Use this Turtle ontology.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Recognise activities at home from sensor events.", no_args_is_help=True)
    group.command()(train)
    group.command()(recognise)
    group.command("ontology")(show_ontology)
    app.add_typer(group, name="activity")


def train(
    paths: Logs,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    ontology: OntologyPath = None,
    draft: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the drafted ontology, to edit.")] = None,
    validate: Annotated[bool, typer.Option(help="Also score a model trained without every fourth session.")] = True,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    sheet: Sheet = None,
    date_order: DateOrder = None,
) -> None:
    """Learn from labelled logs. Without --ontology, one is drafted from them."""
    from motewise import activity
    from motewise._common.kinds import model_kind
    from motewise._common.output import progress, refuse_overwrite, whole_file
    from motewise.activity.log_files import find_logs
    from motewise.activity.settings import settings_of
    from motewise.errors import MotewiseError
    from motewise.modelfile import save_model

    if draft and ontology:
        raise MotewiseError("nothing is drafted when --ontology gives one; leave out --draft or --ontology")
    if draft and draft.exists():
        raise MotewiseError(f"{draft} exists, and may hold your edits; give it as --ontology, or name another file")
    logs = activity.read_logs(paths, date_order=date_order, sheet=sheet)
    refuse_overwrite(output, *find_logs(paths), *filter(None, (ontology, draft)), kind=model_kind("activity"))
    refuse_overwrite(draft)
    given = activity.read_ontology(ontology) if ontology else None
    with progress("Training", 1 + validate) as advance:
        model = activity.train_activities(logs, ontology=given, seed=seed)
        advance(1)
        scores = activity.held_out_scores(logs, ontology=given, seed=seed) if validate else {}
    save_model(model, output)
    if draft:
        with whole_file(draft) as file:
            file.write_text(activity.turtle_of(model), encoding="utf-8")
    settings = settings_of(model)
    print_notes(*settings["notes"])
    print(f"Learnt {len(settings['activities'])} activities from {len(settings['sensors'])} sensors.")
    if validate and not scores:
        print("There are too few sessions to hold any out, so the model is untested.")
    for unit, held in scores.items():
        print(f"Held-out sessions, by {unit}: accuracy {held.accuracy:.3f} of {held.cases}")
        print("  precision recall    F1")
        for name, (precision, recall, f1) in held.by_activity.items():
            print(f"  {precision:9.2f} {recall:6.2f} {f1:5.2f}  {name}")


def recognise(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From `activity train`.")],
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="As for train; a log from monitor; or - for standard input.")
    ],
    follow: Annotated[bool, typer.Option("--follow", help="Print each change as monitor adds to the log.")] = False,
    site: Annotated[str | None, typer.Option(metavar="NAME", help="Which site, in a log of several.")] = None,
    whole: Annotated[bool, typer.Option("--whole", help="Give one answer for each file.")] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add plausibility, basis and the sensors behind it.")
    ] = False,
    ontology: OntologyPath = None,
    method: Annotated[str, typer.Option(help="both, or evidence or ontology alone.")] = "both",
    belief: Annotated[float, typer.Option(help="With less, the answer is unknown.")] = 0.5,
    offline: Annotated[
        list[str] | None, typer.Option(metavar="SENSOR", help="Out of order: its silence means nothing. Repeatable.")
    ] = None,
    knowledge: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Store conclusions in this CSV, and use those confirmed in it.")
    ] = None,
    sheet: Sheet = None,
    date_order: DateOrder = None,
) -> None:
    """Print activities as CSV. A file is a stream, with up to two activities at once."""
    import csv

    from motewise import activity
    from motewise._common.kinds import CONCLUSIONS
    from motewise._common.output import progress, refuse_overwrite, spreadsheet_text
    from motewise.activity.live import read_switch_log
    from motewise.activity.log_files import find_logs
    from motewise.log.events import is_log
    from motewise.modelfile import load_model

    files = find_logs(paths)
    refuse_overwrite(knowledge, model, *files, kind=CONCLUSIONS)
    conclusions = activity.Conclusions.load(knowledge) if knowledge else None
    recogniser = activity.Recogniser(
        load_model(model, "activity"),
        ontology=activity.read_ontology(ontology) if ontology else None,
        method=method,
        min_belief=belief,
        offline=offline or (),
        conclusions=conclusions,
    )
    notes = recogniser.notes if ontology else []
    if follow or Path("-") in paths:
        print_notes(*notes)
        return _recognise_live(recogniser, paths, site, date_order, whole or explain or bool(knowledge))
    rows = [["file", "start", "end", "activity", "belief"] + ["plausibility", "basis", "sensors", "silent"] * explain]
    with progress("Recognising", len(files)) as advance:
        for file in files:
            if is_log(file):
                log = read_switch_log(file, site)
            else:
                log = activity.read_log(file, labelled=False, date_order=date_order, sheet=sheet)
            notes += log.notes + recogniser.unknown_event_notes(log)
            for found in (
                [recogniser.whole(log, explain=explain)] if whole else recogniser.segments(log, explain=explain)
            ):
                row = [log.name, found.start, found.end, found.activity, f"{found.belief:.3f}"]
                if explain:
                    row += [f"{found.plausibility:.3f}", found.basis, "; ".join(found.sensors), "; ".join(found.silent)]
                rows.append(list(map(spreadsheet_text, row)))
            advance(1)
    if conclusions and knowledge:
        conclusions.save(knowledge)
    print_notes(*notes)
    csv.writer(sys.stdout, lineterminator="\n").writerows(rows)


def _recognise_live(
    recogniser: "Recogniser", paths: list[Path], site: str | None, date_order: str | None, wants_segments: bool
) -> None:
    import csv

    from motewise._common.output import spreadsheet_text
    from motewise.activity import live
    from motewise.cli._roadside import stop_on_signals
    from motewise.errors import MotewiseError
    from motewise.log.events import is_log

    if wants_segments:
        raise MotewiseError("--whole, --explain and --knowledge need finished files; leave them out of a live stream")
    if paths == [Path("-")]:
        windows = live.follow_stream(cast("BufferedIOBase", sys.stdin.buffer), date_order)
    elif len(paths) == 1 and is_log(paths[0]):
        windows = live.follow_log(paths[0], site, stop_on_signals().is_set)
    else:
        raise MotewiseError("a live stream is one .db log from monitor, or -; for a growing file, pipe in `tail -f`")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(live.Change._fields)
    sys.stdout.flush()
    for time, name, belief in live.changes(recogniser, windows, print_notes):
        writer.writerow([spreadsheet_text(time), spreadsheet_text(name), f"{belief:.3f}"])
        sys.stdout.flush()


def show_ontology(
    model: Annotated[Path | None, typer.Argument(metavar="[MODEL]", help="Without one, the example.")] = None,
) -> None:
    """Print a model's ontology, or the example, as Turtle."""
    from motewise.activity import example_turtle, turtle_of
    from motewise.modelfile import load_model

    sys.stdout.buffer.write((turtle_of(load_model(model, "activity")) if model else example_turtle()).encode())
