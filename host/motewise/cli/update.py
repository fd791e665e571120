"""motewise update"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from motewise.cli._roadside import PortName, site_folder, virtual_port
from motewise.cli.flash import SiteFile


def register(app: typer.Typer) -> None:
    app.command()(update)


def update(
    model: Annotated[
        str | None, typer.Argument(help="A model file, starter or none.  [default: the one that the cluster runs]")
    ] = None,
    site_file: SiteFile = Path("site.toml"),
    port: PortName = None,
    without: Annotated[
        list[int] | None, Option(metavar="ID", help="Leave out a node that is missing. Repeat it for more.")
    ] = None,
) -> None:
    """Bring every board to this model, site file and Motewise, with the cable on the head alone."""
    from motewise.flash import find_port, load_site_model
    from motewise.flash.bundle import role_name
    from motewise.site import load_site
    from motewise.update import running_model, update_cluster
    from motewise.update.rollout import INTERRUPTED

    site, folder = load_site(site_file), site_folder(site_file)
    port = port or virtual_port("head")
    if model:
        tables = load_site_model(site, model)
    else:
        model, tables = running_model(site, find_port(port), folder)
        print(f"Keeping the model: {model}", file=sys.stderr)
    try:
        with _progress_by_board() as show:
            updated = update_cluster(
                site,
                tables,
                port,
                folder=folder,
                without=without or (),
                report=lambda role, state, share: show(role_name(role), state, share),
            )
    except KeyboardInterrupt:
        print(f"Stopped. {INTERRUPTED}.", file=sys.stderr)
        raise
    print(updated)


@contextmanager
def _progress_by_board() -> Iterator[Callable[[str, str, float], None]]:
    """A bar for each board on a terminal, and elsewhere a line at each change of state."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID

    tasks: dict[str, TaskID] = {}
    states: dict[str, str] = {}
    columns = ("{task.description}", BarColumn(), "{task.fields[state]}")
    is_terminal = sys.stderr.isatty()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False, disable=not is_terminal) as bars:

        def show(name: str, state: str, share: float) -> None:
            if name not in tasks:
                tasks[name] = bars.add_task(name, total=1, state=state)
            bars.update(tasks[name], completed=share, state=state)
            if not is_terminal and states.get(name) != state:
                print(f"{name}: {state}", file=sys.stderr, flush=True)
            states[name] = state

        yield show
