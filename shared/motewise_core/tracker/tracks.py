"""Candidate tracks: straight lines through the nodes' sightings, each scored against "all of it is noise".

A line is its time at the middle of the zone and its pace, in 1/256 ms per decimetre, negative towards
smaller x. Positions stay within 10 km, so that the slowest pace times any of them is under 2^30.
"""

from array import array

from motewise_core.tracker.selection import CHOSEN, COST, OFFERS
from motewise_core.tracker.sightings import NEVER_MS, Nodes, log_q6, misfit_q4
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

PACE_DKMH = const(921600)  # pace times speed in 0.1 km/h
SLOWEST = const(10240)  # 9 km/h
_FASTEST = const(576)  # 160 km/h
_APART_DM = const(25)  # nodes closer than this along the road cannot time a vehicle
_MAX_SEEDS = const(12)
_ESTABLISHED = const(4)  # sightings from which a track takes the next on its line with no search
_ODD_WIDTH_Q6 = const(80)  # a pace this far from what the width suggests is not tried
_GATE_MS = const(200)  # how far from a line a sighting is looked for, plus the time to go 3 m
_REPORT_MS = const(1200)  # how long a node takes to report a pass, plus the time to go 6 m
_HOPELESS_Q4 = const(24)

# Work, as in tracker.py.
_GATHER_WORK = const(10)  # for each node and two more, as is the next
_SCORE_WORK = const(32)
_COMPARE_WORK = const(2)  # for each track

# Chosen on validation scenes.
_HIT_Q4 = const(66)  # for a sighting right on the line; a track's first earns nothing
_MERIT_Q4 = const(11)  # weight of its odds, since the nodes' mistakes go together
_PAIR_Q4 = const(30)  # the cost of a free choice of pace
_USUAL_PAIR_Q6 = const(628)  # that cost is for sightings 40 m apart at 45 km/h
_LONE_Q4 = const(4)  # of a track heard at one place
_MISS_Q4 = const(12)  # weight of a node's silence
_LONE_MISS_Q4 = const(34)  # more against a track heard at one place, which has no line to speak for it
_MASKED_Q4 = const(8)  # the least that silence costs
_SHARED_Q4 = const(11)  # the cost of a sighting that a rival wins: the two vehicles made one peak
_PACE_Q6 = const(48)  # spread of paces about the usual one
_WIDTH_Q4 = const(8)  # spread of widths, by blur
_LEVEL_Q4 = const(32)  # spread of one vehicle's levels


