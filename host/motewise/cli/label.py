"""motewise label"""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from motewise.errors import MotewiseError


def register(app: typer.Typer) -> None:
    app.command()(label)


def label(
    recording: Annotated[Path, typer.Argument(help="A recording's folder, or an audio file.")],
    model: Annotated[str, Option("--model", "-m", help="A road model's file.")] = "starter",
    output: Annotated[Path | None, Option("--output", "-o", help="A new file.  [default: labels.draft.txt]")] = None,
    default_class: Annotated[str | None, Option("--class", help="The class to write where the model has none.")] = None,
) -> None:
    """Draft an Audacity label track, for you to correct."""
    from motewise._common.output import progress, refuse_overwrite
    from motewise.cluster.classes import for_classes
    from motewise.recording import LABELS_FILE, open_recording, write_labels
    from motewise.road.drafting import UNKNOWN, draft_labels, draft_path
    from motewise.road.models import load_road_model

    road_model = for_classes(load_road_model(model), ())
    opened = open_recording(recording, road_model.meta["classes"] or ([default_class] if default_class else None))
    output = output or draft_path(opened)
    if output.is_file() or output.is_dir():
        raise MotewiseError(f"{output} exists and may hold your corrections; remove it, or name a new file with -o")
    refuse_overwrite(output)
    with progress("Listening", opened.duration_s) as advance:
        labels = draft_labels(road_model, opened, default_class, advance)
    write_labels(labels, output)
    for note in opened.notes:
        print(f"note: {note}", file=sys.stderr)
    unknown = sum(each.name == UNKNOWN for each in labels)
    final = opened.path / LABELS_FILE if opened.path.is_dir() else opened.path.with_suffix(".txt")
    advice = f"In Audacity, import them (File > Import > Labels), correct them, and export them as {final}."
    if not opened.has_audio:
        advice = f"There is no audio to check them by. Correct them from your own notes, and save them as {final}."
    print(
        f"Drafted {len(labels)} labels in {output}" + (f"; {unknown} still need a class." if unknown else "."),
        advice,
        sep="\n",
        file=sys.stdout if output.is_file() else sys.stderr,
    )
