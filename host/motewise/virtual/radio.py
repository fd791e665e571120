"""`network.WLAN` and `espnow`, and the air between boards. No frame leaves this process."""

from collections import deque
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from motewise.virtual.mcu import PWRON_RESET, SOFT_RESET, Mcu
from motewise.virtual.timeline import Timeline
from motewise_core.ticks import TICKS_MASK

BROADCAST = b"\xff" * 6
Frame = tuple[bytes, bytes, int, int]  # sender, payload, RSSI, arrival ticks

# Start, one send and stop were measured together at 49 ms; the split is assumed.
_START_US, _STOP_US = 45_000, 3000
_UNANSWERED_US = 26_000
_NO_STATUS_US = 100_000
_QUEUE_FULL_US = 2_000_000
_ETIMEDOUT = 116
_MAX_PEERS = 20
_ERRORS = {
    "NOT_INIT": -12389,
    "ARG": -12390,
    "NO_MEM": -12391,
    "FULL": -12392,
    "NOT_FOUND": -12393,
    "EXIST": -12395,
    "IF": -12396,
    "CHAN": -12397,
}


def _error(name: str) -> OSError:
    return OSError(_ERRORS[name], f"ESP_ERR_ESPNOW_{name}")


def _address(mac: bytes) -> bytes:
    if len(mac) != 6:
        raise ValueError("invalid buffer length")
    return bytes(mac)


class Air:
    """Loses each frame, and then each acknowledgement, with probability `loss`."""

    def __init__(self, loss: float = 0.0, seed: int = 0) -> None:
        self.loss = loss
        self.seed = seed
        self.timeline = Timeline()
        self.radios: list[Radio] = []


class Radio:
    """One board's Wi-Fi hardware. Set the public attributes to inject faults."""

    def __init__(self, mcu: Mcu, air: Air) -> None:
        self._air = air
        self.mcu = mcu
        self.mac = b"\x02MW\0" + mcu.number.to_bytes(2, "big")
        self.rssi_dbm = -60  # as other radios receive it
        # By sender's address, in place of its `rssi_dbm`: the strength of a payload here, or None if it is lost.
        self.paths: dict[bytes, Callable[[bytes], int | None]] = {}
        self.version = 2  # of ESP-NOW; MicroPython up to 1.28 has 1
        self.send_faults: deque[str] = deque()  # how the next sends end: "ETIMEDOUT", or a name such as "NO_MEM"
        self.ignored_channel_sets = 0  # how many of the next have no effect; assumed of a C6
        self.start_us = _START_US
        self.starts = 0
        self._on_us = self._on_since_us = 0
        self.interfaces = [False, False]
        air.radios.append(self)
        self._reset(PWRON_RESET)
        mcu.on_reset.append(self._reset)

    def _reset(self, cause: int) -> None:
        self.espnow = ESPNow(self)
        if cause != SOFT_RESET:
            self._on_us = self.on_us
            self.interfaces = [False, False]
            self.channel = 1
            self.wedged = False  # neither sends nor receives, with no error, until Wi-Fi restarts
            self.out_of_buffers = False  # every send ends in NO_MEM, and restarting Wi-Fi does not help

    @property
    def on(self) -> bool:
        return any(self.interfaces)

    @property
    def on_us(self) -> int:
        """In all, leaving out its starts and stops."""
        return self._on_us + (self.mcu.timeline.now_us - self._on_since_us if self.on else 0)

    def switch(self, interface: int, is_on: bool) -> None:
        self._on_us, self._on_since_us = self.on_us, self.mcu.timeline.now_us
        self.interfaces[interface] = is_on

    def transmit(self, mac: bytes, payload: bytes) -> bool:
        """Whether the addressee's radio acknowledged, which says nothing of its buffer."""
        air, draw = self._air, self.mcu.random.random
        acknowledged = False
        for other in air.radios:
            reachable = other is not self and other.on and other.channel == self.channel
            if reachable and mac in (BROADCAST, other.mac) and not (self.wedged or other.wedged) and draw() >= air.loss:
                rssi_dbm = other.paths[self.mac](payload) if self.mac in other.paths else self.rssi_dbm
                if rssi_dbm is not None:
                    other.espnow.arrive(self.mac, payload, rssi_dbm)
                    acknowledged = draw() >= air.loss
        return acknowledged or mac == BROADCAST