class Lines:
    """A bounded table of tracks. Track `t` has the row at `t * stride` in `table`, laid out for `choose`."""

    def __init__(self, nodes: Nodes, usual_pace: int) -> None:
        self.nodes = nodes
        self.usual_pace = usual_pace
        self.rarity_q4 = 0  # of vehicles, at the present rate of traffic
        self.stride = OFFERS + 2 * nodes.count
        self.most = most = 48
        self.count = 0
        rows = most + 1  # the last is for the track being built
        self.table = array("h", bytes(2 * rows * self.stride))
        self.time_ms = array("i", bytes(4 * rows))
        self.pace = array("h", bytes(2 * rows))
        self.span_dm = array("i", bytes(4 * rows))  # between its outer sightings; 0 if the pace is a guess
        self.base_q4 = array("h", bytes(2 * rows))  # its cost, but for silent nodes
        self.review_ms = array("i", bytes(4 * rows))  # when the next of its nodes is overdue
        self.level_q4 = array("h", bytes(2 * rows))
        self.score_q4 = array("h", bytes(2 * rows))  # with no rival
        self._members = bytearray(nodes.count)

    def at(self, track: int, x_dm: int) -> int:
        """When the track passes `x_dm`."""
        return self.time_ms[track] + (self.pace[track] * x_dm >> 8)

    def member(self, track: int, node: int) -> int:
        return self.table[track * self.stride + OFFERS + 2 * node]

    def chosen(self, track: int) -> int:
        return self.table[track * self.stride + CHOSEN]

    def propose(self, node: int, slot: int, now_ms: int) -> "Iterator[int]":
        """Add the tracks that a new sighting suggests. Yields the work of each one tried."""
        nodes = self.nodes
        x_dm, times_ms = nodes.x_dm, nodes.time_ms
        # MicroPython's sort is not stable, so no key here may tie.
        order = sorted(range(nodes.count), key=lambda other: abs(x_dm[other] - x_dm[node]) << 4 | other)
        for track in range(self.count if nodes.count > _ESTABLISHED else 0):
            if self.chosen(track) and abs(self.at(track, x_dm[node]) - times_ms[slot]) < _GATE_MS:
                others = [other for other in order if other != node and self.member(track, other)]
                if len(others) >= _ESTABLISHED and abs(x_dm[others[-1]] - x_dm[node]) >= _APART_DM:
                    partner = self.member(track, others[-1])
                    yield self._grow(node, slot, others[-1], partner, self.pace[track], order, now_ms)
                    return

        # Alone, its width suggests a pace, and more so the sharper the peak. Each step here is 1/64 nat.
        width_q6 = log_q6(nodes.width_ms[slot])
        for way in (1, -1):
            pace = self.usual_pace
            steps = width_q6 - nodes.reach_q6[2 * node + (way < 0)] - log_q6(pace)
            for _ in range(abs(steps) * (128 - nodes.blur_q8[slot]) // 120):
                pace += pace // (63 if steps > 0 else -65)
            yield self._grow(node, slot, node, slot, way * min(max(pace, _FASTEST), SLOWEST), order, now_ms)

        tried = 2
        for other in order:
            apart_dm = x_dm[other] - x_dm[node]
            if abs(apart_dm) < _APART_DM:
                continue
            for partner in reversed(nodes.held[other]):
                pace = (times_ms[partner] - times_ms[slot]) * 256 // apart_dm
                if nodes.spent[partner] or not _FASTEST <= abs(pace) <= SLOWEST:
                    continue
                if abs(width_q6 - nodes.reach_q6[2 * node + (pace < 0)] - log_q6(abs(pace))) < _ODD_WIDTH_Q6:
                    yield self._grow(node, slot, other, partner, pace, order, now_ms)
                    tried += 1
                    if tried == _MAX_SEEDS:
                        return

    def _grow(self, node: int, slot: int, other: int, partner: int, pace: int, order: "list[int]", now_ms: int) -> int:
        """Gather the sightings along the line through two, outwards, and offer the track. Returns the work."""
        nodes, members = self.nodes, self._members
        x_dm, times_ms = nodes.x_dm, nodes.time_ms
        low_dm, high_dm = x_dm[node], x_dm[other]
        low_ms, high_ms = times_ms[slot], times_ms[partner]
        if low_dm > high_dm:
            low_dm, high_dm, low_ms, high_ms = high_dm, low_dm, high_ms, low_ms
        gate_ms = _GATE_MS + (abs(pace) >> 3)
        for each in order:
            here_dm = x_dm[each]
            beyond_dm = max(low_dm - here_dm, here_dm - high_dm, 0)
            found = 0
            if each in (node, other):
                found = slot if each == node else partner
            elif node != other or beyond_dm < _APART_DM:
                within_ms = gate_ms + min(gate_ms * beyond_dm // max(high_dm - low_dm, _APART_DM), 2 * gate_ms)
                found = nodes.nearest(each, low_ms + (pace * (here_dm - low_dm) >> 8), within_ms)
                if found and beyond_dm and node != other:
                    if here_dm < low_dm:
                        low_dm, low_ms = here_dm, times_ms[found]
                    else:
                        high_dm, high_ms = here_dm, times_ms[found]
                    pace = min(max((high_ms - low_ms) * 256 // (high_dm - low_dm), -SLOWEST), SLOWEST)
            members[each] = found
        new = self.most
        self.time_ms[new] = low_ms - (pace * low_dm >> 8)
        self.pace[new] = pace
        self.span_dm[new] = high_dm - low_dm
        work = _GATHER_WORK * (nodes.count + 2) + _COMPARE_WORK * self.count
        if not self._is_new(node):
            return work
        if node != other:
            self.fit(new, members)
        if _FASTEST <= abs(self.pace[new]) <= SLOWEST:
            self._score(new)
            self.review(new, now_ms)
            self._admit(new)
        return work + _SCORE_WORK * (nodes.count + 2)

    def _is_new(self, node: int) -> bool:
        """`node` has the new sighting, which few tracks share."""
        members, table, stride = self._members, self.table, self.stride
        column, fresh = OFFERS + 2 * node, members[node]
        for track in range(self.count):
            if table[track * stride + column] == fresh and (self.pace[track] > 0) == (self.pace[self.most] > 0):
                at = track * stride + OFFERS
                for slot in members:
                    if table[at] != slot:
                        break
                    at += 2
                else:
                    return False
        return True

    def _spread_ms(self, track: int, slot: int) -> int:
        # Speeds drift, so that a long track strays further from its line.
        drift_ms = abs(self.pace[track]) * (self.span_dm[track] >> 4) >> 12
        return self.nodes.spread_ms(slot) + (drift_ms if drift_ms < 1000 else 1000)

    def fit(self, track: int, members: bytearray) -> None:
        """Reweighted least squares, on residuals and on x in 1/128 of the span, so that the sums stay small."""
        nodes, span_dm = self.nodes, self.span_dm[track]
        scale = 124 * min(min(self._spread_ms(track, slot) for slot in members if slot), 2000) ** 2
        for _ in range(2):
            points = []
            total = sum_dm = sum_ms = 0
            for node in range(nodes.count):
                slot = members[node]
                if slot:
                    x_dm = nodes.x_dm[node]
                    error_ms = min(max(nodes.time_ms[slot] - self.at(track, x_dm), -2000), 2000)
                    spread_ms = self._spread_ms(track, slot)
                    weight = min(31, 1 + scale // (4 * spread_ms * spread_ms + error_ms * error_ms))
                    points.append((x_dm, error_ms, weight))
                    total += weight
                    sum_dm += weight * x_dm
                    sum_ms += weight * error_ms
            centre_dm, centre_ms = sum_dm // total, sum_ms // total
            squares = products = 0
            for x_dm, error_ms, weight in points:
                along = (x_dm - centre_dm) * 128 // span_dm
                squares += weight * along * along
                products += weight * along * (error_ms - centre_ms)
            centre_ms += self.at(track, centre_dm)
            pace = self.pace[track] + products * 2 // (squares // 64 + 1) * 256 // span_dm
            self.pace[track] = pace = min(max(pace, -SLOWEST - 1), SLOWEST + 1)
            self.time_ms[track] = centre_ms - (pace * centre_dm >> 8)
            if len(points) < 3:
                break

    def _score(self, track: int) -> None:
        """Fill the track's row with what each of its sightings is worth to it."""
        nodes, members, table = self.nodes, self._members, self.table
        pace, span_dm = self.pace[track], self.span_dm[track]
        back = pace < 0
        pace_q6 = log_q6(abs(pace))
        heard = level_q4 = 0
        for node in range(nodes.count):
            if members[node]:
                heard += 1
                level_q4 += nodes.level_q4[members[node]] - nodes.gain_q4[2 * node + back]
        self.level_q4[track] = level_q4 = level_q4 // heard
        base_q4 = _HIT_Q4 + self.rarity_q4
        if span_dm:
            # Any two sightings lie on a line: the further apart they are, the less that says.
            base_q4 += _PAIR_Q4 + (log_q6(span_dm) + (pace_q6 >> 1) - _USUAL_PAIR_Q6 >> 2)
            base_q4 += misfit_q4(pace_q6 - log_q6(self.usual_pace), _PACE_Q6)
        else:
            base_q4 += _LONE_Q4
        at = track * self.stride
        table[at + CHOSEN] = 0
        at += OFFERS
        for node in range(nodes.count):
            slot = members[node]
            offer_q4 = 0
            if slot:
                base_q4 += _SHARED_Q4
                lane = 2 * node + back
                offer_q4 = _SHARED_Q4 + _HIT_Q4 + (nodes.odds_q4[slot] * _MERIT_Q4 >> 4)
                error_ms = nodes.time_ms[slot] - self.at(track, nodes.x_dm[node])
                offer_q4 -= misfit_q4(error_ms, self._spread_ms(track, slot))
                error_q6 = log_q6(nodes.width_ms[slot]) - pace_q6 - nodes.reach_q6[lane]
                offer_q4 -= misfit_q4(error_q6, 4 + (nodes.blur_q8[slot] * _WIDTH_Q4 >> 4))
                offer_q4 -= misfit_q4(nodes.level_q4[slot] - nodes.gain_q4[lane] - level_q4, _LEVEL_Q4)
            table[at] = slot
            table[at + 1] = 0 if nodes.spent[slot] else max(offer_q4, 0)
            at += 2
        self.base_q4[track] = max(base_q4, 1)

    def review(self, track: int, now_ms: int) -> bool:
        """Charge the track for the nodes that should have reported it by now. True if its cost changed."""
        nodes, table = self.nodes, self.table
        row = track * self.stride
        cost_q4 = self.base_q4[track]
        offers_q4 = 0
        review_ms = NEVER_MS
        time_ms, pace, x_dm = self.time_ms[track], self.pace[track], nodes.x_dm
        wait_ms = _REPORT_MS + (abs(pace) >> 2)
        at = row + OFFERS - 2
        for node in range(nodes.count):
            at += 2
            if table[at]:
                offers_q4 += table[at + 1]
                cost_q4 += nodes.clutter_q4(node, table[at])
                continue
            due_ms = time_ms + (pace * x_dm[node] >> 8)
            if now_ms < due_ms + wait_ms:
                if due_ms + wait_ms < review_ms:
                    review_ms = due_ms + wait_ms
            elif not nodes.deaf_from_ms[node] <= due_ms <= nodes.deaf_to_ms[node]:
                miss_q4 = nodes.miss_q4(node) * _MISS_Q4 >> 4
                exposed_q4 = miss_q4 * self.exposure_q4(track, node) >> 4
                masked_q4 = miss_q4 if miss_q4 < _MASKED_Q4 else _MASKED_Q4
                cost_q4 += exposed_q4 if exposed_q4 > masked_q4 else masked_q4
                if not self.span_dm[track]:
                    cost_q4 += _LONE_MISS_Q4 * miss_q4 >> 5
        self.review_ms[track] = review_ms
        self.score_q4[track] = offers_q4 - cost_q4
        changed = table[row + COST] != cost_q4
        table[row + COST] = cost_q4
        return changed

    def exposure_q4(self, track: int, node: int) -> int:
        nodes = self.nodes
        level_q4 = self.level_q4[track] + nodes.gain_q4[2 * node + (self.pace[track] < 0)]
        return nodes.exposure_q4(node, self.at(track, nodes.x_dm[node]), level_q4)

    def hopeless(self, track: int) -> bool:
        return self.score_q4[track] < -_HOPELESS_Q4

    def _admit(self, new: int) -> None:
        """Put the new track in place of a poorer one that it extends, else in a free row, else of the poorest."""
        if self.hopeless(new):
            return
        members, table = self._members, self.table
        for track in range(self.count - 1, -1, -1):
            if self.span_dm[track] and self.score_q4[track] <= self.score_q4[new]:
                at = track * self.stride + OFFERS
                for slot in members:
                    if table[at] and table[at] != slot:
                        break
                    at += 2
                else:
                    self.drop(track)
        place = self.count
        if place < self.most:
            self.count += 1
        else:
            for track in range(self.count):
                if not self.chosen(track) and self.score_q4[track] < self.score_q4[place]:
                    place = track
        self._copy(new, place)

    def drop(self, track: int) -> None:
        """The last track takes its number."""
        self.count -= 1
        self._copy(self.count, track)

    def _copy(self, source: int, target: int) -> None:
        stride = self.stride
        self.table[target * stride : (target + 1) * stride] = self.table[source * stride : (source + 1) * stride]
        for column in (
            self.time_ms,
            self.pace,
            self.span_dm,
            self.base_q4,
            self.review_ms,
            self.level_q4,
            self.score_q4,
        ):
            column[target] = column[source]

    def withdraw(self, node: int, slot: int, gone: bool) -> None:
        """No track gains by this sighting any more. If it is `gone`, its slot will be reused."""
        table = self.table
        for at in range(OFFERS + 2 * node, self.count * self.stride, self.stride):
            if table[at] == slot:
                table[at + 1] = 0
                if gone:
                    table[at] = 0
