"""The base of every policy. docs/extending.md has a worked example."""

from motewise_core.radio.peer import LISTENING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from typing import Any

    from motewise_core.model import Model
    from motewise_core.radio.peer import Peer
    from motewise_core.road.counter import Counter
    from motewise_core.road.node import Node


class Policy:
    """Decides who reports and who idles. Each node and the head run their own copy, so they share only (rsv, st).

    With nothing overridden, every node listens all the time and sends each sighting at once.
    Keyword arguments set the attributes that a subclass declares as its options.
    """

    sends_reports = False  # of the zone state, every epoch; rsv then silences a node, where else it sends it to sleep

    def __init__(self, **options: "Any") -> None:
        for name, value in options.items():
            if not hasattr(self, name):
                raise TypeError("%s has no option %s" % (type(self).__name__, name))
            setattr(self, name, value)

    # On a node. Only `start_node` may allocate.

    def start_node(self, node: "Node", model: "Model") -> None:
        self.node = node

    def hear(self, levels_q4: "array", end_ms: int) -> None:
        """Called with each slice's band levels, after the follower."""

    def gap(self) -> None:
        """Some sound before the next slice went unheard."""

    def obey(self, idle_ms: int, state: int) -> None:
        """Called with the rsv and st of each reply."""

    def nap_ms(self) -> int:
        """How long the node may now be deaf of its own accord, its microphone's settling included."""
        return 0

    # On the head.

    def start_head(self, counter: "Counter", model: "Model", config: "dict[str, Any]") -> None:
        self.counter = counter

    def take(self, peer: "Peer", kind: int, age_ms: int, payload: bytes) -> None:
        """Called with each record that `hear` posted to the node's outbox."""

    def holds_reply(self, peer: "Peer") -> bool:
        """Whether this node's reply waits for the end of the epoch."""
        return False

    def rsv_ms(self, peer: "Peer", now_ms: int) -> int:
        """How long this listening node is to idle. Asked for each reply."""
        return 0

    def close_epoch(self, counts: "list[int]") -> bool:
        """Whether the zone's state is known. `counts`, the vehicles of each class, may be filled in."""
        return LISTENING in [peer.condition for peer in self.counter.peers]
