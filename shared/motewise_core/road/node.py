"""A microphone node: band levels and the time go in; packets and a sleep budget come out."""

import struct
from array import array
from binascii import unhexlify

from motewise_core.features.timing import slice_ms
from motewise_core.model import Model
from motewise_core.radio import wire
from motewise_core.radio.outbox import Outbox
from motewise_core.radio.service import pump
from motewise_core.radio.session import NodeSession, Signer
from motewise_core.radio.uplink import Uplink
from motewise_core.ticks import ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motewise_core.radio.service import NodeRadio

_OUTBOX_SLOTS = 20
_DEAD_AFTER_SLICES = 12  # longer than any microphone takes to start
_MIN_SLEEP_MS = 100
_WATCH_MS = 4000  # how long news of a vehicle elsewhere in the zone keeps this node awake
_OWN_VEHICLE_MS = 12_000


class Node:
    """Call `hear` with each slice, then `talk`, then sleep for `sleep_ms()` if that is not 0.

    `model` is this node's share. `config` has `id`, `key` (hex), `policy` and `settle_ms`.
    `entropy` must be new at every boot.
    """

    def __init__(self, model: Model, config: "dict[str, Any]", entropy: bytes) -> None:
        signal = model.meta["signal"]
        self.slice_ms = slice_ms(signal)
        self.faults = 0  # the drivers' wire.FLAG_ bits
        self._thrifty = config["policy"] == "thrifty"
        self._settle_ms = config["settle_ms"]
        self._bands = len(signal["band_edges"]) - 1
        slot_bytes = 2 * self._bands
        self._follower = self._zone = None
        if "follower" in model.meta:
            from motewise_core.follower import Follower

            self._follower = Follower(model)
        if not self._thrifty:
            from motewise_core.zone.reporter import ZoneReporter

            self._zone = ZoneReporter(model)
            slot_bytes = max(slot_bytes, self._zone.report_bytes)
        self._outbox = Outbox(_OUTBOX_SLOTS, slot_bytes)
        session = NodeSession(Signer(unhexlify(config["key"]), entropy), config["id"])
        self.uplink = Uplink(session, self._outbox, model.identity())
        if self._zone and config["policy"] == "paper":
            self.uplink.every_reply_ms = self._zone.epoch_ms
        self._heard_ms = -1
        self._silent_slices = 0
        self._idle_ms = 0
        self._watch_ms = 0
        self._since_sighting_ms = _OWN_VEHICLE_MS

    def hear(self, levels_q4: array, end_ms: int) -> None:
        """Take the slice that ended at `end_ms`. Allocates nothing."""
        uplink = self.uplink
        if levels_q4[0] <= 0 and max(levels_q4) <= 0:  # no real microphone is this quiet
            self._silent_slices = min(self._silent_slices + 1, _DEAD_AFTER_SLICES)
            if self._silent_slices == _DEAD_AFTER_SLICES:
                uplink.flags = self.faults | wire.FLAG_DEAD_INPUT
            return
        self._silent_slices = 0
        passed_ms = ticks_diff(end_ms, self._heard_ms) if self._heard_ms >= 0 else self.slice_ms
        self._heard_ms = end_ms
        if not 0 <= passed_ms - (self.slice_ms >> 1) <= self.slice_ms:
            self._gap(passed_ms - self.slice_ms if passed_ms > self.slice_ms else wire.MAX_AGE_MS)
        if self._watch_ms > 0:
            self._watch_ms -= self.slice_ms
        if self._since_sighting_ms < _OWN_VEHICLE_MS:
            self._since_sighting_ms += abs(passed_ms)

        uplink.flags = self.faults
        uplink.level_q4 = levels_q4[self._bands >> 1]
        follower = self._follower
        if follower:
            if follower.hear(levels_q4, end_ms):
                self._post_sighting(follower.sighting)
            uplink.floor_q4 = follower.floor_q4
            if follower.sustained:
                uplink.flags |= wire.FLAG_SUSTAINED
        if self._zone:
            self._zone.hear(levels_q4, end_ms, self._outbox)
        if uplink.mode == wire.MODE_RECORD:
            at = self._outbox.post(wire.RECORD_LEVELS, end_ms, 2 * self._bands, False)
            for band in range(self._bands):
                struct.pack_into("<h", self._outbox.payloads, at + 2 * band, levels_q4[band])

    def _gap(self, deaf_ms: int) -> None:
        if self._follower:
            self._follower.gap(deaf_ms)
        if self._zone:
            self._zone.gap()

    def _post_sighting(self, sighting: "Any") -> None:
        costs_q4 = sighting.class_costs_q4
        payloads = self._outbox.payloads
        # The other policies send a report every epoch, which the sighting can ride on.
        at = self._outbox.post(
            wire.RECORD_SIGHTING, sighting.time_ms, wire.SIGHTING_BYTES + len(costs_q4), self._thrifty
        )
        struct.pack_into(wire.SIGHTING, payloads, at, sighting.odds_q4, sighting.width_ms, sighting.level_q4)
        for index in range(len(costs_q4)):
            payloads[at + wire.SIGHTING_BYTES + index] = costs_q4[index]
        self._since_sighting_ms = 0

    def talk(self, radio: "NodeRadio", now_ms: int) -> None:
        """Exchange whatever is due with the head, and obey its (rsv, st)."""
        uplink = self.uplink
        if not pump(uplink, radio, now_ms):
            return
        if self._zone:
            self._zone.obey(uplink.idle_ms, uplink.state)
            return
        self._idle_ms = uplink.idle_ms
        if uplink.state and self._since_sighting_ms >= _OWN_VEHICLE_MS:
            self._watch_ms = _WATCH_MS

    def sleep_ms(self) -> int:
        """How long to sleep now. The microphone's settling time comes on top."""
        uplink = self.uplink
        if not self._thrifty or uplink.mode:
            return 0
        if self._idle_ms:
            deaf_ms, self._idle_ms = self._idle_ms, 0
            uplink.hail()  # on waking, so that the head counts on this node again
        elif self._follower and not (self._watch_ms > 0 or self._silent_slices):
            deaf_ms = self._follower.nap_ms()
            if deaf_ms and uplink.busy():
                return 0
        else:
            return 0
        asleep_ms = deaf_ms - self._settle_ms
        if asleep_ms < _MIN_SLEEP_MS:
            return 0
        uplink.slept(asleep_ms)
        return asleep_ms
