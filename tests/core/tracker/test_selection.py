"""The choice among competing tracks, against brute force."""

import random
from array import array
from itertools import product

from motewise_core.tracker.selection import BENEFITS, COST, NEXT, select_tracks

NODES = 4
STRIDE = BENEFITS + 2 * NODES
SLOTS = 1 + 3 * NODES


def gain(rows, flags):
    best = [0] * SLOTS
    chosen = [row for row, flag in zip(rows, flags, strict=True) if flag]
    for row in chosen:
        for slot, benefit in zip(row[BENEFITS::2], row[BENEFITS + 1 :: 2], strict=True):
            best[slot] = max(best[slot], benefit)
    return sum(best) - sum(row[COST] for row in chosen)


def search(rows, max_words):
    """The table and the best benefits at the end, and how many calls that took."""
    table, best = array("h", [word for row in rows for word in row]), array("h", bytes(4 * SLOTS))
    state, calls = array("i", (0, 0)), 0
    while not calls or state[NEXT]:
        select_tracks(table, best, state, len(table), STRIDE, SLOTS, max_words)
        calls += 1
    assert not any(state)
    return table, best, calls


def solve(rows):
    table, best, calls = search(rows, 1 << 20)
    assert calls == 1 and search(rows, 1) == (table, best, len(rows) + 2)
    flags = list(table[::STRIDE])
    return sum(best[::2]) - sum(row[COST] * flag for row, flag in zip(rows, flags, strict=True)), flags


def track(cost, slots, benefits, chosen=0):
    return [chosen, 0, 0, cost, *(word for pair in zip(slots, benefits, strict=True) for word in pair)]


def test_the_search_nearly_always_finds_the_best_set():
    rng = random.Random(1)
    best_found = 0
    for _ in range(200):
        rows = []
        for _ in range(7):
            slots = [rng.choice([0, *range(1 + 3 * node, 4 + 3 * node)]) for node in range(NODES)]
            benefits = [rng.randrange(40, 130) if slot else 0 for slot in slots]
            rows.append(track(rng.randrange(100, 220), slots, benefits, rng.randrange(2)))
        total, flags = solve(rows)
        assert total == gain(rows, flags)
        best_found += total == max(gain(rows, flags) for flags in product((0, 1), repeat=len(rows)))
    assert best_found >= 196


def test_two_vehicles_beat_the_false_track_that_outscores_either():
    false_track = track(150, (1, 4, 8, 11), (110,) * 4, chosen=1)
    first = track(220, (1, 4, 7, 10), (100,) * 4)
    second = track(220, (2, 5, 8, 11), (100,) * 4)
    assert solve([false_track, first, second]) == (360, [0, 1, 1])
