"""Listening leaves the heap alone, so a node never pauses to collect while it should be reading audio."""

import json

import numpy as np

from motewise.cluster import choose_methods, node_config, settings_json
from motewise.road import load_road_model
from motewise.road.starter import starter_model
from motewise.spectrum import band_levels, default_signal
from motewise.synth import street as street_site
from tests.core.kernels.sounds import SLICE, extreme_slices, to_words
from tools.benchmark.kernels import ULAB_ALLOCATION
from tools.targets.ports import run_unix, run_wasm

SCRIPT = """
import gc, json, os
from array import array
from motewise_core.features import front_end
from motewise_core.model import read_model
from motewise_core.road.node import Node
from motewise_core.ticks import ticks_add

def listen(node, engine, source):
    words, levels_q4 = array("i", range(2048)), array("h", range(24))
    now_ms = (1 << 30) - 20_000  # the ticks wrap on the way
    gc.disable()
    before = gc.mem_alloc()
    while source.readinto(words if engine else levels_q4):
        now_ms = ticks_add(now_ms, 128)
        if engine:
            engine.analyse(words, levels_q4)
        node.hear(levels_q4, now_ms)
    allocated = gc.mem_alloc() - before
    print(json.dumps([allocated, node.uplink.busy()]))

model = read_model(open("model", "rb"), os.stat("model")[6])
listen(Node(model, json.load(open("config")), bytes(16)), {engine}, open("input", "rb"))
"""


def street():
    """Three passes, and then the worst that a microphone can send."""
    rng = np.random.default_rng(0)
    times_s = np.arange(300 * SLICE) / 16000
    passes = rng.normal(size=len(times_s)) * (0.001 + 0.03 / np.hypot(1, (times_s % 13 - 7) / 0.5))
    return np.concatenate([to_words(passes), *extreme_slices(rng)]).astype(np.int32)


def listen(run, engine, source):
    config = settings_json(
        node_config(1, bytes(16), choose_methods(load_road_model("starter"), street_site()), 0)
    ).encode()
    files = {"model": starter_model().for_node(1).to_bytes(), "config": config, "input": source.tobytes()}
    allocated, has_news = json.loads(run(SCRIPT.format(engine=engine), files))
    assert has_news
    return allocated


def test_a_node_allocates_nothing_with_viper():
    assert listen(run_unix, 'front_end(model.meta["signal"])', street()) == 0


def test_a_node_makes_no_long_integer_on_a_32_bit_interpreter():
    assert listen(run_wasm, "None", band_levels(street(), default_signal())) == 0


def test_ulab_allocates_nothing():
    assert float(run_wasm(ULAB_ALLOCATION)) == 0
