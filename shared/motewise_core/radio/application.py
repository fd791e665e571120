"""What a head does with its nodes' records."""

from motewise_core.ticks import ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Protocol

    from motewise_core.model import Model
    from motewise_core.radio.peer import Peer

    class Sink(Protocol):
        """Where a head's output goes. Times are the head's ticks; arguments may be reused afterwards."""

        def condition(self, node_id: int, since_ms: int, condition: int) -> None:
            """A node changed. DOWN is dated back to its last packet, which may be minutes ago."""

        def status(self, peer: Peer, now_ms: int) -> None: ...

        def record(self, node_id: int, kind: int, time_ms: int, payload: bytes, trusted: bool) -> None:
            """A record to keep. `trusted` is as in `Peer`."""


class Application:
    """Passes every record on to the sink, and lets no node idle. Subclass it to fuse records at the head."""

    state = 0  # st, which goes out in every reply
    idle_means_asleep = True  # a node named in rsv is off the air, and not merely silent
    window_ms = -1  # on a head with windows, the end of the last: all records until then are in

    def __init__(
        self, model: "Model", config: "dict[str, Any]", peers: "list[Peer]", sink: "Sink", now_ms: int
    ) -> None:
        self.peers = peers
        self.sink = sink

    def take(self, peer: "Peer", kind: int, time_ms: int, payload: bytes, now_ms: int) -> bool:
        """False if the record came too late, so that the time since the node's last packet was not observed."""
        self.sink.record(peer.node_id, kind, time_ms, payload, peer.trusted)
        return True

    def changed(self, peer: "Peer", now_ms: int) -> None:
        """Its `condition` is new."""

    def health_changed(self, now_ms: int) -> None:
        """A node has sent its status, or is overdue."""

    def holds_reply(self, peer: "Peer") -> bool:
        """Whether this node's reply waits until `tick` returns True."""
        return False

    def rsv_ms(self, peer: "Peer", now_ms: int) -> int:
        """How long this listening node is to idle."""
        return 0

    def wait_ms(self, now_ms: int) -> int:
        """How long `tick` can wait, or -1 if it has no work of its own."""
        return -1

    def tick(self, now_ms: int) -> bool:
        return False

    def is_time_to_save(self, saved_ms: int, now_ms: int, every_ms: int) -> bool:
        """With windows, what they brought is saved as soon as it has been worked through."""
        if self.window_ms < 0:
            return ticks_diff(now_ms, saved_ms) >= every_ms
        return ticks_diff(now_ms, self.window_ms) >= 0 > ticks_diff(saved_ms, self.window_ms)

    def flush(self, now_ms: int) -> None:
        """The input is over: decide what is still open."""
