"""Whether a program fits a chip's memory, and by how much its Python heap should grow.

The system heap holds Wi-Fi, the microphone's DMA blocks, machine code, and each area of the Python heap.
docs/memory.md has the figures' sources, and `python -m tools.chip` checks them against an emulated ESP32.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from motewise.flash.heap_sizes import machine_code_bytes, module_bytes, names_bytes, object_bytes, reachable
from motewise.runtimes.mpy import Compiled

KB = 1024
MIN_SYSTEM_FREE_BYTES = 16 * KB
MIN_PYTHON_FREE_BYTES = 12 * KB
_WANTED_SYSTEM_FREE_BYTES = 32 * KB  # the Python heap gets whatever is spare beyond this
_ERROR_BYTES = 2 * KB  # kept on top of each minimum, since the budget is a calculation
_USABLE = 0.976  # of an area; the rest is the collector's tables
_MIN_AREA_BYTES = 8 * KB
_PSRAM_BYTES = 1024 * KB  # half of the smallest part
_RADIO_BYTES = 45_500  # of the system heap, for Wi-Fi and ESP-NOW
_MAX_DMA_BLOCKS = 28  # 400 ms of slack
_DMA_BLOCK_BYTES = 2112  # with its descriptor


@dataclass(frozen=True)
class ChipMemory:
    """With stock MicroPython and no PSRAM."""

    first_area_bytes: int  # of the Python heap; a second is at most as large
    system_free_bytes: int  # while ESP-NOW sends
    code_only_bytes: int = 0  # memory that only machine code can use

    def with_psram(self) -> "ChipMemory":
        return replace(self, first_area_bytes=_PSRAM_BYTES)

    def without_radio(self) -> "ChipMemory":
        return replace(self, system_free_bytes=self.system_free_bytes + _RADIO_BYTES)


CHIP_MEMORY = {
    "esp32": ChipMemory(56 * KB, 98_000, 10_392),
    "esp32c3": ChipMemory(64 * KB, 95_000),
    "esp32c6": ChipMemory(64 * KB, 95_000),
    "esp32s3": ChipMemory(64 * KB, 151_900),
}


@dataclass(frozen=True)
class Demand:
    """What a running program holds, in bytes."""

    python: int
    machine_code: int
    audio: int
    network: int = 0  # beyond ESP-NOW


def demand_of(
    loaded: Sequence[Compiled],
    unloaded: Sequence[Compiled],
    objects: Iterable[object],
    buffer_bytes: int,
    dma_blocks: int,
    network_bytes: int = 0,
) -> Demand:
    """`unloaded` modules served start-up alone. `buffer_bytes` is for what `objects` does not lead to."""
    code = names_bytes([*loaded, *unloaded]) + sum(map(module_bytes, loaded))
    return Demand(
        python=code + buffer_bytes + sum(map(object_bytes, reachable(objects))),
        machine_code=sum(size for module in loaded for size in machine_code_bytes(module)),
        audio=dma_blocks * _DMA_BLOCK_BYTES,
        network=network_bytes,
    )


@dataclass(frozen=True)
class Budget:
    demand: Demand
    chip: ChipMemory

    @property
    def areas_bytes(self) -> list[int]:
        """Those to add to the first. MicroPython makes none larger than all before it, so there may be two."""
        if self.chip.first_area_bytes == _PSRAM_BYTES:  # the heap grows there unaided
            return []
        needed = (self.demand.python + MIN_PYTHON_FREE_BYTES + _ERROR_BYTES) / _USABLE - self.chip.first_area_bytes
        spare = self._unclaimed_bytes - _WANTED_SYSTEM_FREE_BYTES - _ERROR_BYTES
        second = round(min(max(needed, spare, _MIN_AREA_BYTES), self.chip.first_area_bytes))
        third = math.ceil(min(max(needed - second, _MIN_AREA_BYTES), self.chip.first_area_bytes + second))
        return [second, third] if needed > self.chip.first_area_bytes else [second]

    @property
    def dma_blocks(self) -> int:
        return self.demand.audio // _DMA_BLOCK_BYTES

    def with_more_audio(self) -> "Budget":
        """With as many DMA blocks as fit, up to _MAX_DMA_BLOCKS."""
        more = replace(self, demand=replace(self.demand, audio=self.demand.audio + _DMA_BLOCK_BYTES))
        return self if more.short_bytes or more.dma_blocks > _MAX_DMA_BLOCKS else more.with_more_audio()

    @property
    def python_free_bytes(self) -> int:
        return round((self.chip.first_area_bytes + sum(self.areas_bytes)) * _USABLE) - self.demand.python

    @property
    def system_free_bytes(self) -> int:
        return self._unclaimed_bytes - sum(self.areas_bytes)

    @property
    def short_bytes(self) -> int:
        """0 if the program fits."""
        python = MIN_PYTHON_FREE_BYTES + _ERROR_BYTES - self.python_free_bytes - 1  # 1 for the rounding
        return max(0, python) + max(0, MIN_SYSTEM_FREE_BYTES + _ERROR_BYTES - self.system_free_bytes)

    @property
    def _unclaimed_bytes(self) -> int:
        chip, demand = self.chip, self.demand
        machine_code = max(0, demand.machine_code - chip.code_only_bytes)
        return chip.system_free_bytes - demand.audio - demand.network - machine_code
