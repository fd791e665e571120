"""Decides whether the last few minutes were counted well, and if not, why.

Occupancy is the passes' summed peak widths over the time that they came in. It is about the chance that a node hears
two vehicles as one, and the more nodes there are, the more of it the tracker can bear. Slow traffic counts
for more in proportion, as it also brakes and stops, which no straight track follows.
"""

from motewise_core.radio.wire import FLAG_DISTANT, FLAG_WEATHER
from motewise_core.road import records
from motewise_core.tracker import DECAY_MS, DOUBTS, OTHERS, PASSES, PERIODS, STRAYS, WIDTHS
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# By the number of nodes that are up, from 0. The last holds for any more.
_MAX_OCCUPANCY_Q10 = b"\xff\x12\x1d\x3e\x5c\x70\x90"  # 1.8%, 2.8%, 6%, 9%, 11% and 14%
_ENOUGH_NODES = const(4)
_CHECKED_NODES = const(3)  # a line through this many is no chance
_SPARE_WIDTHS_Q8 = const(2 << 8)  # a few vehicles close together prove nothing
_FREE_WIDTH_Q8 = const(128)  # of the mean peak, in seconds: traffic 6 m away at 43 km/h
_QUEUE_WIDTH_Q8 = const(184)  # the same at 30 km/h
_CRAWL_WIDTH_Q8 = const(256)  # and at 22 km/h


def find_cause(recent_q8: "Sequence[int]", nodes: int, flags: int, cause: int) -> int:
    """From the tracker's `recent_q8`, and the flags that most of the listening nodes have. `cause` is the last one."""
    passes_q8, widths_q8 = recent_q8[PASSES], recent_q8[WIDTHS]
    # A mark ends at 3/4 of the limit that started it.
    limit_q2 = 3 if cause else 4
    is_checked = nodes >= _CHECKED_NODES
    others_q8 = recent_q8[OTHERS]
    doubts_q8 = recent_q8[DOUBTS] + recent_q8[STRAYS] + (others_q8 >> 2)
    width_q8 = (widths_q8 << 8) // (passes_q8 + 1)
    # Slow vehicles are quiet, so there a stray sighting is more often a vehicle that was missed.
    is_slow = width_q8 > _QUEUE_WIDTH_Q8
    halvings = is_slow + (width_q8 > _CRAWL_WIDTH_Q8)
    bearable_q8 = (passes_q8 // 3 + 1536) >> halvings if is_checked else passes_q8 // 6 + 256
    if 4 * doubts_q8 > limit_q2 * bearable_q8:
        if flags & FLAG_WEATHER:
            return records.WEATHER
        if flags & FLAG_DISTANT or others_q8 > passes_q8 // 4 + 256 or (is_checked and not is_slow):
            return cause if cause == records.WEATHER else records.OTHER_TRAFFIC
        return cause or (records.QUEUE if is_checked else records.TOO_FEW_NODES)
    if flags & FLAG_DISTANT and not is_checked:
        return records.OTHER_TRAFFIC
    occupancy_q10 = ((widths_q8 - _SPARE_WIDTHS_Q8) << 12) // (limit_q2 * (recent_q8[PERIODS] + 1) * (DECAY_MS // 1000))
    occupancy_q10 = occupancy_q10 * max(width_q8, _FREE_WIDTH_Q8) // _FREE_WIDTH_Q8
    if occupancy_q10 <= _MAX_OCCUPANCY_Q10[min(nodes, len(_MAX_OCCUPANCY_Q10) - 1)]:
        return records.RELIABLE
    if occupancy_q10 <= _MAX_OCCUPANCY_Q10[_ENOUGH_NODES]:
        return records.TOO_FEW_NODES
    return records.QUEUE if is_slow else records.DENSE
