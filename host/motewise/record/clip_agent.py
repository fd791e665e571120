"""Runs on a node, at its REPL: `record_clip` sends this text. Audio is kept in RAM, since printing it is too slow."""

# mypy: ignore-errors

import gc
import time
from array import array
from binascii import b2a_base64, crc32

BLOCK_WORDS = 512
_SPARE_BYTES = 16_000


def capture(folder: str, seconds: float) -> tuple:
    """The rate, the channels, the number of blocks and the worst lag; and the clip, for `send`."""
    from motewise_device.boot import read_config
    from motewise_device.programs.road_node import open_microphone

    config = read_config(folder)
    channels = config.get("channels", 1)
    rate_hz = config["rate_hz"] * channels  # of words
    microphone = open_microphone(folder)
    spare = [bytearray(_SPARE_BYTES // 4) for _ in range(4)]
    blocks = []
    try:
        while len(blocks) * BLOCK_WORDS < seconds * rate_hz:
            blocks.append(array("i", bytes(4 * BLOCK_WORDS)))
    except MemoryError:
        pass
    spare.clear()
    lost_ms = [0] * len(blocks)
    gc.collect()
    microphone.start()
    started_ms, lag_ms = time.ticks_ms(), 0
    for index in range(len(blocks)):
        lost_ms[index] = microphone.read(blocks[index])
        heard_ms = (index + 1) * BLOCK_WORDS * 10 // (rate_hz // 100)
        lag_ms = max(lag_ms, time.ticks_diff(time.ticks_ms(), started_ms) - heard_ms)
        if index & 127 == 127:
            print()  # the host gives up on a silent board
    microphone.stop()
    return (config["rate_hz"], channels, len(blocks), lag_ms), (blocks, lost_ms)


def send(clip: tuple, first: int, count: int) -> None:
    """Print a line per block: ms lost before it, CRC-32 and words."""
    blocks, lost_ms = clip
    for index in range(first, min(first + count, len(blocks))):
        print(lost_ms[index], crc32(blocks[index]), b2a_base64(blocks[index]).decode(), end="")
