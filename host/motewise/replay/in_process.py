"""The host runtime: the core's own Node and Head, fed with band levels."""

from array import array
from typing import Any

from motewise.replay.air import Radio
from motewise.replay.results import Replay
from motewise_core.model import Model
from motewise_core.radio.head import Head
from motewise_core.radio.sleep_clock import SleepClock
from motewise_core.road.counter import Counter
from motewise_core.road.node import make_node


class HostRuntime:
    def node(self, part: Model, config: dict[str, Any], entropy: bytes) -> "HostNode":
        return HostNode(part, config, entropy)

    def head(self, part: Model, config: dict[str, Any], entropy: bytes, result: Replay) -> "HostHead":
        return HostHead(Head(part, config, entropy, result, 0, Counter))


class HostNode:
    def __init__(self, part: Model, config: dict[str, Any], entropy: bytes) -> None:
        self.node = make_node(part, config, entropy)
        self._levels_q4 = array("h", bytes(2 * self.node.columns))
        self._bytes = memoryview(self._levels_q4).cast("B")

    def step(self, heard: memoryview, now_ms: int, radio: Radio) -> int:
        """Take one slice's levels, or none to let it only talk; return for how many ticks the node goes to sleep."""
        node, clock = self.node, self.node.uplink.clock
        now_ms = clock.at(now_ms) if clock else now_ms
        if heard:
            self._bytes[:] = heard
            node.hear(self._levels_q4, now_ms)
        node.talk(radio, now_ms)
        asleep_ms = node.sleep_ms() if heard else 0
        if asleep_ms and clock:
            asleep_ms = clock.ticks_for(asleep_ms)
            clock.slept(asleep_ms)
        return asleep_ms


class HostHead:
    def __init__(self, head: Head) -> None:
        self._head = head
        self.wait_ms = head.wait_ms
        self.clock = head.windows.clock if head.windows else SleepClock()
        self.slept = self.clock.slept

    @property
    def listens(self) -> bool:
        return not self._head.windows or self._head.windows.listens

    def rest_ms(self, now_ms: int) -> int:
        return self._head.windows.rest_ms(now_ms) if self._head.windows else 0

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
