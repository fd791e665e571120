"""A head that stalls, radios that start slowly or die, and other faults of real chips."""

import numpy as np
import pytest

from motewise.log import Coverage, Undated, open_log
from motewise.monitor import monitor
from motewise.recording import open_recording
from motewise.synth import Road, street, synthesise
from motewise.virtual import Air, Hardware, VirtualCluster
from motewise.virtual.mcu import WDT_RESET
from motewise_core.radio.peer import IDLE, LISTENING
from motewise_core.radio.service import service_head
from motewise_core.radio.status import BATTERY_MV
from tests.core.store.test_on_virtual_boards import BoardClock
from tests.device.bench import Firmware, road_site
from tests.device.probes import crash_of
from tools.road.head_stalls import count, speed_errors


def stall_head(rig, stall_ms):
    """After each frame's arrival, and before the head takes it."""
    espnow = rig.head.hardware.radio.espnow
    next_frame = espnow.next_frame

    def late(timeout_ms):
        frame = next_frame(timeout_ms)
        rig.head.hardware.spend(1000 * stall_ms() if frame else 0)
        return frame

    espnow.next_frame = late


def sighting_times_ms(rig):
    return [time_ms for time_ms, _ in rig.run(60).notes.sightings]


def test_stalls_of_the_head_change_no_speed(tmp_path, starter, no_naps):
    """Without naps, which would shift the nodes' slices from one run to the next."""
    road = Road(minutes=3, per_hour=300, most_at_once=1, platoon=0, snr_db=25, distractors_per_hour=0, seed=4)
    scene = synthesise(tmp_path / "road", street(nodes=3), road)
    recording = open_recording(tmp_path / "road")
    (steady, _), (passes, stalled) = (count(starter, recording, stall_ms, 50) for stall_ms in (0, 150))
    truth = [(label.middle_s, v.direction, v.speed_kmh) for label, v in zip(scene.labels, scene.vehicles, strict=True)]
    errors = speed_errors(passes, truth)
    assert stalled > 0.3 and len(errors) >= 8 and np.median(errors) < 0.025
    assert [each.speed_dkmh for each in passes] == pytest.approx([each.speed_dkmh for each in steady], rel=0.005)


@pytest.mark.parametrize("fault", ["stalled head", "slow start"])
def test_a_sighting_keeps_its_time_whatever_delays_its_frame(bench, road, no_naps, fault):
    rig = bench(road[0])
    if fault == "stalled head":
        stall_head(rig, lambda: 150 if rig.head.hardware.now_s > 2 else 0)
    else:
        start = rig.node.node_radio.NodeRadio.send
        rig.node.node_radio.NodeRadio.send = lambda *call: vars(rig.radio).update(start_us=100_000) or start(*call)
    expected_ms = sighting_times_ms(bench(road[0]))
    assert len(expected_ms) >= 2 and sighting_times_ms(rig) == pytest.approx(expected_ms, abs=3)


@pytest.mark.parametrize("stall_ms, condition", [(0, IDLE), (150, LISTENING)])
def test_a_node_that_has_stopped_waiting_is_not_counted_as_asleep(bench, road, monkeypatch, stall_ms, condition):
    monkeypatch.setattr(
        "motewise_core.road.scheduler.SleepScheduler.idle_ms", lambda _, __, now_ms, *___: 240_000 * (now_ms > 5000)
    )
    rig, conditions = bench(road[0]), []
    rig.notes.condition = lambda node_id, since_ms, condition: conditions.append(condition)
    stall_head(rig, lambda: stall_ms if rig.head.hardware.now_s > 2 else 0)
    rig.run(70)
    assert set(conditions) == {LISTENING, condition}


def test_reports_queued_during_a_stall_count_in_their_own_epoch():
    air, calls = Air(), []
    head, node = Firmware(Hardware(air=air)), Firmware(Hardware(air=air))
    clock = head.power.Clock(False)
    listener, sender = head.head_radio.HeadRadio(1, clock), node.node_radio.NodeRadio(1)

    class Head:
        replies = ()

        def wait_ms(self, now_ms):
            return max(0, 500 - now_ms)

        def receive(self, packet, now_ms, queued_ms):
            calls.append(packet)

        def tick(self, now_ms):
            calls.append("tick")

    for packet in b"a", b"b":
        sender.send(packet)
    head.hardware.spend(500_000)
    for packet in b"c", b"d":
        sender.send(packet)
    for _ in range(3):
        service_head(Head(), listener, clock, 250)
    assert calls == [b"a", b"b", b"c", "tick"]  # and later frames cannot put the tick off


