"""The paper's fuser: each state scores the reports that name it and the head's last few decisions."""

from motewise_core.model import Model

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.layout import Layout
    from motewise_core.zone.fusion import Report

_REPORT_WEIGHT = 8
_HISTORY_WEIGHTS = (4, 2, 1)  # newest first; together under one report, so they only break ties


class VoteFuser:
    def __init__(self, model: Model, layout: "Layout") -> None:
        states = model.meta["zone"]["states"]
        self.lag_epochs = model.meta["zone"]["lag_epochs"]
        self._states = states
        self._scores = [0] * len(states)
        self._history = [0] * len(_HISTORY_WEIGHTS)

    def fuse(self, reports: "list[Report]") -> int:
        scores = self._scores
        for state in range(len(scores)):
            scores[state] = 0
        for report in reports:
            if report.fresh:
                scores[report.state] += _REPORT_WEIGHT
        for state, weight in zip(self._history, _HISTORY_WEIGHTS):
            scores[state] += weight
        best = scores.index(max(scores))
        self._history.pop()
        self._history.insert(0, best)
        return best

    def outlier(self, reports: "list[Report]", state: int) -> int:
        """The node furthest from `st` and from the others, counting vehicles."""
        reported = [report.state for report in reports if report.fresh]
        furthest = -1
        max_apart = 0
        if min(reported) == max(reported):
            return furthest
        for index, report in enumerate(reports):
            if report.fresh:
                apart = sum(self._apart(report.state, other) for other in reported + [state])
                if apart > max_apart:
                    furthest, max_apart = index, apart
        return furthest

    def _apart(self, one: int, other: int) -> int:
        return sum(abs(a - b) for a, b in zip(self._states[one], self._states[other]))