class WLAN:
    IF_STA, IF_AP = 0, 1
    PM_NONE, PM_PERFORMANCE, PM_POWERSAVE = range(3)
    radio: Radio

    def __init__(self, interface: int = IF_STA) -> None:
        if interface not in (self.IF_STA, self.IF_AP):
            raise ValueError("invalid WLAN interface identifier")
        self._interface = interface

    def active(self, wanted: bool | None = None) -> bool:
        radio = self.radio
        if wanted is not None:
            was_on = radio.on
            if wanted and not was_on:
                radio.starts += 1
                radio.mcu.spend(radio.start_us)
            radio.switch(self._interface, bool(wanted))
            if was_on and not radio.on:
                radio.channel, radio.wedged = 1, False
                radio.mcu.spend(_STOP_US)
        return radio.interfaces[self._interface]

    def config(self, name: str | None = None, **settings: Any) -> Any:
        if not {*settings, name} <= {None, "channel", "mac", "pm", "txpower", "reconnects"}:
            raise ValueError("unknown config param")
        if "channel" in settings:
            self._require_started()
            if settings["channel"] not in range(1, 14):
                raise RuntimeError("Wifi Unknown Error 0x0102")
            if self.radio.ignored_channel_sets:
                self.radio.ignored_channel_sets -= 1
            else:
                self.radio.channel = settings["channel"]
        return {"channel": self.radio.channel, "mac": self.radio.mac}.get(name or "")

    def isconnected(self) -> bool:
        return False

    def disconnect(self) -> None:
        self._require_started()

    def _require_started(self) -> None:
        if not self.radio.on:
            raise OSError("Wifi Not Started")


