"""The head's orders about an update, and what a node on trial makes of them."""

from motewise_core.radio import status, wire
from motewise_core.radio.peer import DEAF, DOWN, LISTENING
from motewise_core.ticks import TICKS_MASK
from motewise_core.update.trial import KEEP, PATIENCE_MS, SWAP, Trial
from tests.core.portable.cluster_rig import Rig

LEASE_MS = 600_000


def verdict(rig, trial, limit_s):
    """The trial's first verdict, and after how many seconds it came."""
    for epoch in range(2 * limit_s):
        rig.run(1, 0)
        decided = trial.step(rig.nodes[0].uplink, rig.now_ms)
        if decided:
            return decided, epoch * 0.512
    return 0, limit_s


def on_trial(is_new, mode, policy="thrifty"):
    rig = Rig(1, policy, now_ms=TICKS_MASK - 20_000)
    rig.head.set_mode(mode, LEASE_MS, rig.now_ms)
    trial = Trial(is_new, rig.now_ms)
    assert not trial.step(rig.nodes[0].uplink, rig.now_ms)
    return rig, trial


def test_a_node_of_another_version_is_not_believed():
    rig = Rig(2)
    rig.nodes[0].uplink.status[status.VERSION] = 1
    rig.run(20, 2, 0)
    assert [peer.condition for peer in rig.head.peers] == [DEAF, LISTENING]
    assert rig.sink.states and not any(state[2] for state in rig.sink.states)
    assert [node.uplink.orders for node in rig.nodes] == [wire.DISOWNED, 0]


def test_only_the_node_that_is_called_leaves_and_the_call_lapses():
    rig = Rig(2, "thrifty")
    rig.head.set_mode(wire.MODE_UPDATE, 5000, rig.now_ms)
    rig.head.relay(2, b"")
    rig.run(4, 0)
    assert [node.uplink.orders for node in rig.nodes] == [wire.MODE_UPDATE, wire.MODE_UPDATE | wire.CALLED]
    assert [peer.condition for peer in rig.head.peers] == [LISTENING, DOWN]
    rig.run(20, 0)
    rig.head.set_mode(wire.MODE_RECORD, 5000, rig.now_ms)
    rig.nodes[1].uplink.force_send()
    rig.run(2, 0)
    assert rig.nodes[1].uplink.orders == wire.MODE_RECORD


def test_the_head_relays_only_for_its_own_nodes_and_from_the_one_called():
    head = Rig(2).head
    for frame in b"\x40", b"\x40\x09nobody", b"\x40\x02yours":
        head.relay(2, frame)
    assert head.replies == [b"\x40\x02yours"]
    for frame in b"\x41\x02mine", b"\x41\x01another's", b"\x41":
        head.receive(frame, 0)
    assert [head.relay(2, b""), head.relay(2, b"")] == [b"\x41\x02mine", b""]


def test_a_node_that_every_epoch_is_answered_still_tells_its_build_in_an_update():
    rig, _ = on_trial(True, wire.MODE_UPDATE, "paper")
    rig.run(10, 2)
    rig.nodes[0].uplink.status[status.BUILD] = 6
    rig.run(6, 2)
    assert rig.head.peers[0].status[status.BUILD] == 6


def test_a_trial_lasts_while_the_update_does_and_ends_on_the_hosts_word():
    rig, trial = on_trial(True, wire.MODE_UPDATE)
    assert verdict(rig, trial, 130)[0] == 0
    rig.head.set_mode(wire.MODE_SETTLE, LEASE_MS, rig.now_ms)
    decided, after_s = verdict(rig, trial, 10)
    assert decided == KEEP and after_s < 3


def test_with_no_host_an_accepted_version_is_kept_after_a_minute():
    decided, after_s = verdict(*on_trial(False, wire.MODE_COUNT), limit_s=130)
    assert decided == KEEP and 59 <= after_s < 125


def test_a_node_follows_a_head_that_switches_its_version_or_its_channel():
    for changes_channel, limit_s in (False, 3), (True, 9):
        rig, trial = on_trial(False, wire.MODE_UPDATE)
        assert verdict(rig, trial, 5)[0] == 0
        rig.head.version += 1
        rig.radios[0].reaches = not changes_channel
        assert verdict(rig, trial, limit_s)[0] == SWAP


def test_a_new_version_goes_back_if_it_is_disowned_or_finds_no_head():
    rig, trial = on_trial(True, wire.MODE_SETTLE)
    rig.head.version += 1
    assert verdict(rig, trial, 2)[0] == SWAP
    rig, trial = on_trial(True, wire.MODE_SETTLE)
    rig.radios[0].reaches = False
    decided, after_s = verdict(rig, trial, 130)
    assert decided == SWAP and abs(after_s - PATIENCE_MS / 1000) < 1


def test_after_a_failed_try_the_old_version_stays_in_reach_and_a_call_ends_the_trial():
    rig, trial = on_trial(False, wire.MODE_SETTLE)
    rig.head.version += 1
    assert verdict(rig, trial, 60)[0] == 0
    rig.head.relay(1, b"")
    assert verdict(rig, trial, 3)[0] == KEEP
