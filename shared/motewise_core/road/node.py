"""A microphone node: band levels and the time go in; packets and a sleep budget come out."""

import struct
from array import array

from motewise_core.components import build
from motewise_core.features.timing import slice_ms
from motewise_core.model import Model
from motewise_core.radio import status, wire
from motewise_core.radio.outbox import Outbox
from motewise_core.radio.service import service_radio
from motewise_core.radio.uplink import open_uplink
from motewise_core.road import records
from motewise_core.ticks import ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motewise_core.radio.service import NodeRadio
    from motewise_core.road.policy import Policy
    from motewise_core.sighting import Sighting

_OUTBOX_SLOTS = 10
_SIGHTING_SLOTS = 24
_DEAD_AFTER_SLICES = 12  # longer than any microphone takes to start
_MIN_SLEEP_MS = 100
_LONG_AGO_MS = 3_600_000


def make_node(model: Model, config: "dict[str, Any]", entropy: bytes) -> "Node":
    """A `Node`, or the kind of one that `config` names."""
    return build(config.get("node_spec", Node), model, config, entropy)


class Node:
    """Call `hear` with each slice, then `talk`, then sleep for `sleep_ms()` if that is not 0.

    `model` is this node's part. `config` has `id`, `key` (hex), `policy_spec` and `settle_ms`.
    `entropy` must be new at every boot.
    """

    def __init__(self, model: Model, config: "dict[str, Any]", entropy: bytes, columns: int = 0) -> None:
        signal = model.meta["signal"]
        self.slice_ms = slice_ms(signal)
        self.faults = 0  # the drivers' wire.FLAG_ bits
        self._settle_ms = config["settle_ms"]
        self._bands = len(signal["band_edges"]) - 1
        self.columns = self._bands + columns  # of a row: the band levels, and any more
        self.follower = None
        if "follower" in model.meta:
            from motewise_core.follower import Follower

            self.follower = Follower(model)
        self.outbox = Outbox(_OUTBOX_SLOTS, max(2 * self.columns, records.MAX_POLICY_BYTES))
        self.sightings = Outbox(_SIGHTING_SLOTS, records.SIGHTING_BYTES + len(model.meta["classes"]))
        self.uplink = open_uplink(config, entropy, self.outbox, model.identity(), self.sightings)
        self.since_sighting_ms = _LONG_AGO_MS
        self._heard_ms = -1
        self._silent_slices = 0
        self._idle_ms = 0
        self.policy: Policy = build(config["policy_spec"])
        self.policy.start_node(self, model)

    def hear(self, levels_q4: array, end_ms: int) -> None:
        """Take the slice that ended at `end_ms`. Allocates nothing."""
        uplink, follower = self.uplink, self.follower
        passed_ms = ticks_diff(end_ms, self._heard_ms) if self._heard_ms >= 0 else self.slice_ms
        if levels_q4[0] <= 0 and max(levels_q4) <= 0:  # no real microphone is this quiet
            # The sound has ended, as a recording does; unless a microphone is only slow to start after a nap.
            while follower and passed_ms < 2 * self.slice_ms and follower.finish():
                self._post_sighting(follower.sighting)
            self._silent_slices = min(self._silent_slices + 1, _DEAD_AFTER_SLICES)
            if self._silent_slices == _DEAD_AFTER_SLICES:
                uplink.status[status.FLAGS] = self.faults | wire.FLAG_DEAD_INPUT
            return
        self._silent_slices = 0
        self._heard_ms = end_ms
        if not 0 <= passed_ms - (self.slice_ms >> 1) <= self.slice_ms:
            self._gap(passed_ms - self.slice_ms if passed_ms > self.slice_ms else wire.MAX_AGE_MS)
        self.since_sighting_ms = min(self.since_sighting_ms + min(abs(passed_ms), _LONG_AGO_MS), _LONG_AGO_MS)

        uplink.status[status.FLAGS] = self.faults
        uplink.status[status.LEVEL_Q4] = levels_q4[self._bands >> 1]
        if follower:
            if follower.hear(levels_q4, end_ms):
                self._post_sighting(follower.sighting)
            uplink.status[status.FLOOR_Q4] = follower.floor_q4
            uplink.status[status.FLAGS] |= follower.flags
        self.policy.hear(levels_q4, end_ms)
        if uplink.mode == wire.MODE_RECORD:
            at = self.outbox.post(records.LEVELS_KIND, end_ms, 2 * self.columns, self.columns > self._bands)
            for band in range(self.columns):
                struct.pack_into("<h", self.outbox.payloads, at + 2 * band, levels_q4[band])

    def _gap(self, deaf_ms: int) -> None:
        if self.follower:
            self.follower.gap(deaf_ms)
        self.policy.gap()

    def _post_sighting(self, sighting: "Sighting") -> None:
        costs_q4 = sighting.class_costs_q4
        payloads = self.sightings.payloads
        urgent = not self.policy.sends_reports  # else it goes with the next report
        size = records.SIGHTING_BYTES + len(costs_q4)
        at = self.sightings.post(records.SIGHTING_KIND | wire.RETAINED, sighting.time_ms, size, urgent)
        struct.pack_into(records.SIGHTING, payloads, at, sighting.odds_q4, sighting.width_ms, sighting.level_q4)
        for index in range(len(costs_q4)):
            payloads[at + records.SIGHTING_BYTES + index] = costs_q4[index]
        self.since_sighting_ms = 0

    def talk(self, radio: "NodeRadio", now_ms: int) -> None:
        """Exchange whatever is due with the head, and obey its (rsv, st)."""
        uplink = self.uplink
        if not service_radio(uplink, radio, now_ms):
            return
        if not self.policy.sends_reports:
            self._idle_ms = uplink.idle_ms
        self.policy.obey(uplink.idle_ms, uplink.state)

    def sleep_ms(self) -> int:
        """How long to sleep now. The microphone's settling time comes on top."""
        uplink = self.uplink
        if uplink.mode:
            return 0
        if self._idle_ms:
            deaf_ms, self._idle_ms = self._idle_ms, 0
            uplink.force_send()  # on waking, so that the head counts on this node again
        else:
            deaf_ms = 0 if self._silent_slices else self.policy.nap_ms()
            deaf_ms = deaf_ms and uplink.rest_ms(deaf_ms)
        asleep_ms = deaf_ms - self._settle_ms
        if asleep_ms < _MIN_SLEEP_MS:
            return 0
        uplink.slept(asleep_ms)
        return asleep_ms
