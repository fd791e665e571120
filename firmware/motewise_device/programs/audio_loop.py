"""A node's main loop, with its microphone, radio and clock passed in."""

from array import array

from motewise_core.components import build
from motewise_core.features import front_end
from motewise_core.features.timing import slice_samples
from motewise_core.ticks import ticks_add, ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motewise_core.features import FrontEnd
    from motewise_core.features.timing import Signal
    from motewise_core.model import Model
    from motewise_core.road.node import Node
    from motewise_device.drivers.microphone import Microphone
    from motewise_device.drivers.node_radio import NodeRadio
    from motewise_device.drivers.power import Clock

_MAX_QUIET_SLICES = 8
_MAX_BACKLOG_MS = 8  # the rest of the microphone's slack is for a slice's work and one exchange


class AudioFrontEnd:
    """The front end and its buffers: a node's largest blocks of heap, so a board makes them early."""

    def __init__(self, signal: "Signal", words: "array | None" = None, config: "dict[str, Any]" = {}) -> None:  # noqa: B006
        samples = slice_samples(signal) * config.get("channels", 1)
        self.words = words or array("i", range(samples))  # from a range, which needs no second copy
        self.front_end: FrontEnd = build(config.get("front_end_spec", front_end), signal, True, self.words)
        self.levels_q4 = array("h", bytes(2 * self.front_end.columns))


class NodeLoop:
    """Call `step` for ever. A step that sends nothing allocates nothing."""

    def __init__(
        self,
        model: "Model",
        node: "Node",
        microphone: "Microphone",
        radio: "NodeRadio",
        clock: "Clock",
        audio: "AudioFrontEnd | None" = None,
    ) -> None:
        self._audio = audio or AudioFrontEnd(model.meta["signal"])
        self.lost_ms = self.work_ms = 0  # of the last step
        self._node = node
        self._microphone = microphone
        self._radio = radio
        self._clock = clock
        self._end_ms = -1
        self._quiet_slices = 0

    def step(self) -> None:
        node, audio = self._node, self._audio
        self.lost_ms = self._microphone.read(audio.words)
        read_ms = self._clock.now_ms()
        self._end_ms = self._slice_end_ms(read_ms, self.lost_ms)
        audio.front_end.analyse(audio.words, audio.levels_q4)
        node.hear(audio.levels_q4, self._end_ms)
        now_ms = self._clock.now_ms()
        self.work_ms = ticks_diff(now_ms, read_ms)
        # Catch up before using the radio, or its stalls would add up to an overrun.
        if ticks_diff(read_ms, self._end_ms) >= _MAX_BACKLOG_MS and self._quiet_slices < _MAX_QUIET_SLICES:
            self._quiet_slices += 1
            return
        self._quiet_slices = 0
        node.talk(self._radio, now_ms)
        asleep_ms = node.sleep_ms()
        if asleep_ms:
            self._radio.off()
            self._microphone.stop()
            self._clock.sleep(asleep_ms)
            self._microphone.start()
            self._end_ms = -1

    def _slice_end_ms(self, now_ms: int, lost_ms: int) -> int:
        """After a radio stall the slice has lain in a buffer, so count samples; 1 ms allows for drift."""
        if self._end_ms < 0 or getattr(self._microphone, "waited", False):  # a write to flash drops blocks unseen
            return now_ms
        counted_ms = ticks_add(self._end_ms, lost_ms + self._node.slice_ms + 1)
        return counted_ms if ticks_diff(now_ms, counted_ms) > 0 else now_ms
