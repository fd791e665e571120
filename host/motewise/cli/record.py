"""motewise record"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from motewise.cli._roadside import PortName, stop_on_signals, virtual_port

if TYPE_CHECKING:
    from motewise.record import Recorded

_MIN_HEARD_FRACTION = 0.9


def register(app: typer.Typer) -> None:
    app.command()(record)


def record(
    output: Annotated[Path, Argument(help="A new folder for the recording; with --clip, a new .wav file.")],
    site_file: Annotated[Path, Option("--site", help="The site file, or its folder.")] = Path("site.toml"),
    port: PortName = None,
    minutes: Annotated[float | None, Option(help="How long.  [default: until q, at most 60]")] = None,
    clip: Annotated[float | None, Option(metavar="SECONDS", help="Take raw audio from the node on the cable.")] = None,
) -> None:
    """Record the nodes' band levels for training, while you press a key for each vehicle."""
    if clip is not None:
        return _clip(output, clip, port or virtual_port("node*", "head"))
    from motewise.record import record as run
    from motewise.record import terminal_keys
    from motewise.site import load_site

    site, port = load_site(site_file), port or virtual_port("head")
    wipe = "\r" + " " * 79 + "\r" if sys.stderr.isatty() else ""

    def show(so_far: "Recorded") -> None:
        if wipe:
            tally = "  ".join(f"{name} {so_far.tally[name]}" for name in site.classes)
            line = f"{so_far.duration_s // 60:.0f}:{int(so_far.duration_s % 60):02}  {tally}"
            print(wipe + line[:79], end="", file=sys.stderr, flush=True)

    def say(text: str) -> None:
        print(wipe + text, file=sys.stderr, flush=True)

    done = run(site, output, port, minutes=minutes, keys=terminal_keys, stop=stop_on_signals(), say=say, show=show)
    print(wipe, end="", file=sys.stderr)
    for node_id, heard_s in done.heard_s.items():
        if heard_s < _MIN_HEARD_FRACTION * done.duration_s - 1:
            say(f"note: only {heard_s / done.duration_s:.0%} of node {node_id}'s sound arrived")
    tally = ", ".join(f"{done.tally[name]} {name}" for name in site.classes)
    print(f"Recorded {done.duration_s / 60:.1f} minutes in {output}: {tally}.")
    print(f"Next: motewise {'train' if done.labels else 'label'} {output}" + " -o street.mote" * bool(done.labels))


def _clip(output: Path, seconds: float, port: str | None) -> None:
    from motewise.record import record_clip

    clip = record_clip(output, seconds, port)
    if clip.duration_s < seconds - 0.01:
        print(f"note: the node's RAM holds only {clip.duration_s:.1f} s of the {seconds:g} s", file=sys.stderr)
    dropped = "no samples dropped" if clip.whole else "the node fell behind, so samples may have dropped"
    if clip.lost_ms:
        dropped = f"about {clip.lost_ms} ms dropped, and are silence in the file"
    print(f"Wrote {clip.duration_s:.2f} s to {output}, peak {clip.peak_dbfs:.0f} dBFS; {dropped}.")
