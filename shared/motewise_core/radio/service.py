"""Moves a node's packets through whichever radio it is given: ESP-NOW, loopback or the simulator's."""

from motewise_core.radio import wire
from motewise_core.radio.uplink import Uplink

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    class NodeRadio(Protocol):
        def start(self, now_ms: int) -> int:
            """Switch on if off, which takes a real radio tens of milliseconds. Returns the time afterwards."""

        def send(self, packet: bytes) -> bool:
            """True if the peer's radio acknowledged, and for any broadcast."""

        def receive(self, wait_ms: int) -> bytes | None: ...

        def off(self) -> None: ...

        def pin(self) -> None:
            """The last frame came from the real head: send to that address from now on."""

        def unpin(self) -> None:
            """Broadcast again."""


_MAX_STRAY_FRAMES = 32


def pump(uplink: Uplink, radio: "NodeRadio", now_ms: int) -> bool:
    """Send at most one packet, so that the microphone never waits long. True if a reply came."""
    replied = uplink.awaiting and _listen(uplink, radio, 0, now_ms)
    if not (replied and uplink.idle_ms) and uplink.due(now_ms):
        if not uplink.linked:
            radio.unpin()
        uplink.sent(radio.send(uplink.packet(radio.start(now_ms))), now_ms)
        if uplink.awaiting:
            replied = _listen(uplink, radio, 0 if uplink.every_reply_ms else wire.QUICK_REPLY_MS, now_ms) or replied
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
        uplink.heard_nothing(now_ms)
    elif not was_linked:
        radio.pin()
    if not uplink.awaiting:
        radio.off()
    return kind == wire.KIND_REPLY
