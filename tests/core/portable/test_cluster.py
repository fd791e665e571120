import struct
from binascii import hexlify

from motewise_core.flow import record as flow_record
from motewise_core.radio import wire
from motewise_core.radio.application import Application
from motewise_core.radio.outbox import Outbox
from motewise_core.radio.peer import DEAF, DOWN, LISTENING
from motewise_core.radio.session import Signer
from motewise_core.ticks import TICKS_MASK, ticks_diff
from tests.core.portable.cluster_rig import Rig


def test_the_tag_is_rfc_4231_hmac():
    assert hexlify(Signer(b"Jefe", b"").tag(b"what do ya want ", b"for nothing?")) == b"5bdcc146bf60754e"


def test_the_head_follows_the_majority_across_the_tick_wrap():
    rig = Rig(now_ms=TICKS_MASK - 5000)
    rig.run(8, 0)
    rig.run(8, 2, 1, 1)
    rig.run(8, 2, 2, 0)
    states = rig.sink.states
    assert [states[at][2] for at in (6, 14, 22)] == [0, 1, 2]
    assert all(ticks_diff(end, start) == 512 for start, end, _ in states)
    assert all(states[at][1] == states[at + 1][0] for at in range(len(states) - 1))


def test_always_reports_each_epoch_with_the_radio_off_between():
    rig = Rig()
    rig.run(2, 0)
    before = len(rig.radios[0].sent), len(rig.downlinks)
    rig.run(20, 0)
    assert (len(rig.radios[0].sent), len(rig.downlinks)) == (before[0] + 20, before[1])
    assert not rig.radios[0].on


def test_paper_idles_the_node_that_disagrees():
    rig = Rig(4, "paper", idle_epochs=(3, 3))
    rig.run(40, 1, 1, 2, 1)
    sent = [len(radio.sent) for radio in rig.radios]
    assert sent[2] == 2 + 40 // 4  # two to open the session; then it is named each time that it speaks
    assert min(sent[0], sent[1], sent[3]) > sent[2] + 5
    assert rig.sink.states[-1][2] == 1


def test_paper_idles_y_nodes_in_turn_when_all_agree():
    for nodes, idle_nodes in ((4, 1), (5, 2)):
        rig = Rig(nodes, "paper", idle_nodes=idle_nodes)
        rig.run(100, 1)
        sent = [len(radio.sent) - 2 for radio in rig.radios]
        assert abs(sum(sent) - 100 * (nodes - idle_nodes)) <= 3
        assert max(sent) < 90


def test_a_lone_node_is_never_idled():
    rig = Rig(1, "paper")
    rig.run(20, 1)
    assert len(rig.radios[0].sent) == 22


def test_an_idled_node_takes_up_the_heads_path():
    rig = Rig(1)
    rig.run(10, 0)
    reporter = rig.nodes[0].policy.reporter
    reporter.obey(512, 2)
    scores = list(reporter._decoder.scores_q8)[:3]
    assert scores[2] == 0 and 0 < scores[0] < scores[1]


def test_time_that_nobody_heard_has_no_state():
    rig = Rig(2)
    rig.run(10, 1)
    rig.run(30, None)
    assert rig.sink.states[-1][1] < 17 * 512
    assert [peer.condition for peer in rig.head.peers] == [DEAF, DEAF]
    rig.run(4, 1)
    assert [peer.condition for peer in rig.head.peers] == [LISTENING, LISTENING]


def test_a_death_is_dated_back_to_the_last_packet():
    rig = Rig(2)
    rig.run(10, 0)
    rig.nodes[1] = None
    rig.run(wire.HEARTBEAT_MS // 512 + 50, 0)
    assert rig.sink.conditions[-1] == (2, 5120, DOWN)


def test_a_node_with_another_model_is_not_believed():
    rig = Rig(1)
    rig.head.identity ^= 1
    rig.run(10, 2)
    assert rig.head.peers[0].condition == DEAF and not rig.sink.states


def test_a_head_with_no_application_passes_any_record_on_and_says_whether_its_model_is_the_same():
    rig = Rig(1, application=Application)
    rig.head.identity ^= 1
    outbox = rig.nodes[0].outbox
    struct.pack_into("<I", outbox.payloads, outbox.post(99, 0, 4), 9000)
    rig.run(2, 0)
    assert rig.sink.records[0] == (1, 99, 0, struct.pack("<I", 9000), False)


def test_nodes_find_a_rebooted_head_again():
    rig = Rig(2)
    rig.run(10, 1)
    rig.boot_head()
    rig.run(wire.REPLY_AFTER_MS // 512 + 4, 1)
    assert [peer.condition for peer in rig.head.peers] == [LISTENING, LISTENING]


def test_records_arrive_once_and_on_time_through_lost_frames_and_acknowledgements():
    rig = Rig(1)
    rig.head.set_mode(wire.MODE_RECORD, 600_000, 0)
    rig.run(2, 0)
    radio = rig.radios[0]
    for turn in range(60):
        radio.reaches, radio.acknowledges = turn % 3 != 0, turn % 5 != 1
        rig.run(1, 0)
    times = [record[2] for record in rig.sink.records]
    assert times == list(range(times[0], times[-1] + 1, 128)) and len(times) > 230
    assert all(1 <= len(packet) <= 250 for packet in radio.sent)


def test_the_sequence_never_wraps_inside_a_session():
    rig = Rig(1)
    rig.run(2, 1)
    rig.nodes[0].uplink._session._sequence = 0xEFFE
    rig.run(10, 1)
    sent = rig.radios[0].sent
    assert sent[-1][2:6] != sent[3][2:6] and sent[-1][7] == 0
    assert rig.head.peers[0].heard_ms == rig.now_ms


def test_a_full_outbox_keeps_the_newest_and_owns_up():
    outbox = Outbox(4, 1)
    for number in range(6):
        outbox.payloads[outbox.post(flow_record.KIND, number, 1)] = number
    assert outbox.dropped and bytes(outbox.pack(250, 10))[8] == 2
    outbox.delivered()
    assert not outbox.due() and outbox.pack(250, 10) == b""
