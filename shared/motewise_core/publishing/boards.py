"""The boards' part of the MQTT state."""

from motewise_core.radio import status
from motewise_core.radio.peer import DEAF
from motewise_core.store.telemetry import FLAG_OTHER_MODEL

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    from motewise_core.store.gateway import Gateway


def board_health(up: bool, battery_mv: int, low_mv: int, faults: "Iterable[str]") -> "dict[str, Any]":
    return {
        "up": up,
        "battery_v": (battery_mv + 5) // 10 / 100 or None,
        "battery_low": battery_mv < low_mv if battery_mv else None,
        "faults": list(faults),
    }


def _named(flags: int, names: "list[str]") -> "Iterator[str]":
    return (name for bit, name in enumerate(names) if name and flags >> bit & 1)


def cluster_state(gateway: "Gateway", settings: "dict[str, Any]") -> "dict[str, Any]":
    """`settings` has the faults' names by bit, and what is `not_measured` by the number of nodes up."""
    up = sum(peer.up for peer in gateway.head.peers)
    head = board_health(
        True, gateway.battery_mv, settings["low_mv"], _named(gateway.all_flags(), settings["head_faults"])
    )
    return {"counting": up > 0, "not_measured": settings["not_measured"][up] or None, "head": head}


def node_states(gateway: "Gateway", settings: "dict[str, Any]") -> "Iterator[dict[str, Any]]":
    for peer in gateway.head.peers:
        is_other = peer.condition == DEAF and not gateway.head.matches(peer)
        faults = _named(peer.status[status.FLAGS] | FLAG_OTHER_MODEL * is_other, settings["node_faults"])
        state = board_health(peer.up, peer.status[status.BATTERY_MV], settings["low_mv"], faults)
        state["id"] = peer.node_id
        yield state
