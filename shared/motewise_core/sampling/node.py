"""Nodes that send one record a round. Each reply's rsv is the time to the next round, which keeps them in step."""

import struct
from binascii import unhexlify

from motewise_core.radio import status, wire
from motewise_core.radio.outbox import Outbox
from motewise_core.radio.uplink import open_uplink
from motewise_core.sampling import record
from motewise_core.ticks import ticks_add, ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

BEACON_FRAMES = 4  # in a round
_LARGEST_VALUE = 3e38  # that a float32 holds


class Sampler:
    """Call `step` within the time that it returns, and `service_radio` with `uplink` whenever it `may_send`.

    `config` has `id`, `key` (hex), `every_ms`, `channels`, and `slot_ms`: how long after a sample it is sent, so that
    the nodes take turns. `entropy` must be new at every boot.
    """

    def __init__(self, config: "dict[str, Any]", entropy: bytes, identity: int, now_ms: int) -> None:
        self.slice_ms = config["every_ms"]
        self.faults = 0  # the drivers' wire.FLAG_ bits
        self._input_faults = 0
        self._channels = bytes(config["channels"])
        self._slot_ms = config["slot_ms"]
        self._outbox = Outbox(1, record.VALUE_BYTES * len(self._channels))  # a later round has no use for a sample
        self.uplink = open_uplink(config, entropy, self._outbox, identity)
        self.uplink.confirm = True  # the clock drifts in light sleep, and a head that reboots has new rounds
        self._sampled_ms = self._due_ms = now_ms

    def sample(self) -> "Sequence[float]":
        """A value for each channel."""
        return ()

    def step(self, now_ms: int) -> int:
        if ticks_diff(now_ms, self._due_ms) >= 0:
            self._sampled_ms = now_ms
            self._schedule(self._due_ms, now_ms)
            values = self.sample()
            at = self._outbox.post(record.KIND, now_ms, record.VALUE_BYTES * len(values))
            for index, value in enumerate(values):
                place = at + record.VALUE_BYTES * index
                struct.pack_into(record.VALUE, self._outbox.payloads, place, self._channels[index], value)
        self.uplink.status[status.FLAGS] = self.faults | self._input_faults
        until_ms = self._due_ms if self.may_send(now_ms) else ticks_add(self._sampled_ms, self._slot_ms)
        return ticks_diff(until_ms, now_ms)

    def may_send(self, now_ms: int) -> bool:
        return ticks_diff(now_ms, self._sampled_ms) >= self._slot_ms

    def replied(self, now_ms: int) -> None:
        if self.uplink.idle_ms:
            self._schedule(ticks_add(now_ms, self.uplink.idle_ms - self.slice_ms), now_ms)

    def _schedule(self, round_ms: int, now_ms: int) -> None:
        """Wait for the first round from `round_ms` on that has no sample and can still take one."""
        tolerance_ms = record.tolerance_ms(self.slice_ms)
        while ticks_diff(round_ms, self._sampled_ms) < tolerance_ms or ticks_diff(now_ms, round_ms) >= tolerance_ms:
            round_ms = ticks_add(round_ms, self.slice_ms)
        self._due_ms = round_ms


class ReadingsNode(Sampler):
    """Each of `sources` gives its channel's reading. Anything but a finite number is a missing one."""

    def __init__(
        self,
        config: "dict[str, Any]",
        entropy: bytes,
        identity: int,
        now_ms: int,
        sources: "Sequence[Callable[[], Any]]",
    ) -> None:
        super().__init__(config, entropy, identity, now_ms)
        self._sources = sources

    def sample(self) -> "Sequence[float]":
        values, missing = [], 0
        for source in self._sources:
            value = source()
            if not (isinstance(value, (int, float, bool)) and abs(value) < _LARGEST_VALUE):
                value = record.MISSING
                missing += 1
            values.append(value)
        self._input_faults = wire.FLAG_MISSING_READING if missing else 0
        return values


class Receiver(Sampler):
    """Reports the mean strength of the beacon's frames since the last round. `config["beacon"]` is that frame."""

    def __init__(self, config: "dict[str, Any]", entropy: bytes, identity: int, now_ms: int) -> None:
        super().__init__(config, entropy, identity, now_ms)
        self._beacon = unhexlify(config["beacon"])
        self._frames = self._total_dbm = 0

    def overhear(self, packet: bytes, rssi_dbm: int) -> None:
        if packet == self._beacon:
            self._frames += 1
            self._total_dbm += rssi_dbm

    def sample(self) -> "Sequence[float]":
        level_dbm = self._total_dbm / self._frames if self._frames else record.MISSING
        self._frames = self._total_dbm = 0
        return (level_dbm,)


class Beacon(Sampler):
    """Gives `broadcast` its frame at even steps through each round. Its records are empty, and fetch rsv."""

    def __init__(
        self, config: "dict[str, Any]", entropy: bytes, identity: int, now_ms: int, broadcast: "Callable[[bytes], Any]"
    ) -> None:
        super().__init__(config, entropy, identity, now_ms)
        self._beacon = unhexlify(config["beacon"])
        self._broadcast = broadcast
        self._frames = 0

    def sample(self) -> "Sequence[float]":
        self._frames = 0
        return ()

    def step(self, now_ms: int) -> int:
        wait_ms = super().step(now_ms)
        if self._frames == BEACON_FRAMES:
            return wait_ms
        after_ms = (2 * self._frames + 1) * self.slice_ms // (2 * BEACON_FRAMES)
        left_ms = after_ms - ticks_diff(now_ms, self._sampled_ms)
        if left_ms <= 0:
            self._frames += 1
            self._broadcast(self._beacon)
        return min(wait_ms, max(0, left_ms))
