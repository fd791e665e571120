"""The choice among competing tracks, against brute force."""

import random
from array import array
from itertools import product

from motewise_core.tracker_choice import COST, OFFERS, choose

NODES = 4
STRIDE = OFFERS + 2 * NODES
SLOTS = 1 + 3 * NODES


def gain(rows, flags):
    best = [0] * SLOTS
    chosen = [row for row, flag in zip(rows, flags, strict=True) if flag]
    for row in chosen:
        for slot, offer in zip(row[OFFERS::2], row[OFFERS + 1 :: 2], strict=True):
            best[slot] = max(best[slot], offer)
    return sum(best) - sum(row[COST] for row in chosen)


def solve(rows):
    table = array("h", [word for row in rows for word in row])
    total = choose(table, len(table), STRIDE, array("h", bytes(4 * SLOTS)), SLOTS)
    return total, list(table[::STRIDE])


def track(cost, slots, offers, chosen=0):
    return [chosen, 0, 0, cost, *(word for pair in zip(slots, offers, strict=True) for word in pair)]


def test_the_search_nearly_always_finds_the_best_set():
    rng = random.Random(1)
    best_found = 0
    for _ in range(200):
        rows = []
        for _ in range(7):
            slots = [rng.choice([0, *range(1 + 3 * node, 4 + 3 * node)]) for node in range(NODES)]
            offers = [rng.randrange(40, 130) if slot else 0 for slot in slots]
            rows.append(track(rng.randrange(100, 220), slots, offers, rng.randrange(2)))
        total, flags = solve(rows)
        assert total == gain(rows, flags)
        best_found += total == max(gain(rows, flags) for flags in product((0, 1), repeat=len(rows)))
    assert best_found >= 196


def test_two_vehicles_beat_the_ghost_that_outscores_either():
    ghost = track(150, (1, 4, 8, 11), (110,) * 4, chosen=1)
    first = track(220, (1, 4, 7, 10), (100,) * 4)
    second = track(220, (2, 5, 8, 11), (100,) * 4)
    assert solve([ghost, first, second]) == (360, [0, 1, 1])
