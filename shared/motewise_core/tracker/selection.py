"""Chooses which of the competing tracks are vehicles.

The total to maximise is each sighting's highest benefit to a chosen track, less the chosen tracks'
costs. That is facility location, solved here by local search from the last choice.
"""

from motewise_core.viper import const, micropython, ptr16, ptr32

# A track's row in the table. None of its words is negative.
CHOSEN = const(0)
TRIAL = const(1)  # the search's working copy of CHOSEN
MARGIN = const(2)  # what the best choice would lose without this track, once chosen
COST = const(3)
BENEFITS = const(4)  # then (slot of a sighting, its benefit) for each node; slot 0 is no sighting

# The state of a search, which is all zeros before and after one.
NEXT = const(0)  # one stride past the row that the next round forces
_BEST_TOTAL = const(1)  # the best total gain so far, plus one


@micropython.viper
def select_tracks(table: ptr16, best: ptr16, search: ptr32, end: int, stride: int, slots: int, max_words: int) -> int:
    """Improve the CHOSEN flags of the rows before `end`. Call it until `search[NEXT]` is 0 again.

    Each round forces one track in or out, flips the others greedily, and keeps the result if it is better.
    Returns how many words it went through, after the round in which that reaches `max_words`.
    `best` has two words a slot, and is left holding the best and second best benefit to a chosen track.
    """
    best_total = search[_BEST_TOTAL] - 1
    forced = search[NEXT] - stride  # the first and the last round force nothing
    words = 0
    while forced <= end:
        if words >= max_words:
            search[NEXT] = forced + stride
            search[_BEST_TOTAL] = best_total + 1
            return words
        row = 0
        while row < end:
            table[row + TRIAL] = table[row]
            if row == forced:
                table[row + TRIAL] = 1 - table[row]
            row += stride
        total = 0
        flip = 0
        while flip >= 0:
            words += end + slots
            at = 0
            while at < slots:
                best[at << 1] = 0
                best[(at << 1) + 1] = 0
                at += 1
            total = 0
            row = 0
            while row < end:
                if table[row + TRIAL]:
                    total -= table[row + COST]
                    at = row + BENEFITS
                    while at < row + stride:
                        entry = table[at] << 1
                        benefit = table[at + 1]
                        if benefit > best[entry]:
                            total += benefit - best[entry]
                            best[entry + 1] = best[entry]
                            best[entry] = benefit
                        elif benefit > best[entry + 1]:
                            best[entry + 1] = benefit
                        at += 2
                row += stride
            flip = -1
            max_gain = 0
            row = 0
            while row < end:
                inside = table[row + TRIAL]
                margin = 0 - table[row + COST]
                at = row + BENEFITS
                while at < row + stride:
                    benefit = table[at + 1] - best[(table[at] << 1) + inside]
                    if benefit > 0:
                        margin += benefit
                    at += 2
                table[row + MARGIN] = margin & 0x7FFF
                if inside:
                    margin = 0 - margin
                if margin > max_gain and row != forced:
                    max_gain = margin
                    flip = row
                row += stride
            if flip >= 0:
                table[flip + TRIAL] = 1 - table[flip + TRIAL]
        if total > best_total or forced == end:
            best_total = total
            row = 0
            while row < end:
                table[row] = table[row + TRIAL]
                row += stride
        forced += stride
    search[NEXT] = 0
    search[_BEST_TOTAL] = 0
    return words
