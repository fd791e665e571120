"""Precision, recall and F1 of answers against labels."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from motewise._common.names import fold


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
    labelled: Counter[str] = Counter()
    answered: Counter[str] = Counter()
    right: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for (label, answer), cases in Counter(zip(truth, answers, strict=True)).items():
        if label:
            spellings.setdefault(fold(label), label)
            labelled[fold(label)] += cases
            answered[fold(answer)] += cases
            right[fold(label)] += cases * (fold(label) == fold(answer))
    rows = {
        spellings[key]: (
            right[key] / max(answered[key], 1),
            right[key] / cases,
            2 * right[key] / (cases + answered[key]),
        )
        for key, cases in sorted(labelled.items())
    }
    precision, recall, f1 = (sum(row[at] for row in rows.values()) / max(len(rows), 1) for at in range(3))
    return Scores(right.total() / max(labelled.total(), 1), precision, recall, f1, rows, labelled.total())
