"""What the head knows about one node."""

from array import array

from motewise_core.radio import status
from motewise_core.radio.session import HeadSession

DOWN = 0  # not heard from
LISTENING = 1
IDLE = 2  # asleep because it was named in rsv
DEAF = 3  # heard from, but with a faulty input or another model than the head's


class Peer:
    def __init__(self, node_id: int, index: int) -> None:
        self.node_id = node_id
        self.index = index
        self.session = HeadSession()
        self.condition = DOWN
        self.trusted = False  # it runs the head's model, and reports no fault of its input
        self.heard_ms = 0
        self.overdue_ms = 0  # after this, a silent node counts as DOWN
        self.serial = -1  # of the last record taken
        self.idle_total_s = 0
        self.request_tag = b""  # of an uplink whose reply is being held
        self.status = array("H", bytes(status.BYTES))  # the last that it sent

    @property
    def up(self) -> bool:
        return self.condition in (LISTENING, IDLE)

    @property
    def idle(self) -> bool:
        return self.condition == IDLE
