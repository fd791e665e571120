"""demo, train and replay."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from motewise.errors import MotewiseError


def register(app: typer.Typer) -> None:
    for command in (demo, train, replay):
        app.command()(command)


def _tell(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def demo(out: Annotated[Path, typer.Option(help="Folder for the results.")] = Path("motewise-demo")) -> None:
    """Synthesise a street, train on it, and count its traffic."""
    from motewise.demo import demo as run
    from motewise.road.describe import compare_policies

    print(compare_policies(run(out, _tell)))
    print(f"\nThe sound is synthetic and the currents are modelled. Recordings, model and results are in {out}.")


def train(
    recordings: Annotated[list[Path], typer.Argument(metavar="RECORDING...", help="Labelled folders or audio files.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="The model file to write.")],
    emission: Annotated[str, typer.Option(help="The zone HMM's emissions: network or histogram.")] = "network",
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Train a road model from labelled recordings."""
    from motewise.modelfile import save_model
    from motewise.output import progress, refuse_overwrite
    from motewise.recording import open_recording
    from motewise.road.describe import describe_training
    from motewise.road.training import train as run

    opened = [open_recording(path) for path in recordings]
    refuse_overwrite(output, *(file for recording in opened for file in recording.files))
    with progress("Training", 1) as advance:
        training = run(opened, emission=emission, seed=seed, advance=advance)
    save_model(training.model, output)
    _tell(*(note for recording in opened for note in recording.notes))
    _tell(*(f"No vehicle is labelled {name}, so none will be." for name, n in training.vehicles.items() if not n))
    print(describe_training(training.vehicles, training.held_out))


def _failures(texts: list[str]) -> dict[int, float]:
    try:
        return {int(node): float(seconds or 0) for node, _, seconds in (text.partition("@") for text in texts)}
    except ValueError:
        raise MotewiseError("--fail takes a node id, or an id and a time in seconds such as 2@600") from None


def replay(
    model: Annotated[str, typer.Argument(help="A model file, or the word starter.")],
    recording: Annotated[Path, typer.Argument(help="A recording's folder, or one audio file.")],
    policy: Annotated[str | None, typer.Option(help="always, paper or thrifty (the default).")] = None,
    fusion: Annotated[str | None, typer.Option(help="For always and paper: vote, neural or evidence.")] = None,
    runtime: Annotated[str, typer.Option(help="host, or micropython to run the firmware itself.")] = "host",
    loss: Annotated[float, typer.Option(help="The chance of losing each radio frame, 0 to 1.")] = 0.0,
    seed: int = 0,
    fail: Annotated[list[str] | None, typer.Option(metavar="NODE[@SECONDS]", help="Let a node die.")] = None,
    states: Annotated[Path | None, typer.Option(help="Write the live zone states as CSV.")] = None,
    passes: Annotated[Path | None, typer.Option(help="Write the passes as CSV.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Run a cluster over a recording: counts, radio use and battery life."""
    import json

    from motewise.output import progress, refuse_overwrite
    from motewise.recording import open_recording
    from motewise.replay import replay as run
    from motewise.road import load_road_model
    from motewise.road.describe import describe_replay
    from motewise.road.scores import score

    loaded = load_road_model(model)
    opened = open_recording(recording, loaded.meta["classes"])
    for output in (states, passes):
        refuse_overwrite(output, model, *opened.files)
    if states and passes and states.resolve() == passes.resolve():
        raise MotewiseError(f"--states and --passes both name {states}; give each its own file")
    labels = opened.labels
    _tell(*opened.notes)
    with progress("Replaying", opened.duration_s) as advance:
        options = {"policy": policy, "fusion": fusion}
        result = run(
            loaded,
            opened,
            **options,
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
    summary = result.summary() | (score(result, labels) if labels is not None else {})
    print(json.dumps(summary) if as_json else describe_replay(summary))