def test_a_chip_with_no_adc_calibration_counts_with_its_battery_unknown(bench, road):
    rig = bench(road[0])
    rig.node.doubles["machine"].ADC.calibrated = False
    assert rig.run(2).peer.condition == LISTENING and rig.peer.status[BATTERY_MV] == 0


@pytest.mark.parametrize("ignored, errors", [(2, 0), (3, 1)])
def test_a_channel_that_did_not_take_is_set_again(ignored, errors):
    air = Air()
    head, node = Firmware(Hardware(air=air)), Firmware(Hardware(air=air))
    listener, sender = head.head_radio.HeadRadio(6, head.power.Clock(False)), node.node_radio.NodeRadio(6)
    node.hardware.radio.ignored_channel_sets = ignored
    sender.start(0)
    assert sender.send(b"hello") and listener.receive(0) == b"hello" and sender.errors == errors


def test_frames_that_were_acknowledged_outlast_a_restart_of_wifi():
    air = Air()
    head, node = Firmware(Hardware(air=air)), Firmware(Hardware(air=air))
    listener, sender = head.head_radio.HeadRadio(1, head.power.Clock(False)), node.node_radio.NodeRadio(1)
    sender.start(0)
    assert sender.send(b"first") and sender.send(b"second")
    head.hardware.radio.send_faults.append("ETIMEDOUT")
    assert not listener.send(b"reply") and listener.errors == 1
    assert [listener.receive(0) for _ in range(3)] == [b"first", b"second", None]


def test_a_head_with_no_nodes_runs_on_unless_its_driver_is_dead():
    head = Firmware()
    radio = head.head_radio.HeadRadio(1, head.power.Clock(False))
    while head.hardware.now_s < 6 * 3600:
        radio.receive(5000)
    assert radio.deaf and not radio.errors
    head.hardware.radio.out_of_buffers = True
    with pytest.raises(OSError, match="keeps failing"):
        while head.hardware.now_s < 6 * 3600 + 200:
            radio.receive(5000)


def test_a_head_whose_radio_is_dead_from_boot_lasts_three_minutes_and_feeds_its_watchdog():
    head = Firmware()
    radio = head.head_radio.HeadRadio(1, head.power.Clock(False))
    head.hardware.radio.out_of_buffers = True
    with pytest.raises(OSError, match="keeps failing"):
        while head.hardware.now_s < 240:
            radio.receive(0)
            for _ in range(16):
                radio.send(b"reply")
    assert head.hardware.now_s > 180


def test_a_dead_radio_resets_a_node_or_a_head_and_the_log_stays_dated_with_a_gap(tmp_path, starter):
    site = road_site()
    with VirtualCluster(site, tmp_path / "boards", speed=10, reboot_on_open=False) as cluster:
        cluster.install(starter)
        cluster.run_for(10)
        clock = BoardClock(cluster)
        monitor(site, tmp_path / "count.db", cluster.head.port, seconds=0, clock=clock)
        reset_ms = []
        for board in cluster.nodes[1], cluster.head:
            cluster.run_for(100)
            board.hardware.radio.out_of_buffers = True
            for _ in range(100):
                cluster.run_for(2)
                if WDT_RESET in board.hardware.resets:
                    break
            reset_ms.append(1000 * clock.time())
            assert "the radio keeps failing" in crash_of(board) and not board.hardware.radio.out_of_buffers
        cluster.run_for(150)
        cluster.head.reset(WDT_RESET)  # so that no host ever tells the run after the reset its time
        cluster.run_for(10)
        monitor(site, tmp_path / "count.db", cluster.head.port, seconds=0, clock=clock)
    with open_log(tmp_path / "count.db") as log:
        covered = [each for each in log.records(Coverage, site.name) if each.nodes_up]
        assert not list(log.records(Undated, site.name))
    # What the node held is gone. What the head held, the node sends again.
    for at_ms, is_covered in zip(reset_ms, (False, True), strict=True):
        assert any(each.start_ms <= at_ms - 4000 <= each.end_ms for each in covered) == is_covered
        assert any(at_ms - 190_000 < each.end_ms < at_ms for each in covered)
    assert covered[-1].start_ms > reset_ms[-1]
