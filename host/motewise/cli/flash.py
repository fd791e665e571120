"""motewise flash, motewise virtual"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from motewise.cli._notes import print_notes
from motewise.cli._roadside import VIRTUAL_FOLDER, PortName, site_folder, virtual_port
from motewise.errors import MotewiseError

if TYPE_CHECKING:
    from motewise.site import Site

SiteFile = Annotated[Path, Option("--site", help="The site file, as `init` writes it.")]


def register(app: typer.Typer) -> None:
    app.command()(flash)
    app.command()(virtual)


def flash(
    model: Annotated[
        str, typer.Argument(help="A model file, or the word starter. Readings, switch and signal nodes need none.")
    ] = "none",
    head: Annotated[bool, Option("--head", help="Make this board the head.")] = False,
    node: Annotated[int | None, Option(metavar="ID", help="Make this board that node.")] = None,
    site_file: SiteFile = Path("site.toml"),
    port: PortName = None,
    firmware: Annotated[Path | None, Option(help="First erase the board and install this MicroPython .bin.")] = None,
    yes: Annotated[bool, Option("--yes", help="Erase for --firmware without asking.")] = False,
) -> None:
    """Put Motewise and a model on a board. With neither --head nor --node, a flashed board keeps its part."""
    from motewise._common.output import progress
    from motewise.cluster import choose_methods
    from motewise.flash import HEAD, build_bundle, find_port, flash_board, install_micropython, load_site_model
    from motewise.flash.bundle import Role, board_for, board_role
    from motewise.site import load_site

    if head and node is not None:
        raise MotewiseError("a board is either the --head or a --node; give one")
    site, folder = load_site(site_file), site_folder(site_file)
    role: Role | None = board_role(site, HEAD if head else node)
    tables = load_site_model(site, model)
    virtual = None if port else virtual_port("head" if role in (None, HEAD) else f"node{role}")
    if firmware and virtual:
        print_notes("it has MicroPython already, so --firmware is skipped")
    elif firmware:
        if role is None:
            raise MotewiseError("--firmware erases what the board was; add --head or --node")
        board = board_for(site, role, folder)
        build_bundle(
            site, tables, role, board, methods=choose_methods(tables, site, site_folder=folder)
        )  # whatever can be refused, before erasing
        port = install_micropython(firmware, board.chip, find_port(port), lambda question: yes or _ask(question))
    with progress("Flashing", 1) as advance:
        flashed = flash_board(site, tables, role, virtual or port, folder=folder, advance=advance)
    print(flashed)


def _ask(question: str) -> bool:
    print(question, "[y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _recording_notes(site: "Site", path: Path) -> list[str]:
    from motewise.recording import open_recording

    recording = open_recording(path, site.classes)
    shifts_m = [node.x_m - site.node(node.id).x_m for node in recording.site.nodes if node.id in site.node_ids]
    if shifts_m and max(shifts_m) - min(shifts_m) > 0.5:
        return [*recording.notes, f"{path} has its nodes at another spacing than the site, so speeds will be wrong"]
    return recording.notes


def virtual(
    recording: Annotated[
        Path | None,
        typer.Argument(help="What the nodes hear, or a table of what they sense.  [default: a synthetic road]"),
    ] = None,
    site_file: SiteFile = Path("site.toml"),
    folder: Annotated[Path, Option(help="Holds each board's flash and port.")] = VIRTUAL_FOLDER,
    model: Annotated[
        str | None, Option("--flash", metavar="MODEL", help="Flash every board at the start, with this model or none.")
    ] = None,
    speed: Annotated[float, Option(help="Times real time. Times in a log are right only at 1.")] = 1,
    loss: Annotated[float, Option(help="Share of radio frames lost.")] = 0,
    minutes: Annotated[float | None, Option(help="Stop after this much board time.  [default: at Ctrl-C]")] = None,
) -> None:
    """Run a site's boards on this computer, each behind a serial port, to try every command without hardware."""
    import contextlib
    import signal
    import tempfile
    import time

    from motewise.flash import load_site_model
    from motewise.site import load_site
    from motewise.synth import Road, synthesise
    from motewise.virtual import VirtualCluster

    if not speed > 0:
        raise MotewiseError(f"--speed is {speed:g}; give more than 0")
    site = load_site(site_file)
    tables = load_site_model(site, model) if model else None
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), tempfile.TemporaryDirectory() as scratch:
        if recording is None and site.is_road:
            recording = Path(scratch) / "road"
            scene = synthesise(recording, site, Road(minutes=5))
            print(f"The nodes hear {len(scene.vehicles)} synthetic vehicles every 5 minutes.", file=sys.stderr)
        elif recording is not None and site.is_road:
            print_notes(*_recording_notes(site, recording))
        with VirtualCluster(
            site, folder, recording, speed=speed, loss=loss, site_folder=site_folder(site_file)
        ) as boards:
            boards.speed = 1  # any faster, and a board would tire of waiting for this computer
            for flashed in boards.flash(tables) if tables else ():
                print(flashed, file=sys.stderr)
            boards.speed = speed
            for board in boards.boards.values():
                print(f"{board.name}\t{folder / Path(board.port).name}", flush=True)
            reach = "Give these as --port in another terminal."
            if folder == VIRTUAL_FOLDER:
                reach = "Commands run in this folder, from another terminal, find these boards."
            print(reach, "Ctrl-C switches them off.", file=sys.stderr)
            while minutes is None or boards.now_s < 60 * minutes:
                time.sleep(0.1)
                boards.raise_failure()
