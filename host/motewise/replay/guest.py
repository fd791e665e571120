"""Runs on the unix port, for `replay --runtime micropython`: the firmware's loops, with the host as their hardware.

The host owns the time. A board sends it a letter and a body, and waits only where the table says so;
each answer starts with a node's ticks or a head's time, and the ticks for which a head has slept since the last.

    M          wants a slice on standard input      waits: nothing, or "!" to talk with no slice
    S packet   sends a frame                        a node waits: acknowledged or not
    R wait_ms  listens                              waits: a frame, nothing, or "!" to end the head's run
    O  P  U    radio off, pinned, unpinned
    Z ticks    sleeps
    W json     whether a head with windows listens, how long it may sleep, and its SleepClock.error_q20
    E json     a call to the head's sink
"""

# mypy: ignore-errors

import json
import os
import socket
import struct
import sys
from binascii import unhexlify

from motewise_core.model import Model, read_model

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Host:
    """Stands for a board's clock, microphone and radio."""

    def __init__(self, port: int, is_node: bool) -> None:
        self.ended = False
        self.clock = None
        self._is_node = is_node
        self._now_ms = self.arrived_ms = 0
        self._audio = sys.stdin.buffer
        self._link = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._link.connect(socket.getaddrinfo("127.0.0.1", port)[0][-1])
        self._link.settimeout(600)  # do not outlive a host that was killed
        self.tell = self._link.send
        self.tell(b"H")

    def _ask(self, request: bytes) -> bytes:
        self.tell(request)
        answer = self._link.recv(264)
        self._now_ms, asleep_ms = struct.unpack_from("<ii", answer)
        if self.clock:
            self.clock.slept(asleep_ms)
            if self._is_node:
                self._now_ms = self.clock.at(self._now_ms)
        return answer[8:]

    def now_ms(self) -> int:
        return self._now_ms

    def sleep(self, asleep_ms: int) -> None:
        if self.clock:
            asleep_ms = self.clock.ticks_for(asleep_ms)
            self.clock.slept(asleep_ms)
        self.tell(b"Z%d" % asleep_ms)

    def read(self, words: "Any") -> int:
        while self._ask(b"M"):
            self.node.talk(self, self._now_ms)
        self._audio.readinto(words)
        return 0

    def stop(self) -> None:
        """The host skips the audio of the sleep and of the settling."""

    def start(self, now_ms: int = 0) -> int:
        """Neither microphone nor radio takes time to start."""
        return now_ms

    def send(self, packet: bytes) -> bool:
        return bool((self._ask if self._is_node else self.tell)(b"S" + packet))

    def receive(self, wait_ms: int) -> "bytes | None":
        packet = self._ask(b"R%d" % wait_ms)
        self.ended = packet == b"!"
        self.arrived_ms = self._now_ms
        return packet or None

    def off(self) -> None:
        self.tell(b"O")

    def pin(self) -> None:
        self.tell(b"P")

    def unpin(self) -> None:
        self.tell(b"U")


class _Sink:
    def __init__(self, host: _Host) -> None:
        self._host = host

    def _call(self, *event: "Any") -> None:
        self._host.tell(b"E" + json.dumps(event).encode())

    def passed(self, vehicle: "Any") -> None:
        names = ("time_ms", "class_index", "direction", "speed_dkmh", "confidence", "nodes")
        self._call("passed", {name: getattr(vehicle, name) for name in names})

    def state(self, start_ms: int, end_ms: int, counts: "Any") -> None:
        self._call("state", start_ms, end_ms, counts)

    def condition(self, node_id: int, since_ms: int, condition: int) -> None:
        self._call("condition", node_id, since_ms, condition)

    def unreliable(self, since_ms: int, cause: int) -> None:
        self._call("unreliable", since_ms, cause)

    def status(self, peer: "Any", now_ms: int) -> None:
        self._call("status", {"index": peer.index, "status": list(peer.status)}, now_ms)

    def sighted(self, node_id: int, sighting: "Any") -> None:
        self._call("sighted", node_id, {"time_ms": sighting.time_ms})

    def levels(self, *_: "Any") -> None:
        """A replay is never in record mode."""


def _load(is_node: bool) -> "tuple[Model, dict[str, Any], _Host]":
    with open("config") as file:
        config = json.load(file)
    with open("model", "rb") as stream:
        model = read_model(stream, os.stat("model")[6])
    return model, config, _Host(config["port"], is_node)


def run_node() -> None:
    model, config, host = _load(True)
    from motewise_device.programs.audio_loop import AudioFrontEnd, NodeLoop

    audio = AudioFrontEnd(model.meta["signal"], None, config)
    from motewise_core.road.node import make_node

    host.node = make_node(model, config, unhexlify(config["entropy"]))
    host.clock = host.node.uplink.clock
    loop = NodeLoop(model, host.node, host, host, host, audio)
    while True:
        loop.step()


def run_head() -> None:
    model, config, host = _load(False)
    from motewise_core.radio.head import Head
    from motewise_core.radio.service import service_head
    from motewise_core.road.counter import Counter

    head = Head(model, config, unhexlify(config["entropy"]), _Sink(host), 0, Counter)
    windows = head.windows
    host.clock = windows and windows.clock
    while True:
        if windows:
            host.tell(
                b"W" + json.dumps((windows.listens, windows.rest_ms(host.now_ms()), host.clock.error_q20)).encode()
            )
        service_head(head, host, host, 60_000)
        if host.ended:
            head.flush(host.now_ms())
