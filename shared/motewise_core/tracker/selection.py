"""Chooses which of the competing tracks are vehicles.

A chosen track pays its cost once, and each sighting pays out once, to the chosen track that offers
most for it. That is facility location, solved here by local search from the last choice.
"""

from motewise_core.viper import const, micropython, ptr16, ptr32

# A track's row in the table. None of its words is negative.
CHOSEN = const(0)
TRIAL = const(1)  # the search's working copy of CHOSEN
WORTH = const(2)  # what the best choice would lose without this track, once chosen
COST = const(3)
OFFERS = const(4)  # then (slot of a sighting, offer for it) for each node; slot 0 is no sighting

# The state of a search, which is all zeros before and after one.
NEXT = const(0)  # one stride past the row that the next round forces
_RECORD = const(1)  # the best total gain so far, plus one


@micropython.viper
def choose(table: ptr16, bids: ptr16, search: ptr32, end: int, stride: int, slots: int, max_words: int) -> int:
    """Improve the CHOSEN flags of the rows before `end`. Call it until `search[NEXT]` is 0 again.

    Each round forces one track in or out, lets the others settle round it and keeps what is better.
    Returns how many words it went through, after the round in which that reaches `max_words`.
    `bids` has two words a slot, and is left holding the best and second best offers of the chosen.
    """
    record = search[_RECORD] - 1
    forced = search[NEXT] - stride  # the first and the last round force nothing
    words = 0
    while forced <= end:
        if words >= max_words:
            search[NEXT] = forced + stride
            search[_RECORD] = record + 1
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
                bids[at << 1] = 0
                bids[(at << 1) + 1] = 0
                at += 1
            total = 0
            row = 0
            while row < end:
                if table[row + TRIAL]:
                    total -= table[row + COST]
                    at = row + OFFERS
                    while at < row + stride:
                        bid = table[at] << 1
                        offer = table[at + 1]
                        if offer > bids[bid]:
                            total += offer - bids[bid]
                            bids[bid + 1] = bids[bid]
                            bids[bid] = offer
                        elif offer > bids[bid + 1]:
                            bids[bid + 1] = offer
                        at += 2
                row += stride
            flip = -1
            most = 0
            row = 0
            while row < end:
                inside = table[row + TRIAL]
                worth = 0 - table[row + COST]
                at = row + OFFERS
                while at < row + stride:
                    offer = table[at + 1] - bids[(table[at] << 1) + inside]
                    if offer > 0:
                        worth += offer
                    at += 2
                table[row + WORTH] = worth & 0x7FFF
                if inside:
                    worth = 0 - worth
                if worth > most and row != forced:
                    most = worth
                    flip = row
                row += stride
            if flip >= 0:
                table[flip + TRIAL] = 1 - table[flip + TRIAL]
        if total > record or forced == end:
            record = total
            row = 0
            while row < end:
                table[row] = table[row + TRIAL]
                row += stride
        forced += stride
    search[NEXT] = 0
    search[_RECORD] = 0
    return words
