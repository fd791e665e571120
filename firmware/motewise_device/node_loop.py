"""A node's main loop, with its microphone, radio and clock passed in."""

from array import array

from motewise_core.features import front_end
from motewise_core.model import Model
from motewise_core.node import Node
from motewise_core.ticks import ticks_add, ticks_diff
from motewise_core.timing import slice_samples

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class NodeLoop:
    """Call `step` for ever. A step that sends nothing allocates nothing."""

    def __init__(self, model: Model, node: Node, microphone: "Any", radio: "Any", clock: "Any") -> None:
        signal = model.meta["signal"]
        self.front_end = front_end(signal)
        self._node = node
        self._microphone = microphone
        self._radio = radio
        self._clock = clock
        self._words = array("i", bytes(4 * slice_samples(signal)))
        self._levels_q4 = array("h", bytes(2 * (len(signal["band_edges"]) - 1)))
        self._end_ms = -1

    def step(self) -> None:
        node = self._node
        lost_ms = self._microphone.read(self._words)
        self._end_ms = self._slice_end_ms(self._clock.now_ms(), lost_ms)
        self.front_end.analyse(self._words, self._levels_q4)
        node.hear(self._levels_q4, self._end_ms)
        node.talk(self._radio, self._clock.now_ms())
        asleep_ms = node.sleep_ms()
        if asleep_ms:
            self._microphone.stop()
            self._clock.sleep(asleep_ms)
            self._microphone.start()
            self._end_ms = -1

    def _slice_end_ms(self, now_ms: int, lost_ms: int) -> int:
        """After a radio stall the slice has lain in a buffer, so count samples; 1 ms allows for drift."""
        if self._end_ms < 0:
            return now_ms
        counted_ms = ticks_add(self._end_ms, lost_ms + self._node.slice_ms + 1)
        return counted_ms if ticks_diff(now_ms, counted_ms) > 0 else now_ms
