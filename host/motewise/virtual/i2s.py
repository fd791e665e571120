"""An I2S microphone, and the ESP32 driver that reads it through a ring of DMA blocks."""

from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np

from motewise.virtual.mcu import Mcu

Sound = Callable[[int, int, int], np.ndarray]  # (first sample since time 0, samples, rate_hz) -> int32[n] or [n, 2]

_BLOCK_SAMPLES = 256
_BLOCK_BYTES = 2048
_BLOCK_US = 16_000  # at the usual rate
_CHUNK_SAMPLES = 30  # MicroPython asks ESP-IDF for this many at a time
_COPY_US_PER_SAMPLE = 1  # assumed: the driver picks the bytes out one at a time
_SELF_NOISE = 2**31 * 10 ** (-87 / 20) / 2**0.5
_EINVAL = 22


class Microphone:
    """An INMP441, or a pair of them on one bus. Set its attributes to inject faults."""

    def __init__(self, seed: int) -> None:
        self.sound: Sound | None = None  # None: only its own noise
        self.is_pair = False
        self.slot = "left"  # "right" when its L/R pin is high; a pair's second microphone has the other slot
        self.start_samples = 4096  # of zeros, after its clock starts
        self.gain: float | tuple[float, float] = 1.0  # a pair may have one each
        self.offset = 0.0  # of full scale
        self.junk_bits = 8
        self.clock_error = 0.0
        self.lost_samples = 0  # to overruns, of which firmware is told nothing
        self.skipped_us = 0  # of sound, during writes to flash
        self.restarts = 0
        self.held_levels: dict[int, int] = {}  # by GPIO: pad holds, which no peripheral can override
        self.floating_us = 0  # of light sleep with a clock line undriven, when it may not enter standby
        self._random = np.random.default_rng(seed)
        self._junk = self._random.integers(0, 1 << 16, 1 << 12, dtype=np.int32)

    def restart_clock(self) -> None:
        self.restarts += 1

    def hold_interrupt(self, duration_us: int) -> None:
        """A write to flash masks the driver's interrupt, which then queues only the last of the blocks that filled."""
        self.skipped_us += max(0, duration_us - _BLOCK_US)

    def _noise(self, samples: int) -> np.ndarray:
        return self._random.normal(0, _SELF_NOISE, (samples, 1 + self.is_pair)).astype(np.int32)

    def words(self, first: int, samples: int, rate_hz: int, since_start: int) -> np.ndarray:
        """A column for each microphone."""
        words = self.sound(first, samples, rate_hz) if self.sound else self._noise(samples)
        words = words.reshape(samples, -1)[:, : 1 + self.is_pair]
        if self.gain != 1 or self.offset:
            words = np.clip(words * self.gain + self.offset * 2**31, -(2**31), 2**31 - 1).astype(np.int32)
        low_bits = (1 << self.junk_bits) - 1
        words = words & ~low_bits | np.resize(self._junk, words.shape) & low_bits
        words[: max(0, self.start_samples - since_start)] = 0
        return words


def i2s_class(mcu: Mcu, microphone: Microphone) -> type:
    """`machine.I2S` for one board: blocking reception only."""

    class I2S:
        RX, TX = 0, 1
        MONO, STEREO = 0, 1

        def __new__(cls, id: int, **settings: Any) -> "I2S":
            if id not in range(2 if mcu.board.chip.arch == "xtensawin" else 1):
                raise ValueError("invalid id")
            return instances.setdefault(id, super().__new__(cls))

        def __init__(self, id: int, **settings: Any) -> None:
            self.init(**settings)

        def init(
            self,
            *,
            sck: SupportsIndex,
            ws: SupportsIndex,
            sd: SupportsIndex,
            mode: int,
            bits: int,
            format: int,
            rate: int,
            ibuf: int,
        ) -> None:
            for name, valid in (("mode", mode == self.RX), ("bits", bits in (16, 32)), ("format", format in (0, 1))):
                if not valid:
                    raise ValueError(f"invalid {name}")
            wiring = [mcu.board.pins.get(name) for name in ("sck", "ws", "sd")]
            self._wired = [int(sck), int(ws), int(sd)] == wiring and not microphone.held_levels.keys() & set(wiring)
            self._type = np.int32 if bits == 32 else np.int16
            self._slots = ("left", "right") if format == self.STEREO else ("left",)
            self._rate_hz = rate
            self._queue_slots = max(2, ibuf // _BLOCK_BYTES) - 1
            self._open = True
            mcu.spend(1000)
            self._start_clock()

        def _start_clock(self) -> None:
            self._restarts = microphone.restarts
            self._start_us, self._skipped_us = mcu.timeline.now_us, microphone.skipped_us
            self._taken = 0

        def deinit(self) -> None:
            self._open = False

        def _take(self, samples: int, filled_blocks: int) -> list[tuple[int, int]]:
            """The start and length of each unbroken run that a read gets.

            A full queue loses its oldest block. And while at most one slot is free, each request
            abandons the rest of the block that it was reading.
            """
            block = max(-(-self._taken // _BLOCK_SAMPLES), filled_blocks - self._queue_slots)
            runs = []
            while samples:
                nearly_full = filled_blocks - block >= max(1, self._queue_slots - 1)
                first = block * _BLOCK_SAMPLES if nearly_full else self._taken
                size = min(samples, _CHUNK_SAMPLES) if nearly_full else samples
                runs.append((first, size))
                microphone.lost_samples += first - self._taken
                self._taken, samples, block = first + size, samples - size, block + 1
            return runs

        def readinto(self, buffer: Any) -> int:
            out = np.frombuffer(buffer, np.uint8)
            samples, odd_bytes = divmod(len(out), len(self._slots) * np.dtype(self._type).itemsize)
            if odd_bytes:
                raise OSError(_EINVAL)
            if not self._open:
                raise OSError(-258, "ESP_ERR_INVALID_ARG")
            if self._restarts != microphone.restarts:
                self._start_clock()
            self._start_us += microphone.skipped_us - self._skipped_us
            self._skipped_us = microphone.skipped_us
            mcu.spend(0)  # charges pending console output
            per_us = self._rate_hz * (1 + microphone.clock_error) / 1e6
            runs = self._take(samples, int((mcu.timeline.now_us - self._start_us) * per_us) // _BLOCK_SAMPLES)
            last_block_end = -(-self._taken // _BLOCK_SAMPLES) * _BLOCK_SAMPLES
            filled_in_us = self._start_us + round(last_block_end / per_us) - mcu.timeline.now_us
            mcu.spend(max(filled_in_us + 100, samples * _COPY_US_PER_SAMPLE))

            frames = out.view(self._type).reshape(samples, len(self._slots))
            frames[:] = 0
            if self._wired:
                at = self._start_us * self._rate_hz // 1_000_000
                words = np.concatenate([microphone.words(at + first, n, self._rate_hz, first) for first, n in runs])
                slots = ("left", "right") if microphone.slot == "left" else ("right", "left")
                for slot, column in zip(slots, words.T, strict=False):
                    if slot in self._slots:
                        frames[:, self._slots.index(slot)] = column if self._type is np.int32 else column >> 16
            return len(out)

    instances: dict[int, I2S] = {}
    return I2S
