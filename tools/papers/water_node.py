"""Plays a flow trace as pulses to the flow-meter node on MicroPython's unix port."""

import json
from typing import NamedTuple

import numpy as np

from motewise.events import Event, Trace, make_trace
from motewise.sensors.flow import flow_config
from motewise.virtual.pulses import TracePlayer
from motewise_core.model import Model
from tools.targets.ports import run_unix

HEAP = "128k"
_REST_S = 70  # longer than the node remembers
_SCRIPT = """
import gc, json, os
from array import array
from motewise_core.flow.node import FlowNode
from motewise_core.model import read_model
from motewise_core.ticks import ticks_add, ticks_diff

class Printing(FlowNode):
    def _post(self, start_ms, *facts):
        super()._post(start_ms, *facts)
        print(step + 1 - ticks_diff(now_ms, start_ms) // self.slice_ms, *facts)

with open("model.bin", "rb") as stream:
    model = read_model(stream, os.stat("model.bin")[6])
step = now_ms = most = 0
node = Printing(model, json.load(open("config.json")), bytes(16), now_ms)
counts = array("h", bytes(512))
gc.collect()
least = gc.mem_alloc()
with open("pulses.bin", "rb") as stream:
    while size := stream.readinto(counts):
        for at in range(size // 2):
            now_ms = ticks_add(now_ms, node.slice_ms)
            node.count(counts[at], now_ms)
            step += 1
        if step % 16384 == 0:
            gc.collect()
            most = max(most, gc.mem_alloc())
print(least, most)
"""


class Played(NamedTuple):
    records: np.ndarray  # rows of first step, duration_ms, volume_ml, class, confidence, leak
    heap_bytes: tuple[int, int]  # in use at the start, and the most seen later


def play(model: Model, pulses: np.ndarray, pulses_per_litre: float) -> Played:
    """`pulses` has a count for each of the model's steps."""
    files = {
        "model.bin": model.for_node(1).to_bytes(),
        "config.json": json.dumps(flow_config(1, bytes(16), pulses_per_litre, model)).encode(),
        "pulses.bin": pulses.astype("<i2").tobytes(),
    }
    *lines, heap = run_unix(_SCRIPT, files, heap=HEAP).decode().splitlines()
    least, most = map(int, heap.split())
    return Played(np.array([line.split() for line in lines], int).reshape(-1, 6), (least, most))


def without_long_rests(trace: Trace) -> Trace:
    """The same uses in a fraction of the time."""
    wet = trace.flows_ml_s > 0
    apart_s = np.minimum(np.diff(trace.times_s[wet], prepend=trace.times_s[wet][0]), _REST_S)
    times_s = np.cumsum(apart_s)
    rests_s = times_s[apart_s == _REST_S] - _REST_S / 2
    return make_trace(np.append(times_s, rests_s), np.append(trace.flows_ml_s[wet], 0 * rests_s))


def metered(trace: Trace, pulses_per_litre: float, late_s: float = 0) -> Trace:
    """What a pulse meter makes of the water, if it is read `late_s` after each of the trace's seconds."""
    edges_s = np.arange(-1, trace.times_s[-1] - trace.times_s[0] + _REST_S) + late_s
    pulses = np.diff(TracePlayer(trace, pulses_per_litre).pulses(np.maximum(edges_s, 0)))
    return make_trace(trace.times_s[0] + edges_s[:-1], pulses * 1000 / pulses_per_litre)


def node_answers(model: Model, readings: Trace, uses: list[Event], pulses_per_litre: float) -> np.ndarray:
    """The node's (class, volume_ml) for each of `uses`, or -1 where it has none. `readings` are from `metered`."""
    records = play(model, np.rint(readings.flows_ml_s * pulses_per_litre / 1000), pulses_per_litre).records
    records = records[records[:, 5] == 0]
    starts_s, wanted_s = readings.times_s[records[:, 0]], np.array([use.start_s for use in uses])
    nearest = np.minimum(np.searchsorted(starts_s, wanted_s - 2), len(records) - 1)
    return np.where(np.abs(starts_s[nearest] - wanted_s)[:, None] <= 2, records[nearest][:, [3, 2]], -1)
