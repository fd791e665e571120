"""The program of a microphone node."""

import gc
from array import array

from motewise_core.radio import wire
from motewise_device.boot import Board, read_config, unload
from motewise_device.drivers.microphone import BLOCKS, Microphone
from motewise_device.programs.audio_loop import AudioFrontEnd, NodeLoop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def open_microphone(folder: str) -> Microphone:
    """The settled microphone of the node installed in `folder`, for use at the REPL."""
    microphone = _microphone(read_config(folder))
    microphone.start()
    return microphone


def _microphone(config: "dict[str, Any]") -> Microphone:
    channels, blocks = config.get("channels", 1), config.get("dma_blocks", BLOCKS)
    return Microphone(config["pins"], config["rate_hz"], config["settle_ms"], channels, blocks)


def run(board: Board, before_listening: "Callable[[Microphone], None] | None" = None) -> None:
    """The order matters: large blocks are taken before the heap is in pieces, and the self-test while there is room."""
    microphone = _microphone(board.config)
    words = array("i", range(board.config["slice_samples"] * board.config.get("channels", 1)))
    model = board.read_model(words)  # between slices, the audio buffer is free for the networks that run seldom
    audio = AudioFrontEnd(model.meta["signal"], words, board.config)
    lasting = 0 if _self_test(audio) else wire.FLAG_SELFTEST_FAILED
    if audio.front_end.engine == "ulab":
        lasting |= wire.FLAG_ULAB
    gc.collect()

    from motewise_core.road.node import make_node

    clock = board.clock
    node = make_node(model, board.config, board.entropy)
    loop = NodeLoop(model, node, microphone, board.radio, clock, audio)
    del model  # its tables are in use; its settings need no room

    from motewise_device.programs.health import Health

    health = Health(node, board, lasting)
    if before_listening:
        before_listening(microphone)
    if node.uplink.clock:
        clock.follow(node.uplink.clock)
    clock.set_slow(not node.policy.sends_reports)
    board.finish_start_up()
    microphone.start()
    while True:
        clock.feed()
        loop.step()
        health.update(audio.front_end.peak, loop.lost_ms, loop.work_ms, clock.now_ms())


def _self_test(audio: AudioFrontEnd) -> bool:
    __import__("motewise_core.network")  # the test covers the kernels that are loaded
    from motewise_core.selftest import self_test

    unload("motewise_core.selftest")
    return self_test(audio.front_end, audio.words, audio.levels_q4)
