"""The simulated radio. It decides which frames are lost, and keeps the accounts of frames and charge."""

import random
import struct
from collections import deque

from motewise.boards.energy import reply_ms
from motewise.replay.head_board import HeadBoard
from motewise.replay.results import NodeResult, Replay
from motewise_core.radio import wire


class Air:
    """Each frame, and each link-level acknowledgement, is lost with the same chance."""

    def __init__(self, result: Replay, head: HeadBoard, loss: float, seed: int) -> None:
        self.result = result
        self.head = head
        self.radios = {
            node.id: (Loopback if node.id == result.site.head.node else Radio)(self, node) for node in result.nodes
        }
        self._loss = loss
        self._random = random.Random(seed).random

    def carries(self) -> bool:
        return self._random() >= self._loss

    def from_head(self, replies: list[bytes]) -> None:
        for packet in replies:
            if packet[1] == self.result.site.head.node:
                self.radios[packet[1]].hear(packet)
                continue
            self.result.frames_down += 1
            self.result.bytes_down += len(packet)
            self.radios[packet[1]].node.replies += 1
            if self.carries():
                self.radios[packet[1]].hear(packet)


class Radio:
    """One node's `motewise_core.radio.service.NodeRadio`."""

    def __init__(self, air: Air, node: NodeResult) -> None:
        self._air = air
        self.node = node
        self._inbox: deque[bytes] = deque()
        self._on_since_ms: int | None = None
        self._waited_ms = 0  # since the last send; earlier waits are part of the time on
        self._pinned = False

    def start(self, now_ms: int) -> int:
        return now_ms

    def send(self, packet: bytes) -> bool:
        air, result, usage = self._air, self._air.result, self.node.usage
        result.frames_up += 1
        result.bytes_up += len(packet)
        usage.sends += 1
        if self._on_since_ms is None:
            self._on_since_ms = result.now_ms
        self._waited_ms = 0
        replies = air.head.take(packet, result.now_ms) if air.carries() else None
        air.from_head(replies or [])
        acknowledged = not self._pinned or (replies is not None and air.carries())
        usage.unanswered += not acknowledged
        return acknowledged

    def hear(self, packet: bytes) -> None:
        if self._on_since_ms is not None:
            self._inbox.append(packet)

    def receive(self, wait_ms: int) -> bytes | None:
        self._waited_ms += min(wait_ms, reply_ms(self._air.result.methods.windows)) if self._inbox else wait_ms
        if not self._inbox:
            return None
        packet = self._inbox.popleft()
        if packet[0] == wire.KIND_REPLY and (idle_ms := struct.unpack_from(wire.REPLY, packet, 2)[0]):
            self.node.idle_spans_ms.extend((self._air.result.now_ms, self._air.result.now_ms + idle_ms))
        return packet

    def off(self) -> None:
        if self._on_since_ms is not None:
            self.node.usage.listening_ms += self._air.result.now_ms - self._on_since_ms + self._waited_ms
        self._on_since_ms, self._waited_ms = None, 0
        self._inbox.clear()

    def pin(self) -> None:
        self._pinned = True

    def unpin(self) -> None:
        self._pinned = False

    def next_channel(self, channels: int) -> None:
        """A replay has one channel."""


class Loopback(Radio):
    """For the node on the head's own board. It loses nothing and costs nothing."""

    def send(self, packet: bytes) -> bool:
        self._air.from_head(self._air.head.take(packet, self._air.result.now_ms, by_radio=False) or [])
        return True

    def hear(self, packet: bytes) -> None:
        self._inbox.append(packet)
