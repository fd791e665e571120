"""The host's side of the serial protocol, over any port."""

import secrets
import struct
import time
from collections import deque
from collections.abc import Callable
from typing import Protocol

from motewise.errors import MotewiseError
from motewise.link import messages
from motewise.link.messages import Description, HeadStatus, LiveRecord
from motewise_core.store import journal, telemetry

_ANSWER_S = 1.5
_FIRST_ANSWER_S = 0.5
_TRIES = 8
_MAX_LINE_BYTES = 1 << 15
_MAX_LIVE_RECORDS = 100_000
_UART_BYTES_PER_S = 11_520  # 115,200 baud, ten bits a byte
_PLAUSIBLE_S = range(1_735_689_600, 4_102_444_800)  # 2025 to 2099, where a DS3231's calendar ends
_MAX_BOOT_S = 8  # any later, and somebody switched it on


class LinkLost(MotewiseError):
    """The head stopped answering or rebooted, or the port went away. Connecting again may cure it."""


class Port(Protocol):
    name: str

    def read(self) -> bytes:
        """What has come, after waiting a moment for something. Raises OSError if the port has gone."""

    def write(self, data: bytes) -> object: ...

    def close(self) -> None: ...


class Clock(Protocol):
    """The `time` module, or a simulation of it."""

    def time(self) -> float: ...

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class Link:
    """One boot of one head. Lines that are damaged, stale or replayed are skipped, and commands are sent again.

    `port_existed` says that the port existed well before it was opened: if the head then turns out to have just
    booted, opening the port did that, which dates the end of its run before. `wake` is tried on a silent head.
    """

    def __init__(
        self,
        port: Port,
        clock: Clock = time,
        wait_s: float = 20,
        port_existed: bool = False,
        wake: Callable[[], None] | None = None,
    ) -> None:
        self.port = port
        self.clock = clock
        self.skipped = 0  # lines
        self.chip_error_s: float | None = None  # how far ahead the DS3231 was when the time was first set
        self._lines: deque[bytes] = deque()
        self._partial = b""
        self._boot = b""
        self._live: deque[LiveRecord] = deque(maxlen=_MAX_LIVE_RECORDS)
        opened_s = clock.monotonic()
        while not self._get_status(_FIRST_ANSWER_S + (clock.monotonic() - opened_s) / 8):
            if wake and clock.monotonic() - opened_s > wait_s / 2:
                wake()
            if clock.monotonic() - opened_s > wait_s:
                raise LinkLost(
                    f"{port.name}: no Motewise head answers; check that this board is the head and that it has been"
                    " flashed, then press its reset button"
                )
        self._command, self._live_counter = self.latest.last_command, self.latest.last_live
        booted_s = clock.monotonic() - opened_s - self.latest.uptime_s  # after the opening
        self._rebooted_on_open = port_existed and -1 < booted_s < _MAX_BOOT_S
        self.chip_error_s = self.set_time()
        self.description: Description = messages.read_description(self._request(telemetry.DESCRIBE))

    def status(self) -> HeadStatus:
        """Request it again. `latest` keeps the answer, and `latest_utc_s` the time at which it was true."""
        for _ in range(_TRIES):
            if self._get_status(_ANSWER_S):
                return self.latest
        raise LinkLost(f"{self.port.name}: the head has stopped answering; check its cable and power")

    def set_time(self) -> float | None:
        """Tell the head the time, and return how many seconds ahead its DS3231 was, if it has a running one."""
        self.status()
        if int(self.latest_utc_s) not in _PLAUSIBLE_S:
            raise MotewiseError("this computer's clock is not set; set it, because the head takes its time from it")
        seconds, rest_ms = divmod(round(self.latest_utc_s * 1000), 1000)
        registers = messages.chip_registers(round(self.clock.time()))
        anchor = struct.pack(journal.ANCHOR, seconds, rest_ms, self._rebooted_on_open)
        payload = struct.pack(telemetry.TIME, self.latest.ticks_ms, anchor, registers)
        if not self._is_first_release:
            payload += struct.pack(journal.WITNESS, round(self.clock.time() - self.clock.monotonic()) & 0xFFFFFFFF)
        chip_ms = messages.chip_utc_ms(self._request(telemetry.SET_TIME, payload))
        return None if chip_ms is None else chip_ms / 1000 - self.clock.time()

    def set_mode(self, mode: int) -> None:
        """Lasts two minutes, unless it is set again."""
        self._request(telemetry.SET_MODE, bytes([mode]))

    def relay(self, mode: int, called: int = 0, frame: bytes = b"") -> bytes:
        """Set the mode, call a node to an update, and have `frame` broadcast. Returns that node's last frame, once."""
        return self._request(telemetry.RELAY, bytes([mode, called]) + frame)

    def read(self, segment: int, offset: int) -> tuple[int, bytes]:
        """Some of the journal, after telemetry.MORE, CAUGHT_UP or FINISHED."""
        answer = self._request(telemetry.READ, struct.pack(telemetry.PLACE, segment, offset))
        return answer[-1], answer[:-1]

    def drop(self, before: int) -> int:
        """Delete the oldest segment if its number is below `before`; return the number of the oldest left."""
        return struct.unpack(telemetry.PLACE, self._request(telemetry.DROP, struct.pack(telemetry.PLACE, before, 0)))[0]

    def seal(self) -> None:
        self._request(telemetry.SEAL)

    def live_records(self, wait_s: float = 0) -> list[LiveRecord]:
        """What the head has streamed in record mode, after listening for `wait_s` more."""
        self._await(0, 0, wait_s)
        items = list(self._live)
        self._live.clear()
        return items

    def _get_status(self, wait_s: float) -> bool:
        nonce = secrets.randbits(32)
        self._send(telemetry.GET_STATUS, nonce)
        answer = self._await(telemetry.GET_STATUS + telemetry.ANSWER, nonce, wait_s)
        if answer is None:
            return False
        boot, payload = answer
        if self._boot and boot != self._boot:
            raise LinkLost(f"{self.port.name}: the head rebooted; check its power")
        try:
            self.latest = messages.read_status(payload)
        except struct.error:
            raise MotewiseError(f"{self.port.name}: the head runs another release; flash it again") from None
        self._boot = boot
        self._is_first_release = messages.is_first_release(payload)
        line_bytes = (len(payload) + telemetry.OVERHEAD_BYTES) * 4 / 3  # in base64
        self.latest_utc_s = self.clock.time() - line_bytes / _UART_BYTES_PER_S
        return True

    def _request(self, kind: int, payload: bytes = b"") -> bytes:
        for _ in range(_TRIES):
            self._command += 1  # every command is idempotent
            self._send(kind, self._command, payload)
            answer = self._await(kind + telemetry.ANSWER, self._command, _ANSWER_S)
            if answer:
                return answer[1]
            self._command = max(self._command, self.status().last_command)
        raise LinkLost(f"{self.port.name}: too many lines are damaged; try another cable")

    def _send(self, kind: int, counter: int, payload: bytes = b"") -> None:
        try:
            self.port.write(telemetry.encode(kind, self._boot, counter, payload))
        except OSError as error:
            raise LinkLost(f"{self.port.name}: the port has gone; check the cable") from error

    def _await(self, wanted: int, counter: int, wait_s: float) -> tuple[bytes, bytes] | None:
        deadline_s = self.clock.monotonic() + wait_s
        while True:
            while self._lines:
                kind, boot, number, payload = telemetry.decode(self._lines.popleft()) or (-1, b"", 0, b"")
                ours = boot == self._boot
                if (kind, number) == (wanted, counter) and (ours or kind == telemetry.GET_STATUS + telemetry.ANSWER):
                    return boot, payload
                if kind == telemetry.LIVE and ours and number > self._live_counter:
                    self._live_counter = number
                    self._live.extend(messages.read_live(payload))
                else:
                    self.skipped += 1
            if self.clock.monotonic() >= deadline_s:
                return None
            self._fill()

    def _fill(self) -> None:
        try:
            if not self._boot:  # a sleeping head reads its port for a moment now and then, and any byte wakes it
                self.port.write(b"\n")
            *lines, partial = (self._partial + self.port.read()).split(b"\n")
        except OSError as error:
            raise LinkLost(f"{self.port.name}: the port has gone; check the cable") from error
        self._lines.extend(lines)
        self._partial = partial[-_MAX_LINE_BYTES:]
