"""Millisecond times that wrap at 2^30, as a board's do. No step here makes a chip allocate."""

TICKS_MASK = 0x3FFFFFFF
_HALF = 0x1FFFFFFF


def ticks_diff(later_ms: int, earlier_ms: int) -> int:
    """Signed distance between two times that are under 6.2 days apart."""
    apart_ms = (later_ms - earlier_ms) & TICKS_MASK
    return apart_ms - TICKS_MASK - 1 if apart_ms > _HALF else apart_ms


def ticks_add(time_ms: int, delta_ms: int) -> int:
    if delta_ms > 0:
        time_ms = time_ms - TICKS_MASK - 1
    return (time_ms + delta_ms) & TICKS_MASK
