"""Which boards take each program, by the budget alone: python -m tools.chip.budgets [--model MODEL]."""

import argparse
import tempfile
from pathlib import Path

from motewise.boards import load_board
from motewise.flash import HEAD
from motewise.flash.budget import KB
from motewise.flash.bundle import Bundle, Role
from motewise.recording import open_recording
from motewise.road import load_road_model
from motewise.road.training import train
from motewise.site import Site, make_site
from motewise.synth import Road, street, synthesise
from motewise_core.model import Model
from tools.markdown import print_header, print_row

BOARDS = "esp32", "esp32c3", "esp32s3", "esp32s3-psram"
_WIFI = {"network": "Street", "broker": "mqtt://192.0.2.1"}
_BATTERY = {"power": "battery"}


def keyed(site: Site, **settings: object) -> Site:
    return make_site(site.model_dump(exclude_unset=True, by_alias=True) | {"key": "5a" * 16} | settings)


def trained_model(name: str | None) -> Model:
    """With no name, one that is trained now, as a user's would be."""
    if name:
        return load_road_model(name)
    with tempfile.TemporaryDirectory() as scratch:
        synthesise(Path(scratch) / "street", street(), Road(minutes=10))
        return train([open_recording(Path(scratch) / "street")]).model


def programs() -> dict[str, tuple[Site, Role]]:
    pair, on_node = street(pair_m=0.3), {"node": 1}
    return {
        "Node": (keyed(street()), 1),
        "Node, `always`": (keyed(street(), policy="always"), 1),
        "Node, `paper`": (keyed(street(), policy="paper"), 1),
        "Node of a battery head": (keyed(street(), head=_BATTERY), 1),
        "Node of a head on Wi-Fi": (keyed(street(), wifi=_WIFI), 1),
        "Node with a pair": (keyed(pair), 1),
        "Head": (keyed(street()), HEAD),
        "Head, `paper`": (keyed(street(), policy="paper"), HEAD),
        "Head of nodes with pairs": (keyed(pair), HEAD),
        "Head on a battery": (keyed(street(), head=_BATTERY), HEAD),
        "Head on Wi-Fi": (keyed(street(), wifi=_WIFI), HEAD),
        "Head on a node": (keyed(street(), head=on_node), HEAD),
        "One box": (keyed(street(1), head=on_node), HEAD),
        "One box with a pair, on a battery": (keyed(street(1, pair_m=0.3), head=on_node | _BATTERY), HEAD),
        "One box on Wi-Fi": (keyed(street(1), head=on_node, wifi=_WIFI), HEAD),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a trained model; by default one is trained on a synthetic street")
    model = trained_model(parser.parse_args().model)
    print_header("Program", "Python's heap, kB", *(f"`{name}`" for name in BOARDS))
    for title, (site, role) in programs().items():
        budgets = [Bundle(site, model, role, load_board(name)).budget() for name in BOARDS]
        verdicts = (f"{-(-each.short_bytes // KB)} kB short" if each.short_bytes else "fits" for each in budgets)
        print_row(title, f"{budgets[0].demand.python / KB:.0f}", *verdicts)


if __name__ == "__main__":
    main()
