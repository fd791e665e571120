"""The host's end and a node's receiver, over an air that the test controls."""

import random
import zlib
from types import SimpleNamespace

import pytest

from motewise.cluster.settings import board_key
from motewise.errors import MotewiseError
from motewise.flash.versions import update_key
from motewise.update.radio_link import NodeLost, RadioLink
from motewise_core.radio import wire
from motewise_core.radio.session import Signer
from motewise_core.store import telemetry
from motewise_core.update.receiver import Receiver
from tests.device.bench import road_site

SITE = road_site(2)
KEY = update_key(SITE, 1)
REQUESTS = [random.Random(size).randbytes(size).hex() for size in (1, 150, 4000, 3, 900)]


class Air:
    """Stands where the head's link would. The node answers a request with the request, reversed."""

    def __init__(self, loss=0.0, nonce=b"visit 1."):
        self.executed, self.down, self.up = [], [], []
        self.receiver = Receiver(1, KEY, nonce, self._execute)
        self.clock = SimpleNamespace(sleep=lambda seconds: None)
        self.reaches = lambda frame: self._random.random() >= loss
        self._random = random.Random(1)
        self._relays = 0
        self._answer = b""

    def _execute(self, message):
        self.executed.append(code := zlib.decompress(message, -12).decode())
        if code == "fail":
            raise OSError(28)
        return code[::-1].encode()

    def status(self):
        return SimpleNamespace(uptime_s=1 + self._relays // 30)

    def relay(self, mode, called=0, frame=b""):
        assert len(telemetry.encode(telemetry.RELAY, bytes(4), 0, bytes(2) + frame)) <= 256  # the head's longest line
        self._relays += 1
        answer, self._answer = self._answer, b""
        self.down += [frame] if frame else []
        if frame and self.reaches(frame) and (made := self.receiver.receive(frame)):
            assert len(made) <= wire.MAX_PACKET_BYTES
            self.up.append(made)
            self._answer = made if self.reaches(made) else b""
        return answer


def visit(air, requests=REQUESTS, key=KEY):
    link = RadioLink(air, 1, key)
    link.open(30)
    return [link.run(code).decode() for code in requests]


@pytest.mark.parametrize("loss", [0, 0.2, 0.6])
def test_each_request_is_carried_out_once_and_in_order(loss):
    air = Air(loss)
    assert visit(air) == [code[::-1] for code in REQUESTS]
    assert air.executed == REQUESTS


def test_a_nodes_error_is_passed_on():
    with pytest.raises(MotewiseError, match=r"node 1 reported OSError\(28\)"):
        visit(Air(), ["fail"])


@pytest.mark.parametrize(
    "key", [board_key(SITE), update_key(SITE, 2), update_key(road_site(name="other"), 1), bytes(16)]
)
def test_no_key_that_another_board_has_will_do(key):
    air = Air()
    with pytest.raises(NodeLost):
        visit(air, key=key)
    visit(recorded := Air())
    for frame in recorded.down:  # even given the nonce, which is no secret
        assert not air.receiver.receive(Signer(key, b"").seal(frame[: -wire.TAG_BYTES], b"visit 1."))
    assert not air.executed and not air.up


def test_a_frame_with_any_bit_changed_or_cut_short_is_ignored():
    visit(recorded := Air(), ["x"])
    air = Air()
    for frame in recorded.down:
        number = int.from_bytes(frame)
        flipped = [(number ^ 1 << bit).to_bytes(len(frame)) for bit in range(8 * len(frame))]
        assert not any(map(air.receiver.receive, flipped + [frame[:size] for size in range(len(frame))]))
    assert not air.executed
    assert any(list(map(air.receiver.receive, recorded.down))) and air.executed == ["x"]


def test_a_recorded_visit_does_nothing_in_the_same_visit_or_a_later_one():
    visit(first := Air(0.2))
    later = Air(nonce=b"visit 2.")
    for frame in first.down + first.up:
        first.receiver.receive(frame)
        later.receiver.receive(frame)
    assert first.executed == REQUESTS and not later.executed
    assert later.receiver.done == 0, "or replays would keep the node from going back to work"
    assert visit(later, ["x"]) == ["x"]


def test_recorded_answers_do_not_pass_for_a_node():
    visit(first := Air())
    replayed = Air(loss=1)
    answers, relay = iter(first.up * 1000), replayed.relay
    replayed.relay = lambda *arguments: relay(*arguments) or next(answers)
    with pytest.raises(NodeLost):
        visit(replayed, [])


def test_a_request_of_which_one_fragment_never_comes_is_not_carried_out():
    air = Air()
    air.reaches = lambda frame: frame[0] != wire.KIND_TO_RECEIVER or frame[4] != 7
    with pytest.raises(NodeLost):
        visit(air)
    assert air.executed == REQUESTS[:2]
