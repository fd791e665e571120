"""Moves a node's or the head's packets through whichever radio it is given: ESP-NOW, loopback or the simulator's."""

from motewise_core.radio import wire
from motewise_core.radio.uplink import AWAITING_REPLY, Uplink
from motewise_core.ticks import ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    from motewise_core.radio.head import Head

    class NodeRadio(Protocol):
        def start(self, now_ms: int) -> int:
            """Switch on if off, which takes a real radio tens of milliseconds. Returns the time afterwards.

            A second call with the same `now_ms` carries the exchange on.
            """

        def send(self, packet: bytes) -> bool:
            """True if the peer's radio acknowledged, and for any broadcast."""

        def receive(self, wait_ms: int) -> bytes | None: ...

        def off(self) -> None: ...

        def pin(self) -> None:
            """The last frame came from the real head: send to that address from now on."""

        def unpin(self) -> None:
            """Broadcast again."""

        def next_channel(self, channels: int) -> None: ...

    class HeadRadio(Protocol):
        arrived_ms: int  # of the last frame

        def receive(self, wait_ms: int) -> bytes | None: ...

        def send(self, packet: bytes) -> object: ...

    class Clock(Protocol):
        def now_ms(self) -> int: ...


_MAX_STRAY_FRAMES = 32


def service_radio(uplink: Uplink, radio: "NodeRadio", now_ms: int) -> bool:
    """Make at most one exchange, so that the microphone never waits long. True if a reply came."""
    replied = uplink.phase == AWAITING_REPLY and _listen(uplink, radio, 0, now_ms)
    if not (replied and uplink.idle_ms) and uplink.due(now_ms):
        uplink.sent(uplink.transmit(radio, now_ms), now_ms)
        if uplink.phase == AWAITING_REPLY:
            replied = _listen(uplink, radio, uplink.listen_ms, now_ms) or replied
        else:
            radio.off()
    return replied


def _listen(uplink: Uplink, radio: "NodeRadio", wait_ms: int, now_ms: int) -> bool:
    kind = 0
    was_linked = uplink.linked
    for _ in range(_MAX_STRAY_FRAMES):
        packet = radio.receive(wait_ms)
        if packet is None:
            break
        kind = uplink.receive(packet, now_ms)
        if kind:
            break
        wait_ms = wait_ms * 2 // 3  # other nodes' replies must not stretch the wait for ever
    if not kind:
        uplink.timed_out(now_ms)
    elif not was_linked:
        radio.pin()
    if uplink.phase != AWAITING_REPLY and not uplink.search_tries:
        radio.off()
    return kind == wire.KIND_REPLY


def service_head(head: "Head", radio: "HeadRadio", clock: "Clock", max_wait_ms: int) -> None:
    """Wait for a frame or the next epoch, and send the replies."""
    packet = radio.receive(min(max_wait_ms, head.wait_ms(clock.now_ms())))
    if packet:
        now_ms = clock.now_ms()
        queued_ms = ticks_diff(now_ms, radio.arrived_ms)
        head.receive(packet, now_ms, queued_ms)
        _send_replies(head, radio)  # before the epoch's work: the node is waiting with its radio on
        if queued_ms and head.wait_ms(radio.arrived_ms):
            return  # more that came before the epoch's end may be queued behind it
    head.tick(clock.now_ms())
    _send_replies(head, radio)


def _send_replies(head: "Head", radio: "HeadRadio") -> None:
    while head.replies:
        radio.send(head.replies.pop(0))
