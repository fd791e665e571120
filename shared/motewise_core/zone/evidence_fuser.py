"""The evidence fuser: each report is a mass on zone states, discounted by that node's reliability."""

from motewise_core.evidence import ONE, combine, discount, normalised, support
from motewise_core.model import Model

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.layout import Layout
    from motewise_core.zone.fusion import Report

_HALVING_Q4 = 64  # a state's weight halves with this much cost: a node's own scores are overconfident
_STATE_TENTHS = 6  # tenths of a weight that go to the state; the rest to all states with that many vehicles
_MAX_TRUST = 900
_THRESHOLD = 700
_MEMORY_SHIFT = 7  # a reliability rests on about 128 epochs of each kind


class EvidenceFuser:
    """A node's reliability is how much more often it says "occupied" when the others do than when they do not.

    That is near zero for a node that is stuck, blocked or hears only noise, whatever the traffic.
    """

    def __init__(self, model: Model, layout: "Layout") -> None:
        states = model.meta["zone"]["states"]
        self.lag_epochs = model.meta["zone"]["lag_epochs"]
        self._frame = (1 << len(states)) - 1
        self._as_many = [
            sum(1 << index for index, other in enumerate(states) if sum(other) == sum(state)) for state in states
        ]
        self._said_occupied_q16 = [[0, 1 << 15] for _ in layout["nodes"]]  # when the rest said empty, and occupied
        self._weights = [0] * len(layout["nodes"])
        self._faulty = -1
        self._state = 0

    def _masses(self, report: "Report") -> "dict[int, int]":
        weights: dict[int, int] = {}
        for state, cost_q4 in enumerate(report.costs_q4):
            halvings, part = divmod(cost_q4, _HALVING_Q4)
            weight = (2000 - 1000 * part // _HALVING_Q4) >> halvings
            if weight > 100:
                weights[1 << state] = weight * _STATE_TENTHS
                as_many = self._as_many[state]
                weights[as_many] = weights.get(as_many, 0) + weight * (10 - _STATE_TENTHS)
        return normalised(weights or {self._frame: 1})

    def _trusts(self, reports: "list[Report]", fresh: "list[int]") -> "list[int]":
        occupied = sum(1 for index in fresh if reports[index].state)
        for index in fresh:
            says = 1 if reports[index].state else 0
            lead = 2 * (occupied - says) - (len(fresh) - 1)
            if lead:
                rates = self._said_occupied_q16[index]
                rates[lead > 0] += ((says << 16) - rates[lead > 0]) >> _MEMORY_SHIFT
        reliabilities = [max(0, rates[1] - rates[0]) + 1024 for rates in self._said_occupied_q16]
        best = max(reliabilities[index] for index in fresh)
        return [_MAX_TRUST * reliabilities[index] // best for index in fresh]

    def fuse(self, reports: "list[Report]") -> int:
        fresh = [index for index, report in enumerate(reports) if report.fresh]
        if not fresh:
            return self._state
        trusts = self._trusts(reports, fresh)
        evidence = [self._masses(reports[index]) for index in fresh]
        weights = [1 + agreed * trust // ONE for agreed, trust in zip(support(evidence), trusts)]
        for index, weight in zip(fresh, weights):
            self._weights[index] = weight
        self._faulty = fresh[trusts.index(min(trusts))] if 2 * min(trusts) < _MAX_TRUST else -1
        evidence = [discount(masses, trust, self._frame) for masses, trust in zip(evidence, trusts)]
        joined = combine(evidence, weights, _THRESHOLD)
        scores = [joined.get(1 << state, 0) + joined.get(mask, 0) // 2 for state, mask in enumerate(self._as_many)]
        scores[0] = joined.get(1, 0)  # "no vehicles" is one state, so it was counted twice
        self._state = scores.index(max(scores))
        return self._state

    def outlier(self, reports: "list[Report]", state: int) -> int:
        """A node of low reliability, even while it happens to agree; or else the least supported dissenter."""
        if self._faulty >= 0:
            return self._faulty
        dissent = [
            (self._weights[at], at) for at, report in enumerate(reports) if report.fresh and report.state != state
        ]
        return min(dissent)[1] if dissent else -1
