"""A flow-meter node: pulse counts and the time go in; packets with uses and leaks come out."""

import struct

from motewise_core.flow import record
from motewise_core.flow.recogniser import LEAK_MARGIN, MAX_FLOW, REST_MS, Recogniser
from motewise_core.radio import status
from motewise_core.radio.outbox import Outbox
from motewise_core.radio.uplink import open_uplink
from motewise_core.ticks import ticks_add, ticks_diff
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from motewise_core.model import Model

_OUTBOX_SLOTS = const(60)  # the head detects a duplicate among the last 64
_RECORD_BYTES = struct.calcsize(record.LAYOUT)
_MAX_LATE_STEPS = const(600)


class Meter:
    """Splits the flow into uses, classifies them, and detects leaks. Allocates nothing.

    `report(start_ms, duration_ms, volume_ml, class index, confidence, leak)` gets each use once it is over.
    Flow that has not stopped for the model's `leak_ms` is reported as a leak, then again each `leak_ms` and when it
    stops, each time with the water since the last report that was not in a use.
    """

    def __init__(self, model: "Model", report: "Callable[[int, int, int, int, int, int], None]") -> None:
        rules = model.meta["events"]
        self.step_ms = rules["step_ms"]
        self._gap_steps = rules["gap_ms"] // self.step_ms
        self._min_readings = rules["fewest"]
        self._leak_steps = rules["leak_ms"] // self.step_ms
        self._rest_steps = max(REST_MS // self.step_ms, self._gap_steps)
        self._recogniser = Recogniser(model)
        self._report = report

        # The open use: its steps with flow, its steps without since the last of those, and its extent.
        self._readings = self._paused = self._start_ms = self._end_ms = self._volume_ml = 0
        # The stretch since the water last stopped, or since the last report of a leak.
        self._wet_steps = self._dry_steps = self._wet_since_ms = self._wet_until_ms = self._unreported_ml = 0
        self._block_flow = 0
        self._min_flow = MAX_FLOW  # the lowest mean over `_rest_steps`
        self._leak_flow = -1  # not leaking

    def step(self, flow: int, volume_ml: int, start_ms: int, end_ms: int) -> None:
        """Take the mean flow, on the model's scale, and the volume of one step."""
        leak = self._leak_flow
        if flow and leak < 0:
            self._use(flow, volume_ml, start_ms, end_ms)
        elif flow > leak + (leak >> 2) + LEAK_MARGIN:  # over a quarter more than the leak: a use on top of it
            self._use(flow - leak, volume_ml - volume_ml * ((leak << 8) // flow) // 256, start_ms, end_ms)
        elif self._readings:
            self._paused += 1
            if self._paused >= self._gap_steps:
                self._close(self._readings >= self._min_readings)
        if flow or self._wet_steps or leak >= 0:
            self._track_leak(flow, volume_ml, start_ms, end_ms)

    def _use(self, flow: int, volume_ml: int, start_ms: int, end_ms: int) -> None:
        if not self._readings:
            self._start_ms = start_ms
        while self._paused:  # a pause is part of the use only once the flow comes back
            self._paused -= 1
            self._recogniser.take(0)
        self._recogniser.take(flow)
        self._readings += 1
        self._volume_ml += volume_ml
        self._end_ms = end_ms

    def _close(self, is_use: bool) -> None:
        index = self._recogniser.finish()
        if is_use:
            duration_ms = ticks_diff(self._end_ms, self._start_ms)
            self._report(self._start_ms, duration_ms, self._volume_ml, index, self._recogniser.confidence, 0)
            self._unreported_ml -= self._volume_ml
        self._readings = self._paused = self._volume_ml = 0

    def _track_leak(self, flow: int, volume_ml: int, start_ms: int, end_ms: int) -> None:
        if not self._wet_steps:
            self._wet_since_ms = self._wet_until_ms = start_ms
        self._wet_steps += 1
        self._unreported_ml += volume_ml
        self._block_flow += flow
        if self._wet_steps % self._rest_steps == 0:
            self._min_flow = min(self._min_flow, self._block_flow // self._rest_steps)
            self._block_flow = 0
        self._dry_steps = 0 if flow else self._dry_steps + 1
        if self._dry_steps >= self._rest_steps:
            self._end_stretch(self._leak_flow >= 0)
            self._leak_flow = -1
        elif flow:
            self._wet_until_ms = end_ms
            if self._wet_steps >= self._leak_steps:
                if self._readings and self._wet_steps <= 2 * ticks_diff(end_ms, self._start_ms) // self.step_ms:
                    self._close(False)  # what looked like one long use was the leak
                self._leak_flow = self._min_flow
                self._end_stretch(True)

    def _end_stretch(self, is_leak: bool) -> None:
        duration_ms = ticks_diff(self._wet_until_ms, self._wet_since_ms)
        if is_leak and duration_ms:
            self._report(self._wet_since_ms, duration_ms, self._unreported_ml - self._volume_ml, -1, 100, 1)
        self._unreported_ml = self._volume_ml  # of a use that is still open
        self._wet_steps = self._block_flow = 0
        self._min_flow = MAX_FLOW


class FlowNode:
    """Call `count` every `slice_ms`, and `service_radio` with its `uplink`.

    `config` has `id`, `key` (hex), `pulse_ul` (a pulse's volume), `pulse_flow_q8` (the flow of one pulse a step, on
    the model's scale) and `max_pulses` (in a step; more cannot be water). `entropy` must be new at every boot.
    """

    def __init__(self, model: "Model", config: "dict[str, Any]", entropy: bytes, now_ms: int) -> None:
        self.meter = Meter(model, self._post)
        self.slice_ms = self.meter.step_ms
        self.faults = 0  # the drivers' wire.FLAG_ bits
        self._outbox = Outbox(_OUTBOX_SLOTS, _RECORD_BYTES)
        self.uplink = open_uplink(config, entropy, self._outbox, model.identity())
        self.uplink.confirm = True
        self._pulse_ul = config["pulse_ul"]
        self._pulse_flow_q8 = config["pulse_flow_q8"]
        self._max_pulses = config["max_pulses"]
        self._remainder_ul = 0
        self._counted_ms = now_ms

    def count(self, pulses: int, now_ms: int) -> bool:
        """Take the pulses since the last call, spread evenly if it is late. False if they cannot be water."""
        self.uplink.status[status.FLAGS] = self.faults
        step_ms = self.slice_ms
        left_ms = max(1, ticks_diff(now_ms, self._counted_ms))
        steps = min(max(1, (left_ms + (step_ms >> 1)) // step_ms), _MAX_LATE_STEPS)
        possible = pulses // steps <= self._max_pulses
        pulses = pulses if possible else 0
        while steps:
            part, part_ms = pulses // steps, max(1, left_ms // steps)
            flow = min((part * self._pulse_flow_q8 + 128) >> 8, MAX_FLOW)
            flow = min((flow * step_ms + part_ms - 1) // part_ms, MAX_FLOW)
            self._remainder_ul += part * self._pulse_ul
            start_ms, self._counted_ms = self._counted_ms, ticks_add(self._counted_ms, part_ms)
            self.meter.step(flow, self._remainder_ul // 1000, start_ms, self._counted_ms)
            self._remainder_ul %= 1000
            pulses -= part
            left_ms -= part_ms
            steps -= 1
        return possible

    def _post(self, start_ms: int, duration_ms: int, volume_ml: int, index: int, confidence: int, leak: int) -> None:
        at = self._outbox.post(record.KIND, start_ms, _RECORD_BYTES)
        struct.pack_into(record.LAYOUT, self._outbox.payloads, at, duration_ms, volume_ml, index, confidence, leak)
