"""One turn of the head's main loop, with its radio and clock passed in."""

from motewise_core.head import Head

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def pump_head(head: Head, radio: "Any", clock: "Any", most_wait_ms: int) -> bool:
    """Wait for a frame or the next epoch, and send the replies. True if a frame came."""
    packet = radio.receive(min(most_wait_ms, head.wait_ms(clock.now_ms())))
    if packet:
        head.receive(packet, clock.now_ms())
    _send_replies(head, radio)  # before the epoch's work: the node is waiting with its radio on
    head.tick(clock.now_ms())
    _send_replies(head, radio)
    return bool(packet)


def _send_replies(head: Head, radio: "Any") -> None:
    while head.replies:
        radio.send(head.replies.pop(0))
