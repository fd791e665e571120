"""Turns the reasoner's masses into answers: one for a whole file, or one or two for each segment of a stream."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from motewise._common.names import fold, quoted
from motewise.activity.cues import PAUSE_S, places_in, waits
from motewise.activity.knowledge import Conclusions
from motewise.activity.logs import UNKNOWN, Log, Names
from motewise.activity.ontology import Ontology
from motewise.activity.reasoning import Reasoner, Weighed
from motewise.errors import MotewiseError
from motewise_core.model import Model

_NAMED = 4  # sensors in an explanation
_MIN_CREDIT_NATS = 0.05


@dataclass(slots=True)
class Answer:
    """For "unknown", belief and plausibility are those of the best guess, which fell short."""

    first: int  # events of the log, both included
    last: int
    start: str  # as the file writes time
    end: str
    activity: str
    belief: float
    plausibility: float
    basis: str  # "reasoned", "matched" in the labelled patterns, or "confirmed" by a person
    sensors: tuple[str, ...] = ()  # with `explain`: those that spoke for it, the strongest first
    silent: tuple[str, ...] = ()  # and those whose silence did
    pattern: str = ""  # with `conclusions`


class Recogniser:
    """Recognises any number of logs, each on its own. The ontology was reasoned over before, and never is here.

    ontology: in place of the model's own.
    method: "both" is ER-OT; "evidence" and "ontology" are its halves, without the knowledge base.
    least_belief: what an answer needs; in a stream, the best two activities together.
    offline: sensors known to be out of order. Neither their events nor their silence count.
    conclusions: where answers are stored, and where confirmed ones come from.
    """

    def __init__(
        self,
        model: Model,
        *,
        ontology: Ontology | None = None,
        method: str = "both",
        least_belief: float = 0.5,
        offline: Sequence[str] = (),
        conclusions: Conclusions | None = None,
    ) -> None:
        if not 0 <= least_belief <= 1:
            raise MotewiseError(f"a belief of {least_belief} is impossible; give one from 0 to 1")
        self._reasoner = Reasoner(model, ontology, method, offline)
        self._least, self._conclusions = max(least_belief, 1e-9), conclusions
        self.activities = self._reasoner.activities.names
        self._names = np.array([*self.activities, UNKNOWN], object)  # so that -1 is unknown

    @property
    def notes(self) -> list[str]:
        """Where the ontology and the labelled logs disagree about names."""
        reasoner = self._reasoner
        stated = Names(reasoner.ontology.activities)
        taught = self.activities[: reasoner.trained]
        differences = {
            "activities that the ontology lacks": [n for n in taught if stated.find(n) < 0 and fold(n) != UNKNOWN],
            "activities known from the ontology alone": self.activities[reasoner.trained :],
            "sensors known from the ontology alone": reasoner.sensors.names[len(reasoner.vocabulary.sensors.names) :],
        }
        return reasoner.ontology.notes + [f"{what}: {_some(names)}" for what, names in differences.items() if names]

    def strangers(self, log: Log) -> list[str]:
        """A note on the log's events that the model can make nothing of, if there are any."""
        cues, _ = self._reasoner.understood(log)
        sensors = places_in(self._reasoner.sensors, log.sensor_names)[log.sensors]
        strange = (cues < 0) & (sensors < len(self._reasoner.vocabulary.sensors.names))
        strange &= ~np.isin(sensors, self._reasoner.offline)
        if not strange.any():
            return []
        names = _some([log.sensor_names[at] for at in np.unique(log.sensors[strange])])
        return [f"{log.name}: {strange.sum()} of {len(log)} events have a sensor or value new to the model: {names}"]

    def masses(self, log: Log) -> np.ndarray:
        """[event, activities + 1]: each activity's belief at each event, and then the mass left uncommitted."""
        masses = np.empty((len(log), len(self.activities) + 1), np.float32)
        for part, block in self._blocks(log):
            masses[part] = block.masses
        return masses

    def live(self, log: Log) -> list[str]:
        """The leading activity at each event, from that event and earlier ones alone."""
        return self._names[self._leaders(self.masses(log))].tolist()

    def whole(self, log: Log, *, explain: bool = False) -> Answer:
        """One answer for the whole log."""
        if not len(log):
            raise MotewiseError(f"{log.name} has no events; give it some")
        weighed = self._reasoner.whole(log)
        masses = weighed.masses[0]
        best = int(masses[:-1].argmax())
        named = best if masses[best] >= self._least else -1
        answer = self._answer(log, 0, len(log) - 1, named, masses[best], masses[-1], weighed.matched[0])
        if explain:
            self._explain(answer, self._reasoner.credit(weighed, np.array([best]), True)[0], weighed.heard[0] > 0)
        return self._consult([answer], self._reasoner.understood(log)[0])[0]

    def segments(self, log: Log, *, explain: bool = False) -> list[Answer]:
        """The runs of `live`, with mean beliefs. A second activity follows the first with the same start and end."""
        if not len(log):
            return []
        masses, together = (np.empty((len(log), len(self.activities) + extra), np.float32) for extra in (1, 0))
        matched = np.empty(len(log), bool)
        for part, block in self._blocks(log):
            masses[part], matched[part], together[part] = block.masses, block.matched, self._reasoner.together(block)
        leaders = self._leaders(masses)
        starts = np.flatnonzero((np.diff(leaders, prepend=-2) != 0) | (waits(log.times_s) > PAUSE_S))
        lengths = np.diff(starts, append=len(log))
        means, beside = (np.add.reduceat(each, starts) / lengths[:, None] for each in (masses, together))
        best, second, seconds = self._pairs(means, beside, leaders[starts] >= 0)
        reasons = self._reasons(log, starts, (best, second)) if explain else None
        cues = self._reasoner.understood(log)[0]
        leads = zip(
            leaders[starts].tolist(),
            means[np.arange(len(best)), best],
            means[:, -1],
            np.logical_and.reduceat(matched, starts),
            strict=True,
        )
        answers = []
        for first, length, lead, other, (belief, plausibility) in zip(
            starts.tolist(), lengths.tolist(), leads, second, seconds.tolist(), strict=True
        ):
            found = [self._answer(log, first, first + length - 1, *lead)]
            if belief:
                found.append(
                    replace(
                        found[0],
                        activity=self._names[other],
                        belief=belief,
                        plausibility=plausibility,
                        basis="reasoned",
                    )
                )
            for answer, (credit, spoke) in zip(found, next(reasons), strict=False) if reasons else ():
                self._explain(answer, credit / length, spoke)
            answers += self._consult(found, cues)
        return answers

    def _blocks(self, log: Log) -> Iterator[tuple[slice, Weighed]]:
        done = 0
        for block in self._reasoner.stream(log):
            yield slice(done, done := done + len(block.masses)), block

    def _pairs(self, masses: np.ndarray, together: np.ndarray, named: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each segment's best and second activity, and the second's belief and plausibility: zeros if there is none.

        The second is under way beside the best; or it is the runner-up, without which the best has too little belief.
        """
        rows = np.arange(len(masses))
        best, runner_up = np.argsort(-masses[:, :-1], axis=1, kind="stable")[:, :2].T
        beside = np.where(np.arange(together.shape[1]) == best[:, None], 0, together).argmax(axis=1)
        support = np.minimum(together[rows, beside], together[rows, best])
        at_once = support >= max(self._least, 0.5)
        second = np.where(at_once, beside, runner_up)
        rival = masses[rows, runner_up]
        bounds = np.where(at_once, [support, np.ones(len(rows))], [rival, rival + masses[:, -1]])
        wanted = named & (at_once | (masses[rows, best] < self._least)) & (self._names[second] != UNKNOWN)
        return best, second, (bounds * wanted).T

    def _leaders(self, masses: np.ndarray) -> np.ndarray:
        """Two activities at once share the belief, so it is the pair that must have enough."""
        pair = np.partition(masses[:, :-1], -2, axis=1)[:, -2:].sum(axis=1)
        leaders = masses[:, :-1].argmax(axis=1)
        return np.where((pair >= self._least) & (self._names != UNKNOWN)[leaders], leaders, -1)

    def _answer(
        self, log: Log, first: int, last: int, named: int, belief: float, spare: float, matched: bool
    ) -> Answer:
        place = first, last, log.stamp(first), log.stamp(last)
        basis = "matched" if matched else "reasoned"
        return Answer(*place, self._names[named], float(belief), min(float(belief + spare), 1.0), basis)

    def _reasons(
        self, log: Log, starts: np.ndarray, choices: Sequence[np.ndarray]
    ) -> Iterator[list[tuple[np.ndarray, np.ndarray]]]:
        """For each segment in turn and each choice of activity: the sensors' summed credit, and which of them spoke."""
        credit, heard = 0, 0
        ends = np.append(starts[1:], len(log))
        for part, block in self._blocks(log):
            events = np.arange(part.start, part.stop)
            segment = np.searchsorted(starts, events, side="right") - 1
            credits = np.stack([self._reasoner.credit(block, choice[segment], False) for choice in choices], axis=1)
            edges = np.flatnonzero(np.diff(segment, prepend=-1))
            parts = zip(np.add.reduceat(credits, edges), np.maximum.reduceat(block.heard, edges), strict=True)
            for index, (more_credit, more_heard) in zip(segment[edges], parts, strict=True):
                credit, heard = credit + more_credit, np.maximum(heard, more_heard)
                if ends[index] <= part.stop:
                    yield [(own, np.asarray(heard > 0.02)) for own in np.asarray(credit)]
                    credit, heard = 0, 0

    def _explain(self, answer: Answer, credit: np.ndarray, spoke: np.ndarray) -> None:
        strongest = np.argsort(-credit, kind="stable")[: (credit >= _MIN_CREDIT_NATS).sum()]
        answer.sensors, answer.silent = (
            tuple(self._reasoner.sensors.names[at] for at in strongest[chosen][:_NAMED])
            for chosen in (spoke[strongest], ~spoke[strongest])
        )

    def _consult(self, answers: list[Answer], cues: np.ndarray) -> list[Answer]:
        """Store one segment's conclusion, or replace it with what a person confirmed."""
        if self._conclusions is None:
            return answers
        lead = answers[0]
        names = self._reasoner.vocabulary.cue_names
        lead.pattern = " ".join(sorted(names[cue] for cue in set(cues[lead.first : lead.last + 1].tolist()) - {-1}))
        confirmed = lead.pattern and self._conclusions.consult(lead.pattern, lead.activity, lead.belief)
        if not confirmed:
            return answers
        return [
            replace(lead, activity=confirmed, belief=1.0, plausibility=1.0, basis="confirmed", sensors=(), silent=())
        ]


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names[:6])) + (f" and {len(names) - 6} more" if len(names) > 6 else "")
