"""motewise init"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

_PAIR_M, _BOX_MAH = 0.3, 10_000  # as the manual builds one box


def register(app: typer.Typer) -> None:
    app.command()(init)


def init(
    path: Annotated[Path, typer.Argument(help="The site file to write, or a folder for site.toml.")] = Path(),
    name: Annotated[str | None, Option(help="The site's name.  [default: its folder's]")] = None,
    one_box: Annotated[bool, Option("--one-box", help="One board, which is both the node and the head.")] = False,
    pair_m: Annotated[
        float | None, Option(help="Between each node's two microphones; 0 for one.  [default: 0.3 in one box]")
    ] = None,
    head_node: Annotated[int | None, Option(metavar="ID", help="Run the head on this node's board.")] = None,
    nodes: Annotated[int | None, Option(help="How many nodes.  [default: 4, or 1 for flow and switch]")] = None,
    spacing_m: Annotated[float, Option(help="Between nodes, along the road.")] = 20,
    setback_m: Annotated[float, Option(help="From the centre line.")] = 6,
    one_side: Annotated[bool, Option("--one-side", help="Put every node on the same side.")] = False,
    classes: Annotated[str, Option(help="Names, with commas between them.")] = "light,heavy",
    board: Annotated[
        str | None, Option(help="A board profile's name or file.  [default: esp32, or an S3 where it must be]")
    ] = None,
    timezone: Annotated[str | None, Option(help="Such as Europe/Helsinki.  [default: this computer's]")] = None,
    sensor: Annotated[str, Option(help="microphone, flow, readings, switch or signal.")] = "microphone",
    flow: Annotated[bool, Option("--flow", help="Pulse flow meters; short for --sensor flow.")] = False,
    model: Annotated[Path | None, Option(help="A fuse or activity model, whose inputs the nodes are given.")] = None,
) -> None:
    """Write a commented site file with a fresh cluster key."""
    from motewise._common.names import fold, listed, quoted, suggestion
    from motewise.boards import load_board
    from motewise.errors import MotewiseError
    from motewise.modelfile import load_model
    from motewise.sensors import SENSORS
    from motewise.site import SITE_FILE, default_name, make_site
    from motewise.site.template import create_site_file, local_timezone
    from motewise.synth import street

    if path.is_dir() or not (path.suffix.lower() == ".toml" or path.exists()):
        path /= SITE_FILE
    description = SENSORS.get(fold(sensor := "flow" if flow else sensor))
    if description is None:
        raise MotewiseError(f"unknown sensor {quoted(sensor)}; {suggestion(sensor, list(SENSORS))}")
    if one_box:
        if nodes not in (None, 1) or not description.streams_levels:
            raise MotewiseError("--one-box is a single microphone node; leave out --nodes and --sensor")
        nodes, head_node, pair_m = 1, head_node or 1, _PAIR_M if pair_m is None else pair_m
    roomy_node = None if board or one_box else head_node  # its board needs the memory for two programs and a radio
    board = board or ("esp32s3" if one_box or pair_m else "esp32")
    count = description.default_node_count if nodes is None else nodes
    layout = street(count, spacing_m, setback_m, listed(classes), one_side)
    tables = load_model(model, description.model_kind) if model else None
    settings = description.initial_settings(layout, load_board(board, path.parent), tables)
    settings |= {"name": name or default_name(path), "timezone": timezone or local_timezone(), "board": board}
    power = "battery" if description.model_kind == "road" else "mains"
    settings["head"] = {"node": head_node, "power": power, "ds3231": bool(head_node) and count == 1}
    settings |= {"battery_mah": _BOX_MAH} if one_box else {}
    for node in settings["nodes"]:
        node |= {"pair_m": pair_m} if pair_m else {}
        node |= {"board": "esp32s3-psram"} if node["id"] == roomy_node else {}
    site = make_site(settings, "init")
    create_site_file(site, path)
    to_enter = "the measured y_m" + " and pair_m" * bool(pair_m) if one_box else description.to_enter
    print(f"Wrote {path}, in time zone {site.timezone}. Enter {to_enter}, and keep the file private.")
