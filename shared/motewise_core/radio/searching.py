"""Uplinks to a head that may not be where or when the node looks: on another channel, or between its windows.

A node that has lost its head now and then makes a search: a run of tries with the radio on and no wait between them.
"""

from motewise_core.radio.uplink import RETRYING, Uplink
from motewise_core.ticks import ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.radio.service import NodeRadio

_FIRST_WAIT_MS = 5000  # from one search to the next; it doubles after each


class SearchingUplink(Uplink):
    tries_per_search = max_search_wait_ms = 0
    _searched_ms = _search_wait_ms = 0

    def receive(self, packet: bytes, now_ms: int) -> int:
        kind = super().receive(packet, now_ms)
        if kind:
            self.search_tries = self._search_wait_ms = 0
        return kind

    def _failed(self, now_ms: int) -> None:
        self.search_tries = max(self.search_tries - 1, 0)
        if not self.search_tries:
            super()._failed(now_ms)
            if not (self.linked or 0 <= ticks_diff(now_ms, self._searched_ms) < self._search_wait_ms):
                self.search_tries, self._searched_ms = self.tries_per_search, now_ms
                self._search_wait_ms = min(2 * self._search_wait_ms or _FIRST_WAIT_MS, self.max_search_wait_ms)
        if self.search_tries:
            self.phase, self._deadline_ms = RETRYING, now_ms


class RoamingUplink(SearchingUplink):
    """For a head on Wi-Fi, which has its access point's channel. A search ends on the channel where it began."""

    tries_per_search = 11
    max_search_wait_ms = 15_000

    def transmit(self, radio: "NodeRadio", now_ms: int) -> bool:
        if self.search_tries:
            radio.next_channel(self.tries_per_search)
        return super().transmit(radio, now_ms)
