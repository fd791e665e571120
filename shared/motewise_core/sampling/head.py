"""The head of sampling nodes: it times the rounds, and journals a row or a fused value for each."""

import struct

from motewise_core.radio.application import Application
from motewise_core.readings import MISSING, ReadingsFuser
from motewise_core.sampling import record
from motewise_core.store.gateway import Gateway
from motewise_core.ticks import ticks_add, ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motewise_core.model import Model
    from motewise_core.radio.peer import Peer

_FIRST_ROUND_MS = 90_000  # after boot, at the latest: by then every node's heartbeat has fetched its time
_MAX_KEPT_ROUND_MS = 600_000  # over a longer one, sleeping nodes' clocks would drift apart
_SAVE_EACH_MS = 30_000  # closer rows wait for the gateway's next save, which spares the flash
_IN_STEP = b"rounds"  # the journal's state once there has been a row


class Rounds(Application):
    """A round ends when every node has reported, or when no sample can belong to it any more.

    The nodes keep their rounds while the head reboots, and it takes them up again from the first sample that comes.
    """

    idle_means_asleep = False
    sink: "Any"  # a Gateway

    def __init__(self, model: "Model", config: "dict[str, Any]", peers: "list[Peer]", sink: "Any", now_ms: int) -> None:
        super().__init__(model, config, peers, sink, now_ms)
        self._every_ms = config["every_ms"]
        self._tag = config["row_tag"]
        self._tolerance_ms = record.tolerance_ms(self._every_ms)
        first_ms = ticks_add(now_ms, min(self._every_ms >> 1, _FIRST_ROUND_MS))
        is_in_step = sink.journal.state == _IN_STEP and self._every_ms <= _MAX_KEPT_ROUND_MS
        self._round_ms = -1 if is_in_step else first_ms
        self._payloads: list[bytes | None] = [None] * len(peers)

    def take(self, peer: "Peer", kind: int, time_ms: int, payload: bytes, now_ms: int) -> bool:
        if self._round_ms < 0:
            self._round_ms = time_ms
        while ticks_diff(time_ms, self._round_ms) >= self._tolerance_ms:
            self._end_round()
        if kind == record.KIND and ticks_diff(self._round_ms, time_ms) <= self._tolerance_ms:
            self._payloads[peer.index] = payload if peer.trusted else b""
        return True

    def rsv_ms(self, peer: "Peer", now_ms: int) -> int:
        if self._round_ms < 0:
            return 0
        return ticks_diff(self._round_ms, now_ms) % self._every_ms or self._every_ms

    def wait_ms(self, now_ms: int) -> int:
        if self._round_ms < 0:
            return -1
        return max(0, self._tolerance_ms - ticks_diff(now_ms, self._round_ms)) if None in self._payloads else 0

    def tick(self, now_ms: int) -> bool:
        if not self.wait_ms(now_ms):
            self._end_round()
        return False

    def _end_round(self) -> None:
        values = b"".join([payload for payload in self._payloads if payload])
        if values:
            self.add_row(self._round_ms, values)
            self.sink.journal.state = _IN_STEP
            if self._every_ms >= _SAVE_EACH_MS:
                self.sink.journal.save()
        self._payloads = [None] * len(self.peers)
        self._round_ms = ticks_add(self._round_ms, self._every_ms)

    def add_row(self, round_ms: int, values: bytes) -> None:
        # A signal's strength is the mean over the round that has ended, so it is dated at the middle of that.
        time_ms = ticks_add(round_ms, -(self._every_ms >> 1)) if self._tag == record.SIGNAL_TAG else round_ms
        self.sink.journal.add(self._tag, time_ms, values)


class FusedRounds(Rounds):
    """A channel is an input of the model."""

    def __init__(self, model: "Model", config: "dict[str, Any]", peers: "list[Peer]", sink: "Any", now_ms: int) -> None:
        super().__init__(model, config, peers, sink, now_ms)
        self._fuser = ReadingsFuser(model)
        self._started = False
        self._gives_class = bool(model.meta["fuse"]["classes"])

    def add_row(self, round_ms: int, values: bytes) -> None:
        fuser = self._fuser
        for channel in range(len(fuser.readings)):
            fuser.encode(channel, None)
        for at in range(0, len(values), record.VALUE_BYTES):
            fuser.encode(*struct.unpack_from(record.VALUE, values, at))
        # Empty rounds before the first reading would start the recent means at those of training.
        self._started = self._started or max(fuser.readings) > MISSING
        index = fuser.run() if self._started else 0
        if self._gives_class:
            tag, body = record.FUSED_CLASS_TAG, struct.pack(record.FUSED_CLASS, fuser.usable, index)
        else:
            tag, body = record.FUSED_NUMBER_TAG, struct.pack(record.FUSED_NUMBER, fuser.usable, fuser.number())
        self.sink.journal.add(tag, round_ms, body)


class RowGateway(Gateway):
    application = Rounds


class FusingGateway(Gateway):
    application = FusedRounds
