"""An I2S microphone. The driver drops audio without a word, so the loss is worked out from the clock."""

import time

from machine import I2S, Pin
from micropython import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from collections.abc import Callable
    from typing import Any

_BLOCK_SAMPLES = const(256)
_BLOCK_BYTES = const(2048)
BLOCKS = const(14)  # 28 kB outside the Python heap; all but three may wait unread, which is 176 ms at 16 kHz
_BLOCKED_MS = const(12)  # no read of waiting audio takes this long
_SPARE_MS = const(4)
_MAX_STALL_MS = const(600_000)  # keeps the sums below 2^30


class Microphone:
    """Takes its buffers at once; call `start` before the first `read`.

    Two `channels` are a pair on one bus. Their words alternate, starting with the microphone whose L/R pin is low.
    """

    def __init__(
        self, pins: "dict[str, int]", rate_hz: int, settle_ms: int, channels: int = 1, blocks: int = BLOCKS
    ) -> None:
        self.meanwhile: Callable[[int], None] | None = None  # other work, given the ms that a read would wait
        self._channels = channels
        self._blocks = blocks
        self._pins: Any = (Pin(pins["sck"]), Pin(pins["ws"]), Pin(pins["sd"]))  # the stubs lack `hold`
        self._rate_hz = rate_hz
        self._settle_samples = -(-settle_ms * rate_hz // (1000 * _BLOCK_SAMPLES)) * _BLOCK_SAMPLES
        self._unsettled = 0  # words
        self._waiting = 0  # samples that were in the driver's buffer at `_read_ms`
        self._read_ms = 0
        self._open()

    def _open(self) -> None:
        sck, ws, sd = self._pins
        sck.init(hold=False)  # a hold outlasts even a reset
        ws.init(hold=False)
        ibuf = self._blocks * _BLOCK_BYTES  # a block holds both slots in either format
        slots = I2S.STEREO if self._channels > 1 else I2S.MONO
        self._i2s = I2S(0, sck=sck, ws=ws, sd=sd, mode=I2S.RX, bits=32, format=slots, rate=self._rate_hz, ibuf=ibuf)

    def start(self) -> None:
        """Start the clocks afresh. The next `read` first discards what the microphone sends while it wakes."""
        self._open()
        self._unsettled = self._settle_samples * self._channels
        self._waiting = 0
        self._read_ms = time.ticks_ms()

    def stop(self) -> None:
        """Holds the clocks low: an S3, C3 or C6 floats its pins in light sleep, and noise would keep the part awake."""
        self._i2s.deinit()
        sck, ws, _ = self._pins
        sck.init(Pin.OUT, value=0, hold=True)
        ws.init(Pin.OUT, value=0, hold=True)

    def read(self, words: "array") -> int:
        """Fill `words`, and return the milliseconds of audio lost just before them."""
        while self._unsettled > 0:
            self._fill(words if self._unsettled >= len(words) else memoryview(words)[: self._unsettled])
            self._unsettled -= len(words)
        return self._fill(words)

    def _fill(self, words: "Any") -> int:
        samples = len(words) // self._channels
        if self.meanwhile:  # it stops short, since only a read that waits cancels the drift
            missing = samples - self._waiting - self._samples_in(time.ticks_diff(time.ticks_ms(), self._read_ms))
            self.meanwhile(missing * 20 // (self._rate_hz // 50) - _BLOCKED_MS - _SPARE_MS)
        began_ms = time.ticks_ms()
        waiting = self._waiting + self._samples_in(time.ticks_diff(began_ms, self._read_ms))
        # One block is being filled, and the driver skips the oldest of a full queue.
        lost = max(0, waiting // _BLOCK_SAMPLES - (self._blocks - 2)) * _BLOCK_SAMPLES
        self._i2s.readinto(words)
        self._read_ms = time.ticks_ms()
        took_ms = time.ticks_diff(self._read_ms, began_ms)
        # A read that had to wait emptied the buffer, which cancels any drift between the two clocks.
        self.waited = took_ms >= _BLOCKED_MS
        self._waiting = 0 if self.waited else max(0, waiting - lost + self._samples_in(took_ms) - samples)
        return lost * 20 // (self._rate_hz // 50)

    def _samples_in(self, duration_ms: int) -> int:
        return min(duration_ms, _MAX_STALL_MS) * (self._rate_hz // 50) // 20
