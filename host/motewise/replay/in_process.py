"""The host runtime: the core's own Node and Head, fed with band levels."""

from array import array
from typing import Any

from motewise.replay.air import Radio
from motewise.replay.results import Replay
from motewise_core.model import Model
from motewise_core.radio.head import Head
from motewise_core.road.counter import Counter
from motewise_core.road.node import make_node


class HostRuntime:
    def node(self, part: Model, config: dict[str, Any], entropy: bytes) -> "HostNode":
        return HostNode(part, config, entropy)

    def head(self, part: Model, config: dict[str, Any], entropy: bytes, result: Replay) -> "HostHead":
        return HostHead(Head(part, config, entropy, result, 0, Counter))


class HostNode:
    def __init__(self, part: Model, config: dict[str, Any], entropy: bytes) -> None:
        self._node = make_node(part, config, entropy)
        self._levels_q4 = array("h", bytes(2 * self._node.columns))
        self._bytes = memoryview(self._levels_q4).cast("B")

    def step(self, heard: memoryview, now_ms: int, radio: Radio) -> int:
        """Take one slice's levels; return how long the node goes to sleep."""
        node = self._node
        self._bytes[:] = heard
        node.hear(self._levels_q4, now_ms)
        node.talk(radio, now_ms)
        return node.sleep_ms()


class HostHead:
    def __init__(self, head: Head) -> None:
        self._head = head
        self.wait_ms = head.wait_ms

    def step(self, packet: bytes, now_ms: int) -> list[bytes]:
        """Take a frame, or none, and the time; return the replies. Computing takes no time here."""
        head = self._head
        if packet:
            head.receive(packet, now_ms)
        while True:
            head.tick(now_ms)
            if head.wait_ms(now_ms):
                break
        replies, head.replies = head.replies, []
        return replies

    def flush(self, now_ms: int) -> None:
        self._head.tick(now_ms)
        self._head.flush(now_ms)
