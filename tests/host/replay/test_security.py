import copy
import hmac
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewise.boards import load_board
from motewise.flash.bundle import HEAD, Bundle
from motewise.road.models import load_road_model
from motewise_core.radio import wire
from motewise_core.radio.peer import LISTENING
from motewise_core.radio.session import Signer
from motewise_core.radio.uplink import AWAITING_REPLY
from tests.core.portable.cluster_rig import KEY, Rig
from tests.device.bench import road_site


@given(st.binary(max_size=100), st.binary(max_size=250), st.binary(max_size=8))
def test_the_tag_is_the_standard_librarys_hmac(key, message, context):
    assert Signer(key, b"").tag(message, context) == hmac.digest(key, message + context, "sha256")[:8]


def mutated(rng, packet):
    changed = bytearray(packet)
    while changed == packet:
        how = rng.randrange(4)
        if how == 0:
            changed[rng.randrange(len(changed))] ^= 1 << rng.randrange(8)
        elif how == 1:
            del changed[rng.randrange(len(changed)) :]
        elif how == 2:
            at = rng.randrange(len(changed))
            changed[at:at] = rng.randbytes(rng.randint(1, 8))
        else:
            changed[-8:] = rng.randbytes(8)
    return bytes(changed)


def beliefs(rig):
    """Everything that an accepted packet would change."""
    peers = [{k: v for k, v in vars(peer).items() if k != "session"} for peer in rig.head.peers]
    reports = [vars(report) for report in rig.head.application.policy.reports]
    links = [(n.uplink.idle_ms, n.uplink.state, n.uplink.mode, n.uplink.phase) for n in rig.nodes]
    return copy.deepcopy((peers, reports, links, len(rig.sink.conditions), len(rig.sink.records)))


def test_100000_random_mutated_and_replayed_packets_change_nothing():
    rng = random.Random(1)
    rig = Rig(4, "paper")
    for turn in range(20):
        if turn % 5 == 3:
            rig.boot_head()
        if turn % 4 == 2:
            rig.nodes[turn % 3] = rig.boot_node(turn % 3)
        rig.run(6, rng.randrange(3))  # ends with the nodes waiting for a reply
        assert sum(node.uplink.phase == AWAITING_REPLY for node in rig.nodes) >= 2
        old = [packet for radio in rig.radios for packet in radio.sent] + rig.downlinks
        before = beliefs(rig)
        for _ in range(5000):
            seen = rng.choice(old)
            packet = rng.choice(
                [seen, mutated(rng, seen), seen[:8] + rng.randbytes(rng.randrange(260)), rng.randbytes(16)]
            )
            rig.head.receive(packet, rig.now_ms)
            assert all(reply[0] == wire.KIND_OFFER for reply in rig.head.replies)
            for heard in (packet, *rig.head.replies):
                assert not any(node.uplink.receive(heard, rig.now_ms) for node in rig.nodes if heard[1:2])
            rig.head.replies.clear()
        assert beliefs(rig) == before
    rig.run(4, 1)
    assert all(peer.condition == LISTENING and rig.now_ms - peer.heard_ms < 1100 for peer in rig.head.peers)


def test_an_intercepted_packet_cannot_be_altered():
    rng = random.Random(2)
    rig = Rig(1)
    rig.run(2, 0)
    rig.radios[0].reaches = False
    rig.run(1, 2)
    unseen, before = rig.radios[0].sent[-1], beliefs(rig)
    for _ in range(3000):
        rig.head.receive(mutated(rng, unseen), rig.now_ms)
    assert beliefs(rig) == before
    rig.head.receive(unseen, rig.now_ms)
    assert beliefs(rig) != before


def test_well_signed_nonsense_does_not_crash_the_head():
    rng = random.Random(3)
    rig = Rig(2, "paper")
    rig.run(2, 0)
    session = rig.nodes[0].uplink._session
    for _ in range(5000):
        size = rng.choice([0, 5, 6, 48, rng.randrange(200)])
        record = bytes([rng.randrange(6), size]) + rng.randbytes(4) + rng.choice([b"\0\0", rng.randbytes(2)])
        body = (record + rng.randbytes(size))[: rng.choice([234, rng.randrange(234)])]
        rig.head.receive(session.seal(wire.KIND_UP | rng.randrange(4), body), rig.now_ms)
    rig.head.replies.clear()
    rig.nodes[0] = rig.boot_node(0)
    rig.run(6, 1)
    assert rig.sink.states[-1][2] == 1


def test_two_clusters_share_a_channel():
    ours, theirs = Rig(2, "paper"), Rig(2, "paper", key=KEY[::-1])
    for _ in range(20):
        for one, other, state in ((ours, theirs, 0), (theirs, ours, 2)):
            one.run(1, state)
            for radio in one.radios:
                other.head.receive(radio.sent[-1], other.now_ms)
            for radio in other.radios:
                radio.inbox += one.downlinks[-2:]
    assert {state[2] for state in ours.sink.states} == {0}
    assert {state[2] for state in theirs.sink.states[3:]} == {2}
    assert ours.head.refused >= 40


@pytest.mark.parametrize("name, joins", [("street", True), ("another street", False)])
def test_a_copied_site_file_with_another_name_makes_a_separate_cluster(name, joins):
    model = load_road_model("starter")
    sites = road_site(), road_site(name=name)
    keys = [
        Bundle(site, model, role, load_board()).settings["key"] for site, role in zip(sites, (HEAD, 1), strict=True)
    ]
    rig = Rig(1, key=keys[1])
    rig.key = keys[0]
    rig.boot_head()
    rig.run(10, 1)
    assert bool(rig.sink.states) == joins == (rig.head.refused < 3)
