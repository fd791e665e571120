"""Keeps a cluster's nodes awake, and waits for them by the head's clock."""

from collections.abc import Callable, Collection

from motewise.link import Link, NodeStatus
from motewise_core.radio import wire

_FRESH_S = 10  # in an update, a node is heard every 2 s
_POLL_S = 0.1


class Watch:
    def __init__(self, head: Link) -> None:
        self.head = head
        head.relay(wire.MODE_UPDATE)
        self._since_s = head.status().uptime_s  # a node that was last heard before then may have gone to sleep

    def node(self, node_id: int) -> NodeStatus:
        """As of the last `wait`."""
        return next(node for node in self.head.latest.nodes if node.id == node_id)

    def is_heard(self, node: NodeStatus) -> bool:
        fresh_s = min(_FRESH_S, self.head.latest.uptime_s - self._since_s)
        return node.condition not in ("silent", "idle") and node.silent_s is not None and node.silent_s < fresh_s

    def wait(
        self,
        node_ids: Collection[int],
        limit_s: int,
        test: Callable[[NodeStatus], bool] = lambda node: True,
        *,
        steady_s: int = 0,
        mode: int = wire.MODE_UPDATE,
    ) -> list[int]:
        """Hold the mode until these nodes are heard and pass the test, for `steady_s`. Returns those that do not."""
        failed_s = start_s = self.head.status().uptime_s
        while True:
            self.head.relay(mode)
            now_s = self.head.status().uptime_s
            failed = [node.id for node in map(self.node, node_ids) if not (self.is_heard(node) and test(node))]
            failed_s = now_s if failed else failed_s
            if now_s > start_s + limit_s if failed else now_s >= failed_s + steady_s:
                return failed
            self.head.clock.sleep(_POLL_S)
