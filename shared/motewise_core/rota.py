"""Decides which nodes the head sends to sleep."""

from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from motewise_core.tracker import Tracker

_SHIFT_MS = const(120000)
_FEWEST = const(3)


class Rota:
    def __init__(self, layout: "dict[str, Any]") -> None:
        self._x_cm = [place[1] for place in layout["nodes"]]

    def idle_ms(self, index: int, now_ms: int, peers: "Sequence[Any]", tracker: "Tracker") -> int:
        """How long this node is to sleep; 0 to keep listening."""
        awake = [node for node in range(len(peers)) if node == index or peers[node].up and not peers[node].idle]
        awake.sort(key=lambda node: self._x_cm[node])
        inner = awake[1:-1]
        if len(awake) <= _FEWEST or index not in inner:
            return 0
        least_s = min(peers[node].idle_total_s for node in inner)
        return _SHIFT_MS if peers[index].idle_total_s <= least_s + _SHIFT_MS // 1000 else 0
