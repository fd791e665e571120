"""The program of a node that reads analogue pins, or calls its user's functions."""

import sys

import machine

from motewise_core.components import find
from motewise_core.sampling.node import ReadingsNode
from motewise_device.drivers.power import steady_uv
from motewise_device.programs.sensor_loop import run_node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from motewise_device.boot import Board


def _analogue(pin: int, scale: float, offset: float, low_uv: int, high_uv: int) -> "Callable[[], float | None]":
    adc = machine.ADC(machine.Pin(pin), atten=machine.ADC.ATTN_11DB)

    def read() -> "float | None":
        pin_uv = steady_uv(adc)
        return pin_uv / 1_000_000 * scale + offset if low_uv < pin_uv < high_uv else None

    return read


def _function(reference: str) -> "Callable[[], object]":
    def read() -> object:
        try:
            return find(reference)()  # a file that fails as it is imported, for want of its sensor, is tried again
        except Exception as error:
            sys.print_exception(error)
            return None

    return read


def run(board: "Board") -> None:
    config = board.config
    sources = [_function(config[each][0]) if isinstance(each, str) else _analogue(*each) for each in config["sources"]]
    identity = board.read_model().identity()
    run_node(board, ReadingsNode(config, board.entropy, identity, board.clock.now_ms(), sources))
