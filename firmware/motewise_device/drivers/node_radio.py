"""A node's radio, which is off between packets."""

import time

from micropython import const

from motewise_device.drivers.radio import BROADCAST, FAULTS, Radio

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_RING_BYTES = const(704)  # a reply to each of 16 nodes, and half as much again
_MAX_FAULTS = const(12)  # about a minute of retries
_MAX_EXCHANGE_MS = const(130)  # a start and a wait, however many stray frames come: the microphone is waiting


class NodeRadio(Radio):
    def __init__(self, channel: int) -> None:
        super().__init__(channel, _RING_BYTES, _MAX_FAULTS)
        self._began_ms = self._exchange_ms = -1  # in ticks, and on the caller's clock
        self.off()

    def start(self, now_ms: int) -> int:
        if now_ms != self._exchange_ms:
            self._exchange_ms, self._began_ms = now_ms, time.ticks_ms()
        while self._on and self._take(0):  # replies to other nodes would crowd ours out of the ring
            pass
        self._ready()
        return time.ticks_add(now_ms, time.ticks_diff(time.ticks_ms(), self._began_ms))

    def receive(self, wait_ms: int) -> "bytes | None":
        if not self._on:
            return None
        left_ms = _MAX_EXCHANGE_MS - time.ticks_diff(time.ticks_ms(), self._began_ms)
        return self._take(max(0, min(wait_ms, left_ms)))

    def next_channel(self, channels: int) -> None:
        self.move_to(self._channel % channels + 1)

    def pin(self) -> None:
        """The last frame came from the real head: send to that address from now on."""
        self._aim(self._frame[0])

    def unpin(self) -> None:
        self._aim(BROADCAST)

    def _aim(self, peer: bytes) -> None:
        old, self._peer = self._peer, peer
        try:
            if peer != old and self._espnow.active():
                if old != BROADCAST:
                    self._espnow.del_peer(old)
                if peer != BROADCAST:
                    self._espnow.add_peer(peer)
        except FAULTS:
            self._fail()


class BeaconRadio(NodeRadio):
    def broadcast(self, packet: bytes) -> None:
        if self._ready():  # first, since a start registers the head's address
            head, self._peer = self._peer, BROADCAST
            self.send(packet)
            self._peer = head
        self.off()


class ListeningRadio(NodeRadio):
    """Stays on, and gives `overhear` every frame with its strength."""

    overhear: "Callable[[bytes, int], None]"

    def listen(self, wait_ms: int) -> None:
        """Returns at the first frame."""
        if self._ready():
            self._take(wait_ms)
        else:
            time.sleep_ms(wait_ms)

    def off(self) -> None:
        pass

    def unpin(self) -> None:
        """The head is not heard, and reception can die with no error, so Wi-Fi starts afresh."""
        super().unpin()
        self._stop(False)

    def _take(self, wait_ms: int) -> "bytes | None":
        packet = super()._take(wait_ms)
        if packet:
            self.overhear(packet, self._frame[2])
        return packet
