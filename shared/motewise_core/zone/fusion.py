"""The paper's head: fuse the nodes' reports into `st`, and name the nodes in `rsv`."""

from motewise_core.model import Model

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Protocol

    class Fuser(Protocol):
        """Built as `Fuser(model, layout)` from the head's share of the model."""

        lag_epochs: int  # `fuse` speaks of this many epochs ago: 0 to 3

        def fuse(self, reports: "list[Report]") -> int:
            """Called once an epoch with every node's report, fresh or not. Returns the zone state."""

        def outlier(self, reports: "list[Report]", state: int) -> int:
            """The index of the fresh report least worth hearing, or -1 if they agree."""


# The module that holds each fuser, and its class. Only the chosen one takes up heap.
FUSERS = {
    "vote": ("motewise_core.zone.vote", "VoteFuser"),
    "neural": ("motewise_core.zone.neural", "NeuralFuser"),
    "evidence": ("motewise_core.zone.evidence_fuser", "EvidenceFuser"),
}

_FORGET_EPOCHS = 6  # with no report for this long, the head no longer knows the state


class Report:
    """One node's word. Its state and costs speak of `meta["zone"]["lag_epochs"]` ago, and its level of now."""

    def __init__(self, states: int) -> None:
        self.fresh = False  # it came during this epoch
        self.state = 0  # the end of the node's best Viterbi path
        self.rise_q1 = 0  # its level over its noise floor, in 1/2 dB
        self.costs_q4 = bytearray(states)  # each state's path cost above the best, in 1/16 nat


class ZoneFusion:
    """`config` may hold `idle_nodes` (the paper's y) and `idle_epochs` (the range of its t_idle)."""

    def __init__(self, model: Model, config: "dict[str, Any]") -> None:
        module, name = FUSERS.get(config["fusion"], FUSERS["vote"])  # beside `tracks`, the vote gives st and rsv
        self.fuser: Fuser = getattr(__import__(module, None, None, (name,)), name)(model, config["layout"])
        self.state = 0
        self._states = model.meta["zone"]["states"]
        self._reports = [Report(len(self._states)) for _ in config["layout"]["nodes"]]
        self._idles = config["policy"] == "paper"
        self._idle_nodes = config.get("idle_nodes", 1)
        self._idle_range = config.get("idle_epochs", (1, 1))
        self._idle_epochs = [0] * len(self._reports)
        self._unheard_epochs = _FORGET_EPOCHS
        self._random = 1

    def take(self, index: int, payload: bytes) -> None:
        report = self._reports[index]
        if len(payload) == 2 + len(self._states) and payload[0] < len(self._states):
            report.fresh = True
            report.state = payload[0]
            report.rise_q1 = payload[1]
            report.costs_q4[:] = payload[2:]

    def holds_reply(self, index: int) -> bool:
        return self._idles and self._reports[index].fresh

    def idle_epochs(self, index: int) -> int:
        """The last decision's t_idle for this node, given once."""
        epochs, self._idle_epochs[index] = self._idle_epochs[index], 0
        return epochs

    def decide(self, counts: "list[int]") -> bool:
        """Close the epoch and fill in the vehicles per class. False if the state is unknown."""
        reports = self._reports
        fresh = [index for index, report in enumerate(reports) if report.fresh]
        self.state = self.fuser.fuse(reports)
        counts[:] = self._states[self.state]
        self._unheard_epochs = 0 if fresh else min(self._unheard_epochs + 1, _FORGET_EPOCHS)
        if self._idles:
            self._choose_idlers(fresh)
        for report in reports:
            report.fresh = False
        return self._unheard_epochs < _FORGET_EPOCHS

    def _choose_idlers(self, fresh: "list[int]") -> None:
        spare = len(fresh) - 1  # the paper sets no bound, but somebody must go on reporting
        outlier = self.fuser.outlier(self._reports, self.state) if spare > 0 else -1
        for _ in range(min(spare, self._idle_nodes if outlier < 0 else 1)):
            index = fresh.pop(self._draw(len(fresh))) if outlier < 0 else outlier
            shortest, longest = self._idle_range
            self._idle_epochs[index] = shortest + self._draw(longest - shortest + 1)

    def _draw(self, choices: int) -> int:
        """A small generator of our own, so that every runtime draws the same."""
        self._random = self._random * 75 % 65537
        return (self._random - 1) * choices >> 16
