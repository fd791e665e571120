"""The policies under which nodes report the zone's state every epoch, and the head fuses the reports."""

from motewise_core.components import build
from motewise_core.road.policy import Policy
from motewise_core.zone.fusion import REPORT_KIND, Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from typing import Any

    from motewise_core.model import Model
    from motewise_core.radio.peer import Peer
    from motewise_core.road.counter import Counter
    from motewise_core.road.node import Node
    from motewise_core.zone.fusion import Fuser

_FORGET_EPOCHS = 6  # with no report for this long, the head no longer knows the state


class Always(Policy):
    """Nobody idles. The head's `config` has `fuser_spec` and `fusion`; with "tracks" the tracker gives states."""

    sends_reports = True

    def start_node(self, node: "Node", model: "Model") -> None:
        from motewise_core.zone.reporter import ZoneReporter

        super().start_node(node, model)
        self.reporter = ZoneReporter(model)

    def hear(self, levels_q4: "array", end_ms: int) -> None:
        self.reporter.hear(levels_q4, end_ms, self.node.outbox)

    def gap(self) -> None:
        self.reporter.gap()

    def obey(self, idle_ms: int, state: int) -> None:
        self.reporter.obey(idle_ms, state)

    def start_head(self, counter: "Counter", model: "Model", config: "dict[str, Any]") -> None:
        super().start_head(counter, model, config)
        self.fuser: Fuser = build(config["fuser_spec"], model, config["layout"])
        self._states = model.meta["zone"]["states"]
        self.reports = [Report(len(self._states)) for _ in counter.peers]
        self._unheard_epochs = _FORGET_EPOCHS
        counter.lag_epochs = self.fuser.lag_epochs
        counter.state_from_tracks = config["fusion"] == "tracks"

    def take(self, peer: "Peer", kind: int, age_ms: int, payload: bytes) -> None:
        states = len(self._states)
        if (
            kind == REPORT_KIND
            and age_ms < self.counter.epoch_ms
            and len(payload) == 2 + states
            and payload[0] < states
        ):
            report = self.reports[peer.index]
            report.fresh = True
            report.state = payload[0]
            report.rise_q1 = payload[1]
            report.costs_q4[:] = payload[2:]

    def close_epoch(self, counts: "list[int]") -> bool:
        fresh = [index for index, report in enumerate(self.reports) if report.fresh]
        self.counter.state = self.fuser.fuse(self.reports)
        counts[:] = self._states[self.counter.state]
        self._unheard_epochs = 0 if fresh else min(self._unheard_epochs + 1, _FORGET_EPOCHS)
        self.choose_idlers(fresh)
        for report in self.reports:
            report.fresh = False
        return self._unheard_epochs < _FORGET_EPOCHS

    def choose_idlers(self, fresh: "list[int]") -> None:
        """Called once `st` is decided, with the indices of the nodes that reported."""


class Paper(Always):
    """Each node waits for the epoch's decision. If all agree, y at random fall silent; else the outlier does."""

    idle_nodes = 1  # the paper's y
    idle_epochs = (1, 1)  # the range of its t_idle

    def start_node(self, node: "Node", model: "Model") -> None:
        super().start_node(node, model)
        node.uplink.every_reply_ms = self.reporter.epoch_ms

    def start_head(self, counter: "Counter", model: "Model", config: "dict[str, Any]") -> None:
        super().start_head(counter, model, config)
        self._rsv_epochs = [0] * len(self.reports)
        self._random = 1

    def holds_reply(self, peer: "Peer") -> bool:
        return self.reports[peer.index].fresh

    def rsv_ms(self, peer: "Peer", now_ms: int) -> int:
        """The last decision's t_idle for this node, given once."""
        epochs, self._rsv_epochs[peer.index] = self._rsv_epochs[peer.index], 0
        return epochs * self.counter.epoch_ms

    def choose_idlers(self, fresh: "list[int]") -> None:
        spare = len(fresh) - 1  # the paper sets no bound, but somebody must go on reporting
        outlier = self.fuser.outlier(self.reports, self.counter.state) if spare > 0 else -1
        for _ in range(min(spare, self.idle_nodes if outlier < 0 else 1)):
            index = fresh.pop(self._draw(len(fresh))) if outlier < 0 else outlier
            shortest, longest = self.idle_epochs
            self._rsv_epochs[index] = shortest + self._draw(longest - shortest + 1)

    def _draw(self, choices: int) -> int:
        """A Lehmer generator, so that every runtime draws the same."""
        self._random = self._random * 75 % 65537
        return ((self._random - 1) * choices) >> 16
