"""The knowledge base: patterns that labels vouch for, and a file of conclusions that a person may confirm.

A pattern is a set of cues. Only labels and people ever make one an answer. Reasoning cannot, however often it reaches
the same conclusion, so a wrong conclusion does not reinforce itself.
"""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from motewise._common.names import fold
from motewise._common.output import spreadsheet_text, whole_file
from motewise.activity.logs import UNKNOWN
from motewise.jit import compiled
from motewise.tables import read_table

MAX_CONCLUSIONS = 100_000
_WINDOW = 12  # events in a stream's pattern
_WITNESSES = 3
_YES, _NO = ("yes", "y", "x", "true", "1"), ("", "no", "n", "false", "0")


def _cue_keys(count: int) -> np.ndarray:
    """Random 64-bit keys whose exclusive or names a set. A bit generator's raw stream is the same in every numpy."""
    return np.random.PCG64(0).random_raw(count).view(np.int64)


def episode_pattern(cues: np.ndarray, count: int) -> np.ndarray:
    return np.bitwise_xor.reduce(_cue_keys(count)[np.unique(cues[cues >= 0])], keepdims=True)


def stream_patterns(cues: np.ndarray, fresh: np.ndarray, count: int) -> np.ndarray:
    return _slide(cues, fresh, _cue_keys(count))


@compiled
def _slide(cues: np.ndarray, fresh: np.ndarray, keys: np.ndarray) -> np.ndarray:
    patterns = np.empty(len(cues), np.int64)
    counts = np.zeros(len(keys), np.int32)
    pattern = first = 0
    for event in range(len(cues)):
        while first < event and (fresh[event] or event - first >= _WINDOW):
            if cues[first] >= 0:
                counts[cues[first]] -= 1
                pattern ^= keys[cues[first]] * (counts[cues[first]] == 0)
            first += 1
        if cues[event] >= 0:
            pattern ^= keys[cues[event]] * (counts[cues[event]] == 0)
            counts[cues[event]] += 1
        patterns[event] = pattern
    return patterns


def learn_patterns(sources: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """From (patterns, activities) of independent sources, the patterns that several show and none contradicts.

    int32 rows of: the pattern in two halves, its activity, and how many sources showed it.
    """
    shown = np.vstack([np.unique(np.column_stack(source), axis=0) for source in sources])
    pairs, witnesses = np.unique(shown, axis=0, return_counts=True)
    _, which, meanings = np.unique(pairs[:, 0], return_inverse=True, return_counts=True)
    kept = (meanings[which] == 1) & (witnesses >= _WITNESSES)
    halves = pairs[kept, 0].astype(np.int64).view(np.int32).reshape(-1, 2)
    return np.column_stack([halves, pairs[kept, 1], witnesses[kept]]).astype(np.int32)


def match(table: np.ndarray, patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which of the patterns are in the table; and for those, the activity and a belief by the rule of succession."""
    known = table[:, :2].copy().view(np.int64).ravel()
    found = np.isin(patterns, known)
    rows = table[np.searchsorted(known, patterns[found])]
    return found, rows[:, 2], (rows[:, 3] + 1) / (rows[:, 3] + 2)


@dataclass
class _Entry:
    activity: str
    belief: float
    seen: int
    confirmed: bool
    pattern: str


class Conclusions:
    """What was concluded about each episode's pattern, as a CSV file for a person to check."""

    def __init__(self) -> None:
        self._entries: dict[frozenset[str], _Entry] = {}

    @classmethod
    def load(cls, path: str | Path) -> "Conclusions":
        """A file that does not exist yet gives an empty base."""
        base = cls()
        if not Path(path).exists():
            return base
        table = read_table(path, header=True, allow_empty=True)
        activities, patterns = table.texts("activity", required=True), table.texts("pattern", required=True)
        beliefs, seen = np.nan_to_num(table.numbers("belief")), np.nan_to_num(table.numbers("seen"))
        for row, word in enumerate(table.texts("confirmed")):
            if word.lower() not in _YES + _NO:
                raise table.error(row, "is not clear; write yes, or leave it empty", "confirmed")
            activity, pattern = _as_typed(activities[row]), _as_typed(patterns[row])
            entry = _Entry(activity, beliefs[row], int(seen[row]), word.lower() in _YES, pattern)
            earlier = base._entries.setdefault(_key(pattern), entry)
            if entry.confirmed and earlier.confirmed and fold(earlier.activity) != fold(activity):
                raise table.error(row, "an earlier row confirms this pattern as another activity; remove one")
            if entry.confirmed:
                base._entries[_key(pattern)] = entry
        return base

    def confirm(self, pattern: str, activity: str) -> None:
        """Vouch for an answer's `pattern`, or correct it."""
        entry = self._entries.setdefault(_key(pattern), _Entry(activity, 1.0, 0, True, pattern))
        entry.activity, entry.confirmed = activity, True

    def consult(self, pattern: str, activity: str, belief: float) -> str | None:
        """The activity that a person confirmed for the pattern. Failing that, store this conclusion."""
        entry = self._entries.setdefault(_key(pattern), _Entry(UNKNOWN, 0.0, 0, False, pattern))
        entry.seen += 1
        if entry.confirmed:
            return entry.activity
        entry.activity, entry.belief = activity, belief
        return None

    def save(self, path: str | Path) -> None:
        """Confirmed rows, and then those most often seen. Past the limit the rarest unconfirmed ones are dropped."""
        entries = sorted(self._entries.values(), key=lambda entry: (not entry.confirmed, -entry.seen))
        with whole_file(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as stream:
            writer = csv.writer(stream)
            writer.writerow(["activity", "confirmed", "belief", "seen", "pattern"])
            for at, entry in enumerate(entries):
                if entry.confirmed or at < MAX_CONCLUSIONS:
                    numbers = ["yes" * entry.confirmed, f"{entry.belief:.2f}", entry.seen]
                    writer.writerow([spreadsheet_text(entry.activity), *numbers, spreadsheet_text(entry.pattern)])


def _key(pattern: str) -> frozenset[str]:
    return frozenset(pattern.casefold().split())


def _as_typed(cell: str) -> str:
    return cell[1:] if spreadsheet_text(cell[1:]) == cell else cell
