"""A node with switches: their levels and the time go in; a record for each change comes out."""

from motewise_core.radio import status
from motewise_core.radio.outbox import Outbox
from motewise_core.radio.uplink import open_uplink
from motewise_core.ticks import ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

KIND = 6  # the payload is UTF-8: the switch's name, a tab, and its new state
POLL_MS = 100
_DEBOUNCE_MS = 25  # a new level counts if it is still there this much later
_OUTBOX_SLOTS = 60  # the head detects a duplicate among the last 64


class SwitchNode:
    """Call `step` within the time that it returns, and `service_radio` with `uplink` whenever it `may_send`.

    `config` has `id`, `key` (hex), and `payloads`: for each switch, the text for a low level and for a high one.
    Each of `levels` reads a switch. The levels at the start are no events. `entropy` must be new at every boot.
    """

    slice_ms = POLL_MS

    def __init__(
        self, config: "dict[str, Any]", entropy: bytes, identity: int, levels: "Sequence[Callable[[], Any]]"
    ) -> None:
        self.faults = 0  # the drivers' wire.FLAG_ bits
        self._payloads = [text.encode() for pair in config["payloads"] for text in pair]
        self._outbox = Outbox(_OUTBOX_SLOTS, max(map(len, self._payloads)))
        self.uplink = open_uplink(config, entropy, self._outbox, identity)
        self.uplink.confirm = True
        self._levels = levels
        self._settled = bytearray([level() for level in levels])
        self._changed_ms = [-1] * len(levels)  # when a level first differed from the settled one

    def step(self, now_ms: int) -> int:
        self.uplink.status[status.FLAGS] = self.faults
        wait_ms = POLL_MS
        for index in range(len(self._levels)):
            level, changed_ms = self._levels[index](), self._changed_ms[index]
            if level == self._settled[index]:
                self._changed_ms[index] = -1
            elif changed_ms >= 0 and ticks_diff(now_ms, changed_ms) >= _DEBOUNCE_MS:
                self._settled[index], self._changed_ms[index] = level, -1
                payload = self._payloads[2 * index + level]
                at = self._outbox.post(KIND, changed_ms, len(payload))
                self._outbox.payloads[at : at + len(payload)] = payload
            else:
                self._changed_ms[index] = now_ms if changed_ms < 0 else changed_ms
                wait_ms = _DEBOUNCE_MS
        return wait_ms

    def may_send(self, now_ms: int) -> bool:
        """Not while a level is settling, since no switch is read during an exchange."""
        return max(self._changed_ms) < 0

    def replied(self, now_ms: int) -> None:
        """A reply holds nothing for it."""
