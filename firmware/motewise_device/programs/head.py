"""The head's program: serves the radio, the journal and the console in turn."""

import gc
import os
import select
import sys

from motewise_core.components import find
from motewise_core.radio.service import service_head
from motewise_core.store import telemetry
from motewise_core.ticks import ticks_diff
from motewise_core.viper import const
from motewise_device.drivers.segments import Segments

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from motewise_core.model import Model
    from motewise_core.store.gateway import Gateway
    from motewise_device.boot import Board
    from motewise_device.drivers.head_radio import HeadRadio
    from motewise_device.drivers.power import Battery, Clock

_IDLE_WAIT_MS = const(250)
_BUSY_WAIT_MS = const(5)  # a host that is emptying the journal asks again at once
_BUSY_MS = const(100)
_WOKEN_MS = const(6000)  # after any byte, a head on a battery waits this long for a whole line
_MAX_DOZE_MS = const(10_000)
_STALLED_MS = const(190)  # a UART takes 25 ms over a piece; a USB port that nobody reads takes 200 or 500
_MAX_LINE_BYTES = const(256)
_MAX_BYTES_PER_STEP = const(260)


class Console:
    def __init__(self) -> None:
        self._poll = select.poll()
        self._poll.register(sys.stdin, select.POLLIN)

    def read(self) -> bytes:
        """One byte, or none, at once."""
        return sys.stdin.buffer.read(1) if self._poll.poll(0) else b""

    def write(self, data: bytes) -> None:
        sys.stdout.buffer.write(data)

    def set_ctrl_c(self, interrupts: bool) -> None:
        import micropython

        micropython.kbd_intr(3 if interrupts else -1)


class HeadLoop:
    def __init__(
        self, gateway: "Gateway", radio: "HeadRadio", clock: "Clock", console: Console, battery: "Battery"
    ) -> None:
        self.gateway = gateway
        self._radio = radio
        self._clock = clock
        self._console = console
        self._battery = battery
        self.publisher: Any = None
        self._line = b""
        self._busy = False
        self._windows = gateway.head.windows
        if self._windows:
            clock.follow(self._windows.clock)
        self.arrived_ms = self._answered_ms = 0
        gateway.battery_mv = battery.millivolts()

    def receive(self, wait_ms: int) -> "bytes | None":
        packet = self._radio.receive(wait_ms)
        if not packet:
            return None
        self.gateway.rssi_dbm = self._radio.rssi_dbm
        self.arrived_ms = self._radio.arrived_ms
        return packet

    def send(self, packet: bytes) -> None:
        self._radio.send(packet)
        self.gateway.replied(packet[1])

    def step(self, max_wait_ms: int = _IDLE_WAIT_MS) -> None:
        self.serve_nodes(max_wait_ms)
        self.keep_journal()
        self.serve_host()

    def serve_nodes(self, max_wait_ms: int) -> None:
        max_wait_ms = min(max_wait_ms, _BUSY_WAIT_MS if self._busy else _IDLE_WAIT_MS)
        windows = self._windows
        if windows:
            self._radio.listens, windows.start_ms = windows.listens, self._radio.start_ms
            self._clock.set_slow(not windows.is_attended)
        service_head(self.gateway.head, self, self._clock, max_wait_ms)

    def doze(self, max_ms: int) -> bool:
        """Light-sleep, if the head is on a battery and has nothing to do."""
        windows = self._windows
        if not (windows and windows.rest_ms(self._clock.now_ms())):
            return False
        self._radio.off()
        self._clock.sleep(min(max_ms, windows.rest_ms(self._clock.now_ms())))
        return True

    def keep_journal(self) -> None:
        gateway = self.gateway
        if gateway.tick(self._clock.now_ms()):
            gateway.battery_mv = self._battery.millivolts()
        gateway.flags &= ~telemetry.FLAG_RADIO_DEAF
        if self._radio.deaf:
            gateway.flags |= telemetry.FLAG_RADIO_DEAF

    def serve_host(self) -> None:
        self._busy = self._busy and ticks_diff(self._clock.now_ms(), self._answered_ms) < _BUSY_MS
        try:
            self._serve()
        except MemoryError:  # the host will ask again, and counting comes first
            pass
        if self.publisher and self.publisher.step(self._clock.now_ms()):
            self._busy, self._answered_ms = True, self._clock.now_ms()

    def add_publisher(self, board: "Board") -> None:
        if "publisher_spec" in board.config:
            self.publisher = find(board.config["publisher_spec"][0])(board, self.gateway)

    def _serve(self) -> None:
        gateway = self.gateway
        self._write(gateway.live_line())
        line = self._read_line()
        if line:
            gateway.tick(self._clock.now_ms())  # the host dates the head's clock by the answer
            self._write(gateway.answer(line))
            self._busy = True
            self._answered_ms = self._clock.now_ms()
            if self._windows:
                self._windows.attend(self._answered_ms)

    def _read_line(self) -> bytes:
        for _ in range(_MAX_BYTES_PER_STEP):
            byte = self._console.read()
            if not byte:
                break
            if self._windows:
                self._windows.attend(self._clock.now_ms(), _WOKEN_MS)
            if byte == b"#":
                self._line = byte
            elif self._line and byte in b"\r\n":
                line, self._line = self._line, b""
                return line
            elif 0 < len(self._line) < _MAX_LINE_BYTES:
                self._line += byte
        return b""

    def _write(self, pieces: "Iterable[bytes]") -> None:
        for piece in pieces:
            started_ms = self._clock.now_ms()
            self._console.write(piece)
            if ticks_diff(self._clock.now_ms(), started_ms) > _STALLED_MS:
                self.gateway.streaming = False  # until the host's next command
                return

    def run(self) -> None:
        """Never returns."""
        try:
            while True:
                self.step(0 if self.doze(_MAX_DOZE_MS) else _IDLE_WAIT_MS)
        except BaseException as error:
            self.stop(error)
            raise

    def stop(self, error: BaseException) -> None:
        """What is in RAM goes to flash before a crash or Ctrl-C ends the program."""
        self._console.set_ctrl_c(False)  # a host repeats it, to catch a board between sleeps
        try:
            self.gateway.stop(isinstance(error, KeyboardInterrupt))
        finally:
            self._console.set_ctrl_c(True)


def _count_boot(path: str) -> int:
    """littlefs commits a file when it is closed, so a power cut leaves the old count or the new."""
    try:
        with open(path) as stream:
            boots = int(stream.read()) + 1
    except (OSError, ValueError):
        boots = 1
    with open(path, "w") as stream:
        stream.write(str(boots))
    return boots


def open_gateway(board: "Board", model: "Model") -> "Gateway":
    config = board.config
    boots = _count_boot(board.data_folder + "/boots")
    chip = None
    bus = board.i2c() if config.get("ds3231") else None
    if bus:
        from motewise_device.drivers.ds3231 import Ds3231

        chip = Ds3231(bus)
    store = Segments(board.data_folder + "/journal")
    now_ms = board.clock.now_ms()
    return find(config["gateway"])(model, config, store, chip, os.urandom(24), boots, board.power_kept, now_ms)


def run(board: "Board") -> None:
    model = board.read_model()  # before the gateway's code is loaded, while a large table still finds room
    gateway = open_gateway(board, model)
    loop = HeadLoop(gateway, board.radio, board.clock, Console(), board.battery)
    loop.add_publisher(board)
    gc.threshold(-1)  # every long-lived object exists by now
    loop.run()
