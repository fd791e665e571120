"""The default policy: a node sends one sighting per vehicle, naps while the road is clear, and sleeps in shifts."""

from motewise_core.road.policy import Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from typing import Any

    from motewise_core.model import Model
    from motewise_core.radio.peer import Peer
    from motewise_core.road.counter import Counter
    from motewise_core.road.node import Node

_ALERT_MS = 4000  # how long a vehicle elsewhere in the zone keeps this node from napping
_OWN_VEHICLE_MS = 12_000  # until then, the vehicle in the zone is taken to be the one that this node heard


class Thrifty(Policy):
    def start_node(self, node: "Node", model: "Model") -> None:
        super().start_node(node, model)
        self._alert_ms = 0

    def hear(self, levels_q4: "array", end_ms: int) -> None:
        self._alert_ms = max(0, self._alert_ms - self.node.slice_ms)

    def obey(self, idle_ms: int, state: int) -> None:
        if state and self.node.since_sighting_ms >= _OWN_VEHICLE_MS:
            self._alert_ms = _ALERT_MS

    def nap_ms(self) -> int:
        follower = self.node.follower
        return follower.nap_ms() if follower and not self._alert_ms else 0

    def start_head(self, counter: "Counter", model: "Model", config: "dict[str, Any]") -> None:
        from motewise_core.road.scheduler import SleepScheduler

        super().start_head(counter, model, config)
        self._scheduler = SleepScheduler(config["layout"])

    def rsv_ms(self, peer: "Peer", now_ms: int) -> int:
        tracker = self.counter.tracker
        return self._scheduler.idle_ms(peer.index, now_ms, self.counter.peers, tracker) if tracker else 0
