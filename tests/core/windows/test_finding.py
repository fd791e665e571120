"""Nodes that must find their head: new ones, lost ones, and those that were flashed for another kind."""

import random

import pytest

from motewise_core.model import Model
from motewise_core.radio import wire
from motewise_core.radio.head import Head
from motewise_core.radio.outbox import Outbox
from motewise_core.radio.searching import RoamingUplink
from motewise_core.radio.service import service_radio
from motewise_core.radio.uplink import Uplink
from motewise_core.radio.windowed_uplink import WindowedUplink
from motewise_core.radio.windows import Windows
from motewise_core.ticks import ticks_add, ticks_diff

KEY = "00" * 16


class Link:
    """One node and its head, a slice at a time. Also the node's radio and the head's sink."""

    def __init__(self, uplink_class, has_windows=True, seed=0):
        self._random, self._has_windows = random.Random(seed), has_windows
        self.now_ms = (1 << 30) - self._random.randrange(300_000)  # the ticks will wrap
        self.channel = self.head_channel = 6
        self.in_range, self.is_pinned = True, False
        self.inbox, self.delays_ms = [], []
        self.sends = self.listening_ms = 0
        self.boot_head()
        self.boot_node(uplink_class)

    def boot_head(self):
        config = {"key": KEY, "layout": {"nodes": [[1, 0, 0]]}, "windows_spec": self._has_windows and Windows}
        self.head = Head(Model("bare", {"identity": 7}), config, self._random.randbytes(16), self, self.now_ms)

    def boot_node(self, uplink_class):
        self.uplink = uplink_class({"id": 1, "key": KEY}, self._random.randbytes(16), Outbox(4, 1), 7, Outbox(1, 1))

    def run(self, seconds, is_node_on=True):
        for _ in range(round(seconds * 1000 / wire.SLICE_MS)):
            for _ in range(wire.SLICE_MS // 16):
                self.now_ms = ticks_add(self.now_ms, 16)
                self.head.tick(self.now_ms)
                self.listening_ms += 16 * self.listens()
            if is_node_on:
                service_radio(self.uplink, self, self.now_ms)

    def delay_s(self, within_s):
        """Until the head has a record that the node posts now."""
        self.uplink.outbox.post(1, self.now_ms, 1)
        self.run(within_s)
        (delay_ms,), self.delays_ms = self.delays_ms, []
        return delay_ms / 1000

    def listens(self):
        return not self.head.windows or self.head.windows.listens

    def record(self, node_id, kind, time_ms, payload, trusted):
        self.delays_ms.append(ticks_diff(self.now_ms, time_ms))

    def start(self, now_ms):
        return now_ms

    def send(self, packet):
        self.sends += 1
        arrives = self.in_range and self.listens() and self.channel == self.head_channel
        if arrives:
            self.head.receive(packet, self.now_ms)
        self.inbox, self.head.replies = self.head.replies, []
        return arrives or not self.is_pinned

    def receive(self, wait_ms):
        return self.inbox.pop() if self.inbox else None

    def pin(self):
        self.is_pinned = True

    def unpin(self):
        self.is_pinned = False

    def next_channel(self, channels):
        self.channel = self.channel % channels + 1

    def __getattr__(self, name):
        return lambda *news: None


@pytest.mark.parametrize("seed", range(5))
def test_a_new_node_finds_a_sleeping_head_within_two_windows(seed):
    link = Link(WindowedUplink, seed=seed)
    link.run(100 + seed, is_node_on=False)
    assert link.delay_s(15) < 11 and link.sends < 50
    link.run(100)
    link.sends = link.listening_ms = 0
    assert max(link.delay_s(7) for _ in range(10)) < 5.4
    assert link.sends <= 15 and link.listening_ms < 0.15 * 70_000


def test_a_lost_node_searches_ever_less_often_and_comes_back():
    link = Link(WindowedUplink)
    link.run(20)
    link.in_range = False
    link.run(600)
    link.sends = 0
    link.run(320)
    assert link.sends * wire.SLICE_MS < 0.05 * 320_000
    link.in_range = True
    assert link.delay_s(190) < 180


@pytest.mark.parametrize("seed", range(3))
def test_a_rebooted_head_listens_until_its_node_is_back(seed):
    link = Link(WindowedUplink, seed=seed)
    link.run(21 + seed)
    link.boot_head()
    link.run(70)
    assert link.head.peers[0].up and link.delay_s(7) < 5.4


def test_with_a_host_records_come_at_once_and_none_is_lost_when_it_leaves():
    link = Link(WindowedUplink)
    link.run(20)
    for _ in range(70):
        link.head.windows.attend(link.now_ms)
        link.run(1)
    assert link.delay_s(1) < 0.2
    delays_s = [link.delay_s(7) for _ in range(25)]
    assert max(delays_s) < 5.4 and min(delays_s[-5:]) > 0.2 and link.uplink.status[6] == 0


@pytest.mark.parametrize("uplink_class, has_windows", [(Uplink, True), (WindowedUplink, False)])
def test_boards_flashed_for_different_power_stay_live(uplink_class, has_windows):
    link = Link(uplink_class, has_windows)
    link.run(5)
    assert max(link.delay_s(33) for _ in range(10)) < 0.2


@pytest.mark.parametrize("channel", [1, 5, 7, 11])
def test_a_roaming_node_follows_its_head_to_another_channel(channel):
    link = Link(RoamingUplink, has_windows=False)
    link.run(5)
    link.head_channel = channel
    assert link.delay_s(10) < 6 and link.channel == channel
    link.in_range = False
    link.run(300)
    link.in_range = True
    assert link.delay_s(35) < 17 and link.channel == channel
