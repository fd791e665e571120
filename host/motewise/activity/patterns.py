"""The labelled half of the knowledge base: sets of symbols that always had one label in training, stored as hashes."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from motewise.jit import compiled

_WINDOW = 12  # events in a stream's pattern
_MIN_SUPPORT = 3


def _symbol_keys(count: int) -> np.ndarray:
    """Random 64-bit keys whose XOR hashes a set. A bit generator's raw stream is the same in every numpy."""
    return np.random.PCG64(0).random_raw(count).view(np.int64)


def episode_pattern(symbols: np.ndarray, count: int) -> np.ndarray:
    return np.bitwise_xor.reduce(_symbol_keys(count)[np.unique(symbols[symbols >= 0])], keepdims=True)


def stream_patterns(symbols: np.ndarray, restart: np.ndarray, count: int) -> np.ndarray:
    return _sliding_hashes(symbols, restart, _symbol_keys(count))


@compiled
def _sliding_hashes(symbols: np.ndarray, restart: np.ndarray, keys: np.ndarray) -> np.ndarray:
    patterns = np.empty(len(symbols), np.int64)
    counts = np.zeros(len(keys), np.int32)
    pattern = first = 0
    for event in range(len(symbols)):
        while first < event and (restart[event] or event - first >= _WINDOW):
            if symbols[first] >= 0:
                counts[symbols[first]] -= 1
                pattern ^= keys[symbols[first]] * (counts[symbols[first]] == 0)
            first += 1
        if symbols[event] >= 0:
            pattern ^= keys[symbols[event]] * (counts[symbols[event]] == 0)
            counts[symbols[event]] += 1
        patterns[event] = pattern
    return patterns


def learn_patterns(sources: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """From (patterns, activities) of independent sources, the patterns that several show and none contradicts.

    int32 rows of: the pattern in two halves, its activity, and how many sources showed it.
    """
    shown = Counter(
        pair for source in sources for pair in set(zip(source[0].tolist(), source[1].tolist(), strict=True))
    )
    pairs = np.array(sorted(shown), np.int64)
    support = np.array([shown[pattern, activity] for pattern, activity in pairs.tolist()])
    _, which, label_counts = np.unique(pairs[:, 0], return_inverse=True, return_counts=True)
    kept = (label_counts[which] == 1) & (support >= _MIN_SUPPORT)
    halves = pairs[kept, 0].astype(np.int64).view(np.int32).reshape(-1, 2)
    return np.column_stack([halves, pairs[kept, 1], support[kept]]).astype(np.int32)


def match(table: np.ndarray, patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which of the patterns are in the table; and for those, the activity and a belief by the rule of succession."""
    known = table[:, :2].copy().view(np.int64).ravel()
    found = np.isin(patterns, known)
    rows = table[np.searchsorted(known, patterns[found])]
    return found, rows[:, 2], (rows[:, 3] + 1) / (rows[:, 3] + 2)
