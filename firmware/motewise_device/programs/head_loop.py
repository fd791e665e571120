"""The head's main loop: radio, journal and console, with its devices passed in."""

from motewise_core.store import telemetry
from motewise_core.ticks import ticks_diff
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from motewise_core.radio.head import Head
    from motewise_core.store.gateway import Gateway

_IDLE_WAIT_MS = const(250)
_BUSY_WAIT_MS = const(5)  # a host that is emptying the journal asks again at once
_BUSY_MS = const(100)
_STALLED_MS = const(190)  # a UART takes 25 ms over a piece; a USB port that nobody reads takes 200 or 500
_MAX_LINE_BYTES = const(80)
_MAX_BYTES_A_TURN = const(260)


def service_head(head: "Head", radio: "Any", clock: "Any", max_wait_ms: int) -> None:
    """Wait for a frame or the next epoch, and send the replies."""
    packet = radio.receive(min(max_wait_ms, head.wait_ms(clock.now_ms())))
    if packet:
        now_ms = clock.now_ms()
        queued_ms = ticks_diff(now_ms, radio.arrived_ms)
        head.receive(packet, now_ms, queued_ms)
        _send_replies(head, radio)  # before the epoch's work: the node is waiting with its radio on
        if queued_ms and head.wait_ms(radio.arrived_ms):
            return  # more that came before the epoch's end may be queued behind it
    head.tick(clock.now_ms())
    _send_replies(head, radio)


def _send_replies(head: "Head", radio: "Any") -> None:
    while head.replies:
        radio.send(head.replies.pop(0))


class HeadLoop:
    """`console` has `.read()`, which gives one byte or b"" at once, and `.write(data)`."""

    def __init__(self, gateway: "Gateway", radio: "Any", clock: "Any", console: "Any", battery: "Any") -> None:
        self.gateway = gateway
        self._radio = radio
        self._clock = clock
        self._console = console
        self._battery = battery
        self._line = b""
        self._busy = False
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

    def step(self) -> None:
        gateway = self.gateway
        service_head(gateway.head, self, self._clock, _BUSY_WAIT_MS if self._busy else _IDLE_WAIT_MS)
        now_ms = self._clock.now_ms()
        if gateway.tick(now_ms):
            gateway.battery_mv = self._battery.millivolts()
        gateway.flags &= ~telemetry.FLAG_RADIO_DEAF
        if self._radio.deaf:
            gateway.flags |= telemetry.FLAG_RADIO_DEAF
        self._busy = self._busy and ticks_diff(now_ms, self._answered_ms) < _BUSY_MS
        try:
            self._serve()
        except MemoryError:  # the host will ask again, and counting comes first
            pass

    def _serve(self) -> None:
        gateway = self.gateway
        self._write(gateway.news())
        line = self._read_line()
        if line:
            gateway.tick(self._clock.now_ms())  # the host sets its watch by the answer
            self._write(gateway.answer(line))
            self._busy = True
            self._answered_ms = self._clock.now_ms()

    def _read_line(self) -> bytes:
        for _ in range(_MAX_BYTES_A_TURN):
            byte = self._console.read()
            if not byte:
                break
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
                self.gateway.streaming = False  # until the host speaks again
                return

    def run(self) -> None:
        """Never returns. What is in RAM goes to flash before a crash or Ctrl-C takes its course."""
        try:
            while True:
                self.step()
        except BaseException as error:
            self.gateway.stop(isinstance(error, KeyboardInterrupt))
            raise
