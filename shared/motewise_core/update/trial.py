"""A node on trial holds an old and a new version, and swaps between them until the head accepts one.

So the head's own switch is the one step that decides an update, and the nodes follow it with no host.
"""

from motewise_core.radio import wire
from motewise_core.ticks import ticks_add, ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.radio.uplink import Uplink

KEEP = 1
SWAP = 2

PATIENCE_MS = 120_000  # in a version that the head does not accept or answer
_HASTE_MS = 8000  # the same while an update is on, when a head that falls silent has probably switched
_SETTLE_MS = 60_000  # accepted for this long with no update on, a version is kept
_READ = -1


class Trial:
    def __init__(self, is_new: bool, now_ms: int) -> None:
        self._is_new = is_new
        self._has_stepped = self._was_accepted = False
        self._swap_ms = self._keep_ms = ticks_add(now_ms, PATIENCE_MS)

    def step(self, uplink: "Uplink", now_ms: int) -> int:
        """KEEP the running version, SWAP to the other, or 0."""
        orders = uplink.orders if self._has_stepped else uplink.orders or _READ  # 0 may mean no reply yet
        self._has_stepped = True
        uplink.orders = _READ
        if orders == _READ:
            pass
        elif orders & wire.CALLED or orders == wire.MODE_SETTLE:
            return KEEP
        elif orders & wire.DISOWNED:
            if self._is_new or self._was_accepted:  # or else the new version may just have crashed
                return SWAP
        else:
            is_updating = orders == wire.MODE_UPDATE
            if is_updating or not self._was_accepted:
                self._keep_ms = ticks_add(now_ms, _SETTLE_MS)
            elif ticks_diff(now_ms, self._keep_ms) >= 0:
                return KEEP
            self._was_accepted = True
            self._swap_ms = ticks_add(now_ms, _HASTE_MS if is_updating else PATIENCE_MS)
        is_lost = not (self._was_accepted and uplink.linked)
        return SWAP if is_lost and ticks_diff(now_ms, self._swap_ms) >= 0 else 0
