"""What a head on Wi-Fi does between its turns: it stays on the network, and lets its publisher work."""

import os
from binascii import crc32

from micropython import const

from motewise_core.publishing.publisher import FLAGS, Publisher
from motewise_core.store import telemetry
from motewise_core.ticks import ticks_diff
from motewise_device.drivers.segments import Segments
from motewise_device.drivers.sockets import Sockets
from motewise_device.drivers.station import Station

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from motewise_core.store.gateway import Gateway
    from motewise_device.boot import Board

_IDLE_MS = const(500)


class Files(Segments):
    """The publisher's `Files`. Its own lie among the journal's, so that they go when those do."""

    def __init__(self, board: "Board") -> None:
        super().__init__(board.data_folder + "/journal")
        self._announcements = board.folder + "/announcements.txt"

    def read_progress(self) -> bytes:
        return self.read("progress", 0, self.size("progress"))

    def write_progress(self, data: bytes) -> None:
        self._write("progress", "wb", data)

    def read_channel(self) -> bytes:
        return self.read("channel", 0, 2)

    def write_channel(self, data: bytes) -> None:
        self._write("channel", "wb", data)

    def announcements(self) -> "Iterator[tuple[str, bytes]]":
        """Each line is a topic, a tab and a payload. Topics that an earlier flashing announced are cleared."""
        digests = []
        for topic, payload in _lines(self._announcements):
            digests.append(_digest(topic))
            yield topic, payload
        before = []
        for topic, _ in _lines(self._path("announced")) if self.size("announced") else ():
            before.append(_digest(topic))
            if before[-1] not in digests:
                yield topic, b""
        if before != digests:
            with open(self._path("announced"), "w") as stream:
                for topic, _ in _lines(self._announcements):
                    stream.write(topic + "\t\n")


def _digest(topic: str) -> int:
    return crc32(topic.encode()) >> 2


def _lines(path: str) -> "Iterator[tuple[str, bytes]]":
    with open(path, "rb") as stream:
        while line := stream.readline():
            at = line.index(b"\t")
            yield line[:at].decode(), line[at + 1 : -1]


class WifiHead:
    def __init__(self, board: "Board", gateway: "Gateway") -> None:
        settings = board.config["wifi"]
        self._gateway = gateway
        self._files = files = Files(board)
        self._stepped_ms = now_ms = board.clock.now_ms()
        self._is_busy = False
        board.radio.expects_frames = settings["nodes"] != [board.config.get("head_node")]
        # The nodes are still on the last channel, unless they have been given another since.
        saved, flashed = files.read_channel(), board.config["channel"]
        self._channels = saved if saved[:1] == bytes((flashed,)) else bytes((flashed, flashed))
        self._station = Station(board.radio, settings["network"], settings["passphrase"], self._channels[-1], now_ms)
        sockets = Sockets(self._station.name_server, settings["host"], settings["tls"], board.folder)
        tally = board.config["tally_spec"][0]
        self.publisher = Publisher(gateway, settings, tally, sockets, files, board.clock, os.urandom)

    def step(self, now_ms: int) -> bool:
        """True if it has more to do at once. It never waits, and nothing that goes wrong in it stops the count."""
        if not self._is_busy and ticks_diff(now_ms, self._stepped_ms) < _IDLE_MS:
            return False
        self._stepped_ms, self._is_busy = now_ms, False
        try:
            self._step(now_ms)
        except (OSError, MemoryError):
            pass
        return self._is_busy

    def _step(self, now_ms: int) -> None:
        publisher, flags = self.publisher, self._station.step(now_ms)
        if flags:
            publisher.disconnect()
            flags |= publisher.flags & telemetry.FLAG_NO_TIME
        else:
            self._is_busy = publisher.step()
        self._gateway.flags = self._gateway.flags & ~FLAGS | (flags or publisher.flags)
        if self._station.channel != self._channels[-1]:
            self._channels = bytes((self._channels[0], self._station.channel))
            self._files.write_channel(self._channels)
