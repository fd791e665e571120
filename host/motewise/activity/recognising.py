"""Turns the reasoner's masses into answers: one for a whole file, or one or two for each segment of a stream."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from motewise._common.names import fold, quoted
from motewise.activity.conclusions import Conclusions
from motewise.activity.features import PAUSE_S, indices_in
from motewise.activity.lasting import Lasting
from motewise.activity.logs import UNKNOWN, Log, Names
from motewise.activity.ontology import Ontology
from motewise.activity.reasoning import Inference, Reasoner
from motewise.errors import MotewiseError
from motewise_core.model import Model

_MAX_EXPLAINING_SENSORS = 4  # sensors in an explanation
_MIN_ATTRIBUTION_NATS = 0.05
_MIN_ACTIVE_TRACE = 0.02  # a sensor whose trace stays under this in a segment was silent


@dataclass(slots=True)
class Answer:
    """For "unknown", belief and plausibility are those of the best guess, which fell short."""

    first: int  # events of the log, both included
    last: int
    start: str  # as the file writes time
    end: str  # the next event's time, if the activity goes on through the silence after `last`
    activity: str
    belief: float
    plausibility: float
    basis: str  # "reasoned", "matched" in the labelled patterns, or "confirmed" by a person
    sensors: tuple[str, ...] = ()  # with `explain`: those whose events support it, the strongest first
    silent: tuple[str, ...] = ()  # and those whose silence does
    pattern: str = ""  # with `conclusions`


class Recogniser:
    """Recognises any number of logs, each on its own. The ontology was reasoned over before, and never is here.

    ontology: in place of the model's own.
    method: "both" is ER-OT; "evidence" and "ontology" are its halves, without the knowledge base.
    min_belief: what an answer needs; in a stream, the best two activities together.
    offline: sensors known to be out of order. Neither their events nor their silence count.
    conclusions: where answers are stored, and where confirmed ones come from.
    """

    def __init__(
        self,
        model: Model,
        *,
        ontology: Ontology | None = None,
        method: str = "both",
        min_belief: float = 0.5,
        offline: Sequence[str] = (),
        conclusions: Conclusions | None = None,
    ) -> None:
        if not 0 <= min_belief <= 1:
            raise MotewiseError(f"a belief of {min_belief} is impossible; give one from 0 to 1")
        self._reasoner = Reasoner(model, ontology, method, offline)
        self._min_belief, self._conclusions = max(min_belief, 1e-9), conclusions
        self.activities = self._reasoner.activities.names
        self._names = np.array([*self.activities, UNKNOWN], object)  # so that -1 is unknown
        self._lasting = Lasting(model, self._reasoner.vocabulary, len(self.activities))

    @property
    def notes(self) -> list[str]:
        """Where the ontology and the labelled logs disagree about names."""
        reasoner = self._reasoner
        stated = Names(reasoner.ontology.activities)
        trained = self.activities[: reasoner.trained]
        differences = {
            "activities that the ontology lacks": [n for n in trained if stated.find(n) < 0 and fold(n) != UNKNOWN],
            "activities known from the ontology alone": self.activities[reasoner.trained :],
            "sensors known from the ontology alone": reasoner.sensors.names[len(reasoner.vocabulary.sensors.names) :],
        }
        return reasoner.ontology.notes + [f"{what}: {_abridged(names)}" for what, names in differences.items() if names]

    def unknown_event_notes(self, log: Log) -> list[str]:
        """A note on the log's events whose sensor or value the model does not know, if there are any."""
        symbols, _ = self._reasoner.encode(log)
        sensors = indices_in(self._reasoner.sensors, log.sensor_names)[log.sensors]
        unknown = (symbols < 0) & (sensors < len(self._reasoner.vocabulary.sensors.names))
        unknown &= ~np.isin(sensors, self._reasoner.offline)
        if not unknown.any():
            return []
        names = _abridged([log.sensor_names[at] for at in np.unique(log.sensors[unknown])])
        return [f"{log.name}: {unknown.sum()} of {len(log)} events have a sensor or value new to the model: {names}"]

    def masses(self, log: Log) -> np.ndarray:
        """[event, activities + 1]: each activity's belief at each event, and then the mass left uncommitted."""
        masses = np.empty((len(log), len(self.activities) + 1), np.float32)
        for part, block in self._blocks(log):
            masses[part] = block.masses
        return masses

    def live(self, log: Log) -> list[str]:
        """The leading activity at each event, from that event and earlier ones alone."""
        return self._names[self._leaders(self.masses(log))].tolist()

    def afterwards(self, log: Log) -> list[str]:
        """The activity that `segments` gives for the time from each event to the next; "unknown" where none."""
        leaders = self._leaders(self.masses(log))
        lasts = self._lasting(log, self._reasoner.encode(log)[0], leaders)
        return self._names[np.where(lasts | _joined(log, leaders, lasts), leaders, -1)].tolist()

    def whole(self, log: Log, *, explain: bool = False) -> Answer:
        """One answer for the whole log."""
        if not len(log):
            raise MotewiseError(f"{log.name} has no events; give it some")
        inference = self._reasoner.whole(log)
        masses = inference.masses[0]
        best = int(masses[:-1].argmax())
        named = best if masses[best] >= self._min_belief else -1
        answer = self._answer(log, 0, len(log) - 1, named, masses[best], masses[-1], inference.matched[0])
        if explain:
            self._explain(
                answer, self._reasoner.attribution(inference, np.array([best]), True)[0], inference.active[0] > 0
            )
        return self._consult([answer], self._reasoner.encode(log)[0])[0]

    def segments(self, log: Log, *, explain: bool = False) -> list[Answer]:
        """The runs of `live`, with mean beliefs. A second activity follows the first with the same start and end."""
        if not len(log):
            return []
        masses, together = (np.empty((len(log), len(self.activities) + extra), np.float32) for extra in (1, 0))
        matched = np.empty(len(log), bool)
        for part, block in self._blocks(log):
            masses[part], matched[part], together[part] = block.masses, block.matched, self._reasoner.together(block)
        leaders = self._leaders(masses)
        symbols = self._reasoner.encode(log)[0]
        lasts = self._lasting(log, symbols, leaders)
        starts = np.flatnonzero(np.append(True, ~_joined(log, leaders, lasts)[:-1]))
        lengths = np.diff(starts, append=len(log))
        means, beside = (np.add.reduceat(each, starts) / lengths[:, None] for each in (masses, together))
        best, second, seconds = self._pairs(means, beside, leaders[starts] >= 0)
        reasons = self._reasons(log, starts, (best, second)) if explain else None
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
            if first + length < len(log) and lasts[first + length - 1]:
                found[0].end = log.stamp(first + length)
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
            for answer, (attribution, fired) in zip(found, next(reasons), strict=False) if reasons else ():
                self._explain(answer, attribution / length, fired)
            answers += self._consult(found, symbols)
        return answers

    def _blocks(self, log: Log) -> Iterator[tuple[slice, Inference]]:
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
        concurrent = support >= max(self._min_belief, 0.5)
        second = np.where(concurrent, beside, runner_up)
        runner_up_mass = masses[rows, runner_up]
        bounds = np.where(concurrent, [support, np.ones(len(rows))], [runner_up_mass, runner_up_mass + masses[:, -1]])
        wanted = named & (concurrent | (masses[rows, best] < self._min_belief)) & (self._names[second] != UNKNOWN)
        return best, second, (bounds * wanted).T

    def _leaders(self, masses: np.ndarray) -> np.ndarray:
        """Two concurrent activities split the belief, so it is the pair that must have enough."""
        pair = np.partition(masses[:, :-1], -2, axis=1)[:, -2:].sum(axis=1)
        leaders = masses[:, :-1].argmax(axis=1)
        return np.where((pair >= self._min_belief) & (self._names != UNKNOWN)[leaders], leaders, -1)

    def _answer(
        self, log: Log, first: int, last: int, named: int, belief: float, uncommitted: float, matched: bool
    ) -> Answer:
        place = first, last, log.stamp(first), log.stamp(last)
        basis = "matched" if matched else "reasoned"
        return Answer(*place, self._names[named], float(belief), min(float(belief + uncommitted), 1.0), basis)

    def _reasons(
        self, log: Log, starts: np.ndarray, choices: Sequence[np.ndarray]
    ) -> Iterator[list[tuple[np.ndarray, np.ndarray]]]:
        """For each segment and each choice of activity: the sensors' summed attribution, and which of them fired."""
        attribution, active = 0, 0
        ends = np.append(starts[1:], len(log))
        for part, block in self._blocks(log):
            events = np.arange(part.start, part.stop)
            segment = np.searchsorted(starts, events, side="right") - 1
            attributions = np.stack(
                [self._reasoner.attribution(block, choice[segment], False) for choice in choices], axis=1
            )
            edges = np.flatnonzero(np.diff(segment, prepend=-1))
            parts = zip(np.add.reduceat(attributions, edges), np.maximum.reduceat(block.active, edges), strict=True)
            for index, (more_attribution, more_active) in zip(segment[edges], parts, strict=True):
                attribution, active = attribution + more_attribution, np.maximum(active, more_active)
                if ends[index] <= part.stop:
                    yield [(own, np.asarray(active > _MIN_ACTIVE_TRACE)) for own in np.asarray(attribution)]
                    attribution, active = 0, 0

    def _explain(self, answer: Answer, attribution: np.ndarray, fired: np.ndarray) -> None:
        strongest = np.argsort(-attribution, kind="stable")[: (attribution >= _MIN_ATTRIBUTION_NATS).sum()]
        answer.sensors, answer.silent = (
            tuple(self._reasoner.sensors.names[at] for at in strongest[chosen][:_MAX_EXPLAINING_SENSORS])
            for chosen in (fired[strongest], ~fired[strongest])
        )

    def _consult(self, answers: list[Answer], symbols: np.ndarray) -> list[Answer]:
        """Store one segment's conclusion, or replace it with what a person confirmed."""
        if self._conclusions is None:
            return answers
        lead = answers[0]
        names = self._reasoner.vocabulary.symbol_names
        lead.pattern = " ".join(
            sorted(names[symbol] for symbol in set(symbols[lead.first : lead.last + 1].tolist()) - {-1})
        )
        confirmed = lead.pattern and self._conclusions.consult(lead.pattern, lead.activity, lead.belief)
        if not confirmed:
            return answers
        return [
            replace(lead, activity=confirmed, belief=1.0, plausibility=1.0, basis="confirmed", sensors=(), silent=())
        ]


def _joined(log: Log, leaders: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    """For each event, whether the next is in the same segment."""
    return np.append((np.diff(leaders) == 0) & ((np.diff(log.times_s) <= PAUSE_S) | lasts[:-1]), False)


def _abridged(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names[:6])) + (f" and {len(names) - 6} more" if len(names) > 6 else "")
