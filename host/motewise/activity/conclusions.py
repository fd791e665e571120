"""The confirmed half of the knowledge base: a file of past answers, which count only once a person confirms them.

An unconfirmed answer is never used, however often it recurs, so a wrong one cannot reinforce itself.
"""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from motewise._common import kinds
from motewise._common.names import fold
from motewise._common.output import spreadsheet_text, whole_file
from motewise.activity.logs import UNKNOWN
from motewise.tables import read_table

MAX_CONCLUSIONS = 100_000
_YES, _NO = ("yes", "y", "x", "true", "1"), ("", "no", "n", "false", "0")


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
        """Confirm an answer's `pattern`, or correct it."""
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
        with whole_file(path, kinds.CONCLUSIONS) as draft, draft.open("w", encoding="utf-8-sig", newline="") as stream:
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