class ESPNow:
    def __init__(self, radio: Radio) -> None:
        self.peers_table: dict[bytes, list[int]] = {}
        self.max_bytes, self._overhead_bytes, rxbuf = (1470, 14, 2968) if radio.version == 2 else (250, 13, 526)
        self._radio = radio
        self._settings = {"rxbuf": rxbuf, "timeout_ms": 300_000}
        self._ring_bytes = 0  # 0 while inactive
        self._ring: deque[Frame] = deque()
        self._peers: dict[bytes, int] = {}
        self._reused: list[Any] = [None, bytearray(self.max_bytes)]
        self._sent = self._failures = self._received = self._dropped = 0

    def active(self, wanted: bool | None = None) -> bool:
        if wanted and not self._ring_bytes:
            self._ring_bytes = self._settings["rxbuf"]
        elif wanted is not None and not wanted:
            self._ring_bytes = 0
            self._ring.clear()
            self._peers.clear()
        return self._ring_bytes > 0

    def config(self, name: str | None = None, **settings: int) -> int | None:
        self._settings |= settings
        return self._settings[name] if name else None

    def stats(self) -> tuple[int, ...]:
        return self._sent, self._sent, self._failures, self._received, self._dropped

    def _require_active(self) -> None:
        if not self._ring_bytes:
            raise _error("NOT_INIT")

    def add_peer(self, mac: bytes, lmk: bytes | None = None, channel: int = 0) -> None:
        self._require_active()
        if _address(mac) in self._peers:
            raise _error("EXIST")
        if len(self._peers) == _MAX_PEERS:
            raise _error("FULL")
        self._peers[bytes(mac)] = channel

    def del_peer(self, mac: bytes) -> None:
        self._require_active()
        if self._peers.pop(_address(mac), None) is None:
            raise _error("NOT_FOUND")

    def send(self, mac: bytes | None, payload: bytes, sync: bool = True, /) -> bool:
        self._require_active()
        if not mac:
            return False not in [self.send(peer, payload, sync) for peer in self._peers if peer != BROADCAST]
        radio, mcu, mac = self._radio, self._radio.mcu, _address(mac)
        fault = radio.send_faults.popleft() if radio.send_faults else ""
        fault = "NO_MEM" if radio.out_of_buffers else fault
        if fault == "ETIMEDOUT":
            mcu.wait(_NO_STATUS_US)
            raise OSError(_ETIMEDOUT)
        if fault == "NO_MEM":
            mcu.wait(_QUEUE_FULL_US)
        for name, applies in (
            (fault, fault),
            ("ARG", not 0 < len(payload) <= self.max_bytes),
            ("NOT_FOUND", mac not in self._peers),
            ("IF", not radio.interfaces[0]),
            ("CHAN", self._peers.get(mac) not in (0, radio.channel)),
        ):
            if applies:
                raise _error(name)
        self._sent += 1
        mcu.spend(192 + 8 * (43 + len(payload)))  # preamble and framing at 1 Mbit/s
        acknowledged = radio.transmit(mac, bytes(payload))
        self._failures += not acknowledged
        if sync and not acknowledged:
            mcu.wait(_UNANSWERED_US)
        return acknowledged or not sync

    def arrive(self, mac: bytes, payload: bytes, rssi_dbm: int) -> None:
        """The driver's callback: a full ring drops the newest."""
        if not self._ring_bytes or len(payload) > self.max_bytes:
            return
        held_bytes = sum(len(frame[1]) + self._overhead_bytes for frame in tuple(self._ring))
        if held_bytes + len(payload) + self._overhead_bytes >= self._ring_bytes:
            self._dropped += 1
            return
        mcu = self._radio.mcu
        self._received += 1
        self._ring.append((mac, payload, rssi_dbm, mcu.ticks_us() // 1000 & TICKS_MASK))
        mcu.actor.wake(in_turn=True)

    def any(self) -> bool:
        self._require_active()
        return bool(self._ring)

    def next_frame(self, timeout_ms: int | None = None) -> Frame | None:
        """What every way of receiving has in common."""
        self._require_active()
        timeout_ms = self._settings["timeout_ms"] if timeout_ms is None else timeout_ms
        self._radio.mcu.wait(1 << 60 if timeout_ms < 0 else timeout_ms * 1000 or 50, lambda: self._ring)
        if not self._ring:
            return None
        frame = self._ring.popleft()
        self.peers_table[frame[0]] = list(frame[2:])
        return frame

    def recvinto(self, into: list[Any], timeout_ms: int | None = None) -> int:
        frame = self.next_frame(timeout_ms)
        if frame is None:
            return 0
        into[0], into[1][:] = frame[:2]
        if len(into) >= 4:
            into[2:4] = frame[2:]
        return len(frame[1])

    def irecv(self, timeout_ms: int | None = None) -> Any:
        return self._reused if self.recvinto(self._reused, timeout_ms) else (None, None)

    def recv(self, timeout_ms: int | None = None) -> Any:
        frame = self.next_frame(timeout_ms)
        return list(frame[:2]) if frame else (None, None)

    def __iter__(self) -> Iterator[Any]:
        while True:
            yield self.irecv()


def network_module(radio: Radio) -> SimpleNamespace:
    return SimpleNamespace(WLAN=type("WLAN", (WLAN,), {"radio": radio}), STA_IF=WLAN.IF_STA, AP_IF=WLAN.IF_AP)


def espnow_module(radio: Radio) -> SimpleNamespace:
    return SimpleNamespace(ESPNow=lambda: radio.espnow, MAX_DATA_LEN=radio.espnow.max_bytes)
