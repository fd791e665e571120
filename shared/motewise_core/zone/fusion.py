"""The nodes' zone reports, and the fusers that turn them into `st`."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    class Fuser(Protocol):
        """Built as `Fuser(model, layout)` from the head's part of the model."""

        lag_epochs: int  # `fuse` gives the state of this many epochs ago: 0 to 3

        def fuse(self, reports: "list[Report]") -> int:
            """Called once an epoch with every node's report, fresh or not. Returns the zone state."""

        def outlier(self, reports: "list[Report]", state: int) -> int:
            """The index of the fresh report least worth hearing, or -1 if they agree."""


# The module that holds each built-in fuser, and its class.
FUSERS = {
    "vote": ("motewise_core.zone.vote", "VoteFuser"),
    "neural": ("motewise_core.zone.neural", "NeuralFuser"),
    "evidence": ("motewise_core.zone.evidence_fuser", "EvidenceFuser"),
}

REPORT_KIND = 1  # state u8, rise_q1 u8, then a cost_q4 u8 per state


class Report:
    """One node's report. Its state and costs are of `meta["zone"]["lag_epochs"]` ago, and its level of now."""

    def __init__(self, states: int) -> None:
        self.fresh = False  # it came during this epoch
        self.state = 0  # the end of the node's best Viterbi path
        self.rise_q1 = 0  # its level over its noise floor, in 1/2 dB
        self.costs_q4 = bytearray(states)  # each state's path cost above the best, in 1/16 nat
