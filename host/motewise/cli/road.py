"""demo, train and replay."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from motewise.cli._start import parse_start
from motewise.errors import MotewiseError


def register(app: typer.Typer) -> None:
    for command in (demo, train, replay):
        app.command()(command)


def _tell(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def demo(out: Annotated[Path, typer.Option(help="Folder for the results.")] = Path("motewise-demo")) -> None:
    """Synthesise a street, train on it, and count its traffic and write a report."""
    from motewise.demo import demo as run
    from motewise.road.describe import compare_policies

    done = run(out, _tell)
    print("Motewise counts by policy thrifty. The other two report twice a second, and are for comparison.\n")
    print(compare_policies(done.policies))
    print(f"\nThe sound is synthetic and the currents are modelled. Recordings, model and results are in {out}.")
    print(f"The traffic report is {done.report.resolve()}")


def train(
    recordings: Annotated[list[Path], typer.Argument(metavar="RECORDING...", help="Labelled folders or audio files.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="The model file to write.")],
    emission: Annotated[str, typer.Option(help="The zone HMM's emissions: network or histogram.")] = "network",
    seed: Annotated[int, typer.Option(min=0)] = 0,
    force: Annotated[bool, typer.Option("--force", help="Write it even if it counts worse than the starter.")] = False,
    details: Annotated[bool, typer.Option("--details", help="Also print the zone method's scores.")] = False,
) -> None:
    """Train a road model from labelled recordings."""
    from motewise._common.kinds import model_kind
    from motewise._common.output import progress, refuse_overwrite
    from motewise.modelfile import save_model
    from motewise.recording import open_recording

    opened = [open_recording(path) for path in recordings]
    refuse_overwrite(output, *(file for recording in opened for file in recording.files), kind=model_kind("road"))
    from motewise.road.describe import describe_training
    from motewise.road.training import train as run  # slow to import, so after any refusal

    with progress("Training", 1) as advance:
        training = run(opened, emission=emission, seed=seed, advance=advance)
    _tell(*(note for recording in opened for note in recording.notes), *training.notes)
    if training.is_worse and not force:
        own, starter = (training.held_out[name] for name in ("pass_f1", "starter_pass_f1"))
        raise MotewiseError(
            f"{output} was not written: on held-out time its pass F1 is {own:.2f}, and the starter model's is "
            f"{starter:.2f}. Check that the labels have every vehicle (motewise replay starter {recordings[0]} "
            "--diagnostic PAGE), or count with starter; --force writes it anyway"
        )
    save_model(training.model, output)
    _tell(*(f"No vehicle is labelled {name}, so none will be." for name, n in training.vehicles.items() if not n))
    print(describe_training(training.vehicles, training.held_out, details))


def _failures(texts: list[str]) -> dict[int, float]:
    try:
        return {int(node): float(seconds or 0) for node, _, seconds in (text.partition("@") for text in texts)}
    except ValueError:
        raise MotewiseError("--fail takes a node id, or an id and a time in seconds such as 2@600") from None


def _start_utc_s(text: str, timezone: str) -> float:
    from zoneinfo import ZoneInfo

    when = parse_start(text)
    return when.replace(tzinfo=when.tzinfo or ZoneInfo(timezone)).timestamp()


def replay(
    model: Annotated[str, typer.Argument(help="A model file, or the word starter.")],
    recording: Annotated[Path, typer.Argument(help="A recording's folder, or one audio file.")],
    policy: Annotated[str | None, typer.Option(help="always, paper, thrifty (the default), or FILE.py:CLASS.")] = None,
    fusion: Annotated[
        str | None, typer.Option(help="For always and paper: vote, neural, evidence, tracks, or FILE.py:CLASS.")
    ] = None,
    idle_nodes: Annotated[int | None, typer.Option(help="For paper: its y, the nodes idled when all agree.")] = None,
    idle_epochs: Annotated[
        tuple[int, int] | None, typer.Option(metavar="MIN MAX", help="For paper: the range of its t_idle.")
    ] = None,
    runtime: Annotated[str, typer.Option(help="host, or micropython to run the firmware itself.")] = "host",
    loss: Annotated[float, typer.Option(help="The chance of losing each radio frame, 0 to 1.")] = 0.0,
    seed: int = 0,
    fail: Annotated[list[str] | None, typer.Option(metavar="NODE[@SECONDS]", help="Let a node die.")] = None,
    states: Annotated[Path | None, typer.Option(help="Write the live zone states as CSV.")] = None,
    passes: Annotated[Path | None, typer.Option(help="Write the passes as CSV.")] = None,
    log: Annotated[Path | None, typer.Option(metavar="DB", help="Add the results to a log, for `report`.")] = None,
    start: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="When the recording began, for the log.  [default: its recorded_at]"),
    ] = None,
    diagnostic: Annotated[
        Path | None,
        typer.Option(
            metavar="PAGE", help="Write a page that sets the results against the labels.  [default: beside --log]"
        ),
    ] = None,
    details: Annotated[
        bool,
        typer.Option("--details", help="Also print the methods, zone scores and radio use."),
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Run a cluster over a recording: counts, radio use and battery life."""
    import json

    from motewise._common import kinds
    from motewise._common.output import progress, refuse_overwrite
    from motewise.cluster.classes import for_classes
    from motewise.road import load_road_model
    from motewise.road.models import open_for_model

    loaded = load_road_model(model)
    opened = open_for_model(recording, loaded)
    labels = opened.require_labels() if diagnostic else opened.labels
    if log and labels is not None and not diagnostic:
        diagnostic = log.parent / f"{log.stem}-diagnostic.html"
    outputs = {
        "--states": (states, kinds.STATES),
        "--passes": (passes, kinds.PASSES),
        "--log": (log, kinds.LOG),
        "--diagnostic": (diagnostic, kinds.DIAGNOSTIC),
    }
    named: dict[Path, str] = {}
    for option, (output, kind) in outputs.items():
        refuse_overwrite(output, model, *opened.files, kind=kind)
        if output and named.setdefault(output.resolve(), option) != option:
            raise MotewiseError(f"{named[output.resolve()]} and {option} both name {output}; give each its own file")
    if start and not log:
        raise MotewiseError("--start only dates the log; add --log")
    start_utc_s = _start_utc_s(start, opened.site.timezone) if start else opened.start_utc_s
    if log:
        from motewise.replay.to_log import check_log, recording_id, write_log

        source = recording_id(opened)
        check_log(log, source, opened.site.name, start_utc_s, opened.duration_s)
    _tell(*opened.notes)
    if difference := opened.site.class_difference(for_classes(loaded, opened.site.classes).meta["classes"]):
        _tell(f"Note: {difference}; the results have the model's.")
    from motewise.replay import replay as run  # slow, so it comes after the checks
    from motewise.road.describe import describe_replay

    with progress("Replaying", opened.duration_s) as advance:
        result = run(
            loaded,
            opened,
            policy=policy,
            fusion=fusion,
            idle_nodes=idle_nodes,
            idle_epochs=idle_epochs,
            runtime=runtime,
            loss=loss,
            seed=seed,
            fail_s=_failures(fail or []),
            advance=advance,
        )
    if states:
        result.write_states(states)
    if passes:
        result.write_passes(passes)
    if log:
        again = write_log(log, result, source, start_utc_s)
        _tell(f"Logged in {log}{', in place of its earlier replay' if again else ''}. Next: motewise report {log}")
        if start_utc_s is None:
            _tell("The recording has no date, so it is logged as undated; --start gives it one.")
    if diagnostic:
        from motewise.replay.diagnostic import write_diagnostic

        write_diagnostic(diagnostic, result, opened, loaded.meta["signal"])
        _tell(f"Truth against decisions: {diagnostic}")
    summary = result.summary()
    print(json.dumps(summary) if as_json else describe_replay(summary, bool(details or policy or fusion)))
