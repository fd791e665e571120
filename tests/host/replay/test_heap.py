import numpy as np
import pytest

from motewise.cluster import choose_methods
from motewise.recording import open_recording
from tools.targets.ports import run_unix

# The real node, front end to outbox, with a radio that is never asked: only sealing a packet may allocate.
LISTEN = """
import gc, os
from array import array
from binascii import crc32
from motewise_core.features import front_end
from motewise_core.model import read_model
from motewise_core.road.node import Node
words = array("i", range(2048))
model = read_model(open("model", "rb"), os.stat("model")[6], words)
front = front_end(model.meta["signal"], scratch=words)
node = Node(model, {"id": 1, "key": "00" * 16, "policy_spec": %r, "settle_ms": 256}, b"boot")
def listen(audio, words, levels):
    now_ms = 0
    gc.collect()
    gc.disable()
    before = gc.mem_alloc()
    while audio.readinto(words):
        now_ms += 128 + node.sleep_ms()
        front.analyse(words, levels)
        node.hear(levels, now_ms)
    return gc.mem_alloc() - before
print(listen(open("audio", "rb"), words, array("h", range(24))), node.sightings.count, crc32(node.sightings.payloads))
"""


@pytest.mark.parametrize("policy", ["thrifty", "always"])
def test_the_frame_loop_allocates_nothing_with_networks_in_memory_or_paged(model, scene, policy):
    street = np.concatenate(list(open_recording(scene).words(1, model.meta["signal"])))
    extremes = np.random.default_rng(0).choice([-(2**31), 2**31 - 1], 20 * 2048).astype(np.int32)
    audio = np.concatenate([street, extremes, np.zeros(20 * 2048, np.int32), street[: 100 * 2048]])
    share, outboxes = model.for_node(1), set()
    for paged in ([], [name for name in share.tables if name.endswith(".layers")]):
        share.meta["paged"] = paged
        printed = run_unix(
            LISTEN % (choose_methods(model, open_recording(scene).site, policy).policy_spec,),
            {"model": share.to_bytes(), "audio": audio.tobytes()},
        )
        allocated, records, checksum = map(int, printed.split())
        assert allocated == 0 and records >= 10
        outboxes.add(checksum)
    assert len(outboxes) == 1
