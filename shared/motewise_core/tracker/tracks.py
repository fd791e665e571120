"""Candidate tracks: straight lines through the nodes' sightings, each scored as a log-likelihood ratio against clutter.

A track is its time at the middle of the zone and its slowness (1 / speed), in 1/256 ms per decimetre, negative
towards smaller x. Positions stay within 10 km, so that the greatest slowness times any of them is under 2^30.
"""

from array import array

from motewise_core.tracker import constants
from motewise_core.tracker.maths import clamp, log_q6, student_t_nll_q4
from motewise_core.tracker.selection import BENEFITS, CHOSEN, COST
from motewise_core.tracker.sightings import NEVER_MS, NodeTable
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

SLOWNESS_DKMH = const(256 * 3600)  # slowness times speed in 0.1 km/h, at which a decimetre takes 3600 ms
MAX_SLOWNESS = const(SLOWNESS_DKMH // 90)
_MIN_SLOWNESS = const(SLOWNESS_DKMH // 1600)
_MIN_SPAN_DM = const(25)  # nodes closer than this along the road cannot time a vehicle
_MAX_SEEDS = const(12)  # tracks tried for one sighting
_ESTABLISHED = const(4)  # sightings from which a track takes the next on its line with no search
_WIDTH_GATE_Q6 = const(80)  # a slowness this far over what the width suggests is not tried,
_FAR_GATE_Q6 = const(140)  # nor this far under, which allows for another road
_GATE_MS = const(200)  # how far from a line a sighting is looked for, plus the time to go 3 m
_PRUNE_Q4 = const(24)  # a track that scores this far below 0 is dropped
_MAX_DRIFT_MS = const(1000)
_USUAL_PAIR_Q6 = const(628)  # 64 ln(400 dm) + 32 ln(2048): PAIR_Q4 is for sightings 40 m apart at 45 km/h
_DIRECTION_Q4 = const(11)  # ln 2, for a sighting known to go the way of its track
_MIN_SPREAD_Q6 = const(8)
_FAR_SPREAD_Q6 = const(48)
_START_SPREAD_Q6 = const(248)  # 64 ln(48): PAIR_Q4 is for this sigma of ln(slowness), in Q6
# These two keep the sums of a fit within 30 bits.
_MAX_RESIDUAL_MS = const(2000)
_MAX_WEIGHT = const(31)

# Work, in the unit that the package's docstring defines.
_GATHER_WORK = const(10)  # for each node and two more, as is the next
_SCORE_WORK = const(38)
_COMPARE_WORK = const(2)  # for each track


class TrackTable:
    """A bounded table of tracks. Track `t` has the row at `t * stride` in `table`, laid out for `select_tracks`."""

    def __init__(self, nodes: NodeTable, usual_slowness: int, capacity: int) -> None:
        self.nodes = nodes
        self._capacity = capacity
        self.usual_slowness = usual_slowness
        self.deviation_q10 = constants.START_DEVIATION_Q10  # the mean distance of ln(slowness) from the usual one
        self.can_time = max(nodes.x_dm) - min(nodes.x_dm) >= _MIN_SPAN_DM
        self.birth_cost_q4 = 0  # of a track, from the present rate of traffic
        self.far_cost_q4 = 0  # the same for a track on another road
        self.stride = BENEFITS + 2 * nodes.count
        self.count = 0
        rows = self._capacity + 1  # the last is for the track being built
        self.table = array("h", bytes(2 * rows * self.stride))
        self.time_ms = array("i", bytes(4 * rows))
        self.slowness = array("h", bytes(2 * rows))
        self.span_dm = array("i", bytes(4 * rows))  # between its outer sightings; 0 if the slowness is a guess
        self.base_q4 = array("h", bytes(2 * rows))  # its cost without misses
        self.update_ms = array("i", bytes(4 * rows))  # when the next of its nodes is overdue
        self.level_q4 = array("h", bytes(2 * rows))
        self.score_q4 = array("h", bytes(2 * rows))  # if it wins all its sightings
        self._members = bytearray(nodes.count)

    def at(self, track: int, x_dm: int) -> int:
        """When the track passes `x_dm`."""
        return self.time_ms[track] + ((self.slowness[track] * x_dm) >> 8)

    def member(self, track: int, node: int) -> int:
        return self.table[track * self.stride + BENEFITS + 2 * node]

    def chosen(self, track: int) -> int:
        return self.table[track * self.stride + CHOSEN]

    def propose(self, node: int, slot: int, now_ms: int) -> "Iterator[int]":
        """Add the tracks that a new sighting suggests. Yields the work of each one tried."""
        nodes = self.nodes
        x_dm, times_ms = nodes.x_dm, nodes.time_ms
        # MicroPython's sort is not stable, so no key here may tie.
        order = sorted(range(nodes.count), key=lambda other: (abs(x_dm[other] - x_dm[node]) << 4) | other)
        for track in range(self.count if nodes.count > _ESTABLISHED else 0):
            if self.chosen(track) and abs(self.at(track, x_dm[node]) - times_ms[slot]) < _GATE_MS:
                others = [other for other in order if other != node and self.member(track, other)]
                if len(others) >= _ESTABLISHED and abs(x_dm[others[-1]] - x_dm[node]) >= _MIN_SPAN_DM:
                    partner = self.member(track, others[-1])
                    yield self._associate(node, slot, others[-1], partner, self.slowness[track], order, now_ms)
                    return

        # Alone, its width gives a slowness. Move from the usual one towards that, further for a smaller `sigma_q8`.
        # Each step multiplies by about exp(1/64) or exp(-1/64).
        width_q6 = log_q6(nodes.width_ms[slot])
        for direction in (nodes.direction[slot],) if nodes.direction[slot] else (1, -1):
            slowness = self.usual_slowness
            steps = width_q6 - nodes.log_range_q6[2 * node + (direction < 0)] - log_q6(slowness)
            for _ in range(abs(steps) * (128 - nodes.sigma_q8[slot]) // 120):
                slowness += slowness // (63 if steps > 0 else -65)
            yield self._associate(
                node, slot, node, slot, direction * min(max(slowness, _MIN_SLOWNESS), MAX_SLOWNESS), order, now_ms
            )

        tried = 2
        for other in order:
            apart_dm = x_dm[other] - x_dm[node]
            if abs(apart_dm) < _MIN_SPAN_DM:
                continue
            for partner in reversed(nodes.in_use[other]):
                slowness = (times_ms[partner] - times_ms[slot]) * 256 // apart_dm
                if nodes.counted[partner] or not _MIN_SLOWNESS <= abs(slowness) <= MAX_SLOWNESS:
                    continue
                if slowness * nodes.direction[slot] < 0 or slowness * nodes.direction[partner] < 0:
                    continue
                error_q6 = nodes.range_error_q6(2 * node + (slowness < 0), slot, log_q6(abs(slowness)))
                if -_WIDTH_GATE_Q6 < error_q6 < _FAR_GATE_Q6:
                    yield self._associate(node, slot, other, partner, slowness, order, now_ms)
                    tried += 1
                    if tried == _MAX_SEEDS:
                        return

    def _associate(
        self, node: int, slot: int, other: int, partner: int, slowness: int, order: "list[int]", now_ms: int
    ) -> int:
        """Gather the sightings along the line through two, outwards, and insert the track. Returns the work."""
        nodes, members = self.nodes, self._members
        x_dm, times_ms = nodes.x_dm, nodes.time_ms
        low_dm, high_dm = x_dm[node], x_dm[other]
        low_ms, high_ms = times_ms[slot], times_ms[partner]
        if low_dm > high_dm:
            low_dm, high_dm, low_ms, high_ms = high_dm, low_dm, high_ms, low_ms
        gate_ms = _GATE_MS + (abs(slowness) >> 3)  # 32 dm / 256
        for each in order:
            here_dm = x_dm[each]
            beyond_dm = max(low_dm - here_dm, here_dm - high_dm, 0)
            found = 0
            if each in (node, other):
                found = slot if each == node else partner
            elif node != other or beyond_dm < _MIN_SPAN_DM:
                within_ms = gate_ms + min(gate_ms * beyond_dm // max(high_dm - low_dm, _MIN_SPAN_DM), 2 * gate_ms)
                found = nodes.nearest(each, low_ms + ((slowness * (here_dm - low_dm)) >> 8), within_ms, slowness)
                if found and beyond_dm and node != other:
                    if here_dm < low_dm:
                        low_dm, low_ms = here_dm, times_ms[found]
                    else:
                        high_dm, high_ms = here_dm, times_ms[found]
                    slowness = clamp((high_ms - low_ms) * 256 // (high_dm - low_dm), MAX_SLOWNESS)
            members[each] = found
        new = self._capacity
        self.time_ms[new] = low_ms - ((slowness * low_dm) >> 8)
        self.slowness[new] = slowness
        self.span_dm[new] = high_dm - low_dm
        work = _GATHER_WORK * (nodes.count + 2) + _COMPARE_WORK * self.count
        if not self._is_new(node):
            return work
        if node != other:
            self.fit(new, members)
        if _MIN_SLOWNESS <= abs(self.slowness[new]) <= MAX_SLOWNESS:
            self._score(new)
            self.update_cost(new, now_ms)
            self._insert(new)
        return work + _SCORE_WORK * (nodes.count + 2)

    def _is_new(self, node: int) -> bool:
        """Whether no track has the same sightings and direction. `node` has the new sighting, so it is tried first."""
        members, table, stride = self._members, self.table, self.stride
        column, new_slot = BENEFITS + 2 * node, members[node]
        for track in range(self.count):
            if table[track * stride + column] == new_slot and (self.slowness[track] > 0) == (
                self.slowness[self._capacity] > 0
            ):
                at = track * stride + BENEFITS
                for slot in members:
                    if table[at] != slot:
                        break
                    at += 2
                else:
                    return False
        return True

    def sigma_ms(self, track: int, slot: int) -> int:
        drift_ms = (((abs(self.slowness[track]) * (self.span_dm[track] >> 4)) >> 8) * constants.DRIFT_Q10) >> 6
        return self.nodes.sigma_ms(slot) + (drift_ms if drift_ms < _MAX_DRIFT_MS else _MAX_DRIFT_MS)

    def fit(self, track: int, members: bytearray) -> None:
        """Reweighted least squares, on residuals and on x in 1/128 of the span, so that the sums stay small."""
        nodes, span_dm = self.nodes, self.span_dm[track]
        # Cauchy weights, scaled so that the most precise sighting gets _MAX_WEIGHT when it is on the line.
        scale = (
            4 * _MAX_WEIGHT * min(min(self.sigma_ms(track, slot) for slot in members if slot), _MAX_RESIDUAL_MS) ** 2
        )
        for _ in range(2):
            points = []
            total = sum_dm = sum_ms = 0
            for node in range(nodes.count):
                slot = members[node]
                if slot:
                    x_dm = nodes.x_dm[node]
                    error_ms = clamp(nodes.time_ms[slot] - self.at(track, x_dm), _MAX_RESIDUAL_MS)
                    sigma_ms = self.sigma_ms(track, slot)
                    weight = min(_MAX_WEIGHT, 1 + scale // (4 * sigma_ms * sigma_ms + error_ms * error_ms))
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
            slowness = self.slowness[track] + products * 2 // (squares // 64 + 1) * 256 // span_dm
            self.slowness[track] = slowness = clamp(slowness, MAX_SLOWNESS + 1)
            self.time_ms[track] = centre_ms - ((slowness * centre_dm) >> 8)
            if len(points) < 3:
                break

    def _score(self, track: int) -> None:
        """Fill the track's row with the benefit of each of its sightings, and set its base cost."""
        nodes, members, table = self.nodes, self._members, self.table
        slowness, span_dm = self.slowness[track], self.span_dm[track]
        reverse = slowness < 0
        slowness_q6 = log_q6(abs(slowness))
        heard = level_q4 = range_q6 = 0
        for node in range(nodes.count):
            if members[node]:
                heard += 1
                range_q6 += nodes.range_error_q6(2 * node + reverse, members[node], slowness_q6)
                level_q4 += nodes.level_q4[members[node]] - nodes.gain_q4[2 * node + reverse]
        self.level_q4[track] = level_q4 = level_q4 // heard
        # A track on another road is never counted, but it keeps its sightings from being paired into false ones.
        mean_q6 = range_q6 // heard
        range_q6 = mean_q6 if heard > 1 and mean_q6 > constants.FAR_Q6 else 0
        base_q4 = constants.HIT_Q4 + (self.far_cost_q4 if range_q6 else self.birth_cost_q4)
        if span_dm:
            base_q4 += student_t_nll_q4(mean_q6 - range_q6, constants.RANGE_SIGMA_Q6)
            # Any two sightings lie on a line: the further apart they are, the less that says.
            base_q4 += constants.PAIR_Q4 + ((log_q6(span_dm) + (slowness_q6 >> 1) - _USUAL_PAIR_Q6) >> 2)
            sigma_q6 = (
                _FAR_SPREAD_Q6 if range_q6 else _MIN_SPREAD_Q6 + ((self.deviation_q10 * constants.SPREAD_Q4) >> 8)
            )
            base_q4 += student_t_nll_q4(slowness_q6 - log_q6(self.usual_slowness), sigma_q6)
            base_q4 += (log_q6(sigma_q6) - _START_SPREAD_Q6) >> 2
        else:
            base_q4 += constants.SINGLE_Q4 if self.can_time else constants.LONE_Q4
        at = track * self.stride
        table[at + CHOSEN] = 0
        at += BENEFITS
        for node in range(nodes.count):
            slot = members[node]
            benefit_q4 = 0
            if slot:
                base_q4 += constants.SHARED_Q4
                lane = 2 * node + reverse
                benefit_q4 = (
                    constants.SHARED_Q4 + constants.HIT_Q4 + ((nodes.odds_q4[slot] * constants.ODDS_WEIGHT_Q4) >> 4)
                )
                if nodes.direction[slot]:
                    benefit_q4 += _DIRECTION_Q4
                error_ms = nodes.time_ms[slot] - self.at(track, nodes.x_dm[node])
                benefit_q4 -= student_t_nll_q4(error_ms, self.sigma_ms(track, slot))
                error_q6 = nodes.range_error_q6(lane, slot, slowness_q6) - range_q6
                benefit_q4 -= student_t_nll_q4(error_q6, 4 + ((nodes.sigma_q8[slot] * constants.WIDTH_SIGMA_Q4) >> 4))
                benefit_q4 -= student_t_nll_q4(
                    nodes.level_q4[slot] - nodes.gain_q4[lane] - level_q4, constants.LEVEL_SIGMA_Q4
                )
            table[at] = slot
            table[at + 1] = 0 if nodes.counted[slot] else max(benefit_q4, 0)
            at += 2
        self.base_q4[track] = max(base_q4, 1)

    def update_cost(self, track: int, now_ms: int) -> bool:
        """Add the cost of each node that should have reported the track by now. True if its cost changed."""
        nodes, table = self.nodes, self.table
        row = track * self.stride
        cost_q4 = self.base_q4[track]
        benefits_q4 = 0
        update_ms = NEVER_MS
        time_ms, slowness, x_dm = self.time_ms[track], self.slowness[track], nodes.x_dm
        wait_ms = constants.REPORT_MS + (abs(slowness) >> 2)  # 64 dm / 256
        at = row + BENEFITS - 2
        for node in range(nodes.count):
            at += 2
            if table[at]:
                benefits_q4 += table[at + 1]
                doubt_q4 = nodes.burst_cost_q4(node, table[at])
                if not self.can_time:
                    # At one place nothing lines up by chance, and weak peaks in a row may as well be dense traffic.
                    doubt_q4 >>= 1
                    if not nodes.direction[table[at]]:
                        doubt_q4 += constants.UNPROVEN_Q4 >> nodes.usual_count[node]
                cost_q4 += doubt_q4 + nodes.tail_cost_q4(table[at])
                if nodes.at_once[table[at]]:
                    cost_q4 += nodes.at_once_cost_q4(table[at])
                continue
            due_ms = time_ms + ((slowness * x_dm[node]) >> 8)
            if now_ms < due_ms + wait_ms:
                if due_ms + wait_ms < update_ms:
                    update_ms = due_ms + wait_ms
            elif not nodes.deaf_from_ms[node] <= due_ms <= nodes.deaf_to_ms[node]:
                miss_cost_q4 = (nodes.miss_cost_q4(2 * node + (slowness < 0)) * constants.MISS_WEIGHT_Q4) >> 4
                visible_q4 = (miss_cost_q4 * self.visibility_q4(track, node)) >> 4
                masked_q4 = miss_cost_q4 if miss_cost_q4 < constants.MASKED_Q4 else constants.MASKED_Q4
                cost_q4 += visible_q4 if visible_q4 > masked_q4 else masked_q4
                if not self.span_dm[track]:
                    cost_q4 += (constants.SINGLE_MISS_Q4 * miss_cost_q4) >> 5
        self.update_ms[track] = update_ms
        self.score_q4[track] = benefits_q4 - cost_q4
        changed = table[row + COST] != cost_q4
        table[row + COST] = cost_q4
        return changed

    def visibility_q4(self, track: int, node: int) -> int:
        nodes = self.nodes
        level_q4 = self.level_q4[track] + nodes.gain_q4[2 * node + (self.slowness[track] < 0)]
        return nodes.visibility_q4(node, self.at(track, nodes.x_dm[node]), level_q4)

    def prunable(self, track: int) -> bool:
        return self.score_q4[track] < -_PRUNE_Q4

    def _insert(self, new: int) -> None:
        """Put the new track in place of a worse one that it extends, else in a free row, else of the worst."""
        if self.prunable(new):
            return
        members, table = self._members, self.table
        for track in range(self.count - 1, -1, -1):
            if self.span_dm[track] and self.score_q4[track] <= self.score_q4[new]:
                at = track * self.stride + BENEFITS
                for slot in members:
                    if table[at] and table[at] != slot:
                        break
                    at += 2
                else:
                    self.drop(track)
        place = self.count
        if place < self._capacity:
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
            self.slowness,
            self.span_dm,
            self.base_q4,
            self.update_ms,
            self.level_q4,
            self.score_q4,
        ):
            column[target] = column[source]

    def withdraw(self, node: int, slot: int, gone: bool) -> None:
        """Zero this sighting's benefit to every track. If it is `gone`, its slot will be reused."""
        table = self.table
        for at in range(BENEFITS + 2 * node, self.count * self.stride, self.stride):
            if table[at] == slot:
                table[at + 1] = 0
                if gone:
                    table[at] = 0
