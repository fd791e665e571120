"""Precision, recall and F1 of answers against labels."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from motewise._common.metrics import Confusion
from motewise._common.names import fold
from motewise.activity.logs import UNKNOWN, Log


class Scores(NamedTuple):
    """Precision, recall and F1 are means over the labelled activities. A wrong "unknown" lowers recall alone."""

    accuracy: float
    precision: float
    recall: float
    f1: float
    by_activity: dict[str, tuple[float, float, float]]
    cases: int


def score(truth: Sequence[str], answers: Sequence[str]) -> Scores:
    """Cases whose truth is "" are left out."""
    return _scores(Counter(zip(truth, answers, strict=True)))


def score_minutes(logs: Sequence[Log], answers: Sequence[Sequence[str]]) -> Scores:
    """By labelled time, from `Recogniser.afterwards` of each log. The cases are minutes."""
    seconds: Counter[tuple[str, str]] = Counter()
    for log, own in zip(logs, answers, strict=True):
        for label, answer, length_s in zip(log.truth(), own, log.labelled_s.tolist(), strict=True):
            seconds["" if label == UNKNOWN else label, answer] += round(length_s)
    scores = _scores(+seconds)
    return scores._replace(cases=round(scores.cases / 60))


def _scores(counts: Counter[tuple[str, str]]) -> Scores:
    pairs: Counter[tuple[str, str]] = Counter()
    spellings: dict[str, str] = {}
    for (label, answer), cases in counts.items():
        if label:
            spellings.setdefault(fold(label), label)
            pairs[fold(label), fold(answer)] += cases
    confusion = Confusion.of_pairs(pairs)
    columns = confusion.precision.tolist(), confusion.recall.tolist(), confusion.f1.tolist()
    by_class = zip(confusion.classes, zip(*columns, strict=True), strict=True)
    rows = {spellings[name]: row for name, row in by_class if name in spellings}
    precision, recall, f1 = (sum(row[at] for row in rows.values()) / max(len(rows), 1) for at in range(3))
    return Scores(confusion.accuracy, precision, recall, f1, rows, pairs.total())
