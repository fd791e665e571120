"""What the head knows about one node."""

from array import array

from motewise_core.radio import status
from motewise_core.radio.session import HeadSession

DOWN = 0  # not heard from
LISTENING = 1
IDLE = 2  # asleep because it was named in rsv
DEAF = 3  # heard from, but with a faulty input or another model than the head's

# Indices into `Peer.serials`.
TAKEN = 0  # of the last ordinary record
RETAINED_TAKEN = 1
RETAINED_POSTED = 2  # the newest, as of its last status


class Peer:
    def __init__(self, node_id: int, index: int) -> None:
        self.node_id = node_id
        self.index = index
        self.session = HeadSession()
        self.condition = DOWN
        self.trusted = False  # it runs the head's model, and reports no fault of its input
        self.heard_ms = 0
        self.overdue_ms = 0  # after this, a silent node counts as DOWN
        self.serials = array("i", (-1, -1, -1))  # as indexed above; -1 if none yet
        self.boot_id = -1  # this and the next two are from its last wire.CLOCK
        self.clock_offset_ms = 0  # its ticks less the head's
        self.whole_since_ms = 0  # since when it has listened, and has retained every record
        self.idle_total_s = 0
        self.request_tag = b""  # of an uplink whose reply is being held
        self.status = array("H", bytes(status.BYTES))  # the last that it sent

    @property
    def up(self) -> bool:
        return self.condition in (LISTENING, IDLE)

    @property
    def caught_up(self) -> bool:
        """It has joined, and has sent the records that it then had."""
        return self.boot_id >= 0 and (self.serials[RETAINED_TAKEN] - self.serials[RETAINED_POSTED]) & 0x8000 == 0

    @property
    def idle(self) -> bool:
        return self.condition == IDLE
