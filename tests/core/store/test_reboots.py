"""What a reboot or a power cut of the head costs."""

from array import array
from copy import deepcopy

import pytest

from motewise.log import open_log
from motewise.recording import open_recording
from motewise.road.models import load_road_model
from motewise.synth import Road, synthesise
from motewise_core.follower import Follower
from motewise_core.road.scheduler import SleepScheduler
from tests.core.store import unix
from tests.core.store.rig import DAY_S, START_S
from tests.core.store.street import ROAD, Street
from tools.road.reboots import unmatched


def spans(log, nodes=1):
    """The time with at least that many nodes up."""
    joined = []
    for each in log.coverage(ROAD.name):
        if len(each.nodes_up) >= nodes:
            start_s = joined.pop()[0] if joined and joined[-1][1] == each.start_ms / 1000 else each.start_ms / 1000
            joined.append((start_s, each.end_ms / 1000))
    return joined


@pytest.mark.parametrize("seed", [0, 1, 3])
def test_ten_commands_in_a_row_lose_and_double_nothing_and_leave_no_gap(log, seed):
    rig = Street(seed, 300)
    rig.connect()
    rig.sleep(60)
    for _ in range(10):
        rig.fetch(log, reboots=True) if rig.random.random() < seed / 3 else rig.connect(reboots=True)
        rig.sleep(rig.random.uniform(0, 4 + 2 * seed))
    rig.sleep(max(30, START_S + 330 - rig.now_s))
    rig.fetch(log)
    assert rig.errors(log) == ([], 0)
    assert len(spans(log, 4)) == 1


def test_with_sightings_from_sound_ten_commands_lose_at_most_one_pass(tmp_path):
    """Weak and overlapping passes hang on what the tracker has learned. Each head gets the same sightings."""
    model = load_road_model("starter")
    synthesise(tmp_path / "road", ROAD, Road(minutes=4, per_hour=600, distractors_per_hour=0, seed=5))
    heard = {}
    for node_id, levels in open_recording(tmp_path / "road").all_levels(model.meta["signal"]).items():
        follower = Follower(model.for_node(node_id))
        slices = ((10_000 + 128 * at, array("h", row)) for at, row in enumerate(levels.tolist()))
        heard[node_id] = [(at_ms, deepcopy(follower.sighting)) for at_ms, row in slices if follower.hear(row, at_ms)]

    def count(first_s, commands):
        rig = Street(0, 0)
        for mote in rig.motes:
            mote.heard = heard[mote.place.id][:]
        with open_log(tmp_path / f"{first_s}.db", write=True) as log:
            rig.connect()
            rig.sleep(first_s)
            for number in range(commands):
                rig.fetch(log, reboots=True) if number % 2 else rig.connect(reboots=True)
                rig.sleep(first_s % 7)
            rig.sleep(max(30, START_S + 280 - rig.now_s))
            rig.fetch(log)
            assert len(spans(log, 4)) == 1
            return log.passes(ROAD.name).time_ms / 1000

    calm_s = count(0, 0)
    differences = [tuple(map(len, unmatched(calm_s, count(first_s, 10)))) for first_s in (43, 59, 76, 90)]
    print(f"{len(calm_s)} passes; lost and gained in each run of ten commands: {differences}")
    assert len(calm_s) > 25 and max(map(max, differences)) <= 1 and sum(lost for lost, _ in differences) <= 1


@pytest.mark.parametrize("cut_s", [118.5, 121, 122.6, 124])
def test_when_all_power_goes_at_most_ten_seconds_are_lost_and_they_are_a_gap(log, cut_s):
    rig = Street(round(cut_s), 150, per_hour=900)
    rig.connect()
    rig.sleep(START_S + cut_s - rig.now_s)
    rig.motes = []
    rig.now_s = rig._slice_s = rig.now_s + DAY_S
    rig.boot()
    rig.sleep(10)
    rig.fetch(log)
    ((_, end_s),) = spans(log)
    missed_s, extra = rig.errors(log)
    assert cut_s - 10 < end_s - START_S < cut_s and min(missed_s) > end_s - 0.2 and not extra


def test_fetches_that_follow_one_another_leave_no_gap(log):
    rig = Street(2, 200)
    for step in range(16):
        rig.sleep(12 + step / 1000)  # marks are rounded to 10 ms, and differently in each segment
        rig.fetch(log)
    assert len(spans(log)) == 1


def test_a_head_that_was_off_for_a_minute_is_dated_by_its_nodes_and_makes_up_the_time(log):
    rig = Street(5, 300)
    rig.connect()
    rig.sleep(100)
    rig.boot(off_s=60)
    rig.sleep(170)
    rig.motes = []
    rig.boot(off_s=600)  # so that no host ever meets the second run
    rig.sleep(10)
    rig.fetch(log)
    assert rig.errors(log) == ([], 0) and len(spans(log, 4)) == 1


def test_an_outage_longer_than_the_nodes_remember_is_a_gap_with_every_missed_vehicle_in_it(log):
    rig = Street(6, 500)
    rig.connect()
    rig.sleep(60)
    rig.boot(off_s=400)
    rig.sleep(80)
    rig.fetch(log)
    (_, lost_s), (back_s, _) = spans(log, 4)
    missed_s, extra = rig.errors(log)
    assert 100 < START_S + 460 - back_s < 180 and lost_s < min(missed_s) and max(missed_s) < back_s and not extra


def test_a_node_that_died_with_the_reboot_does_not_hold_up_the_count(log):
    rig = Street(7, 150)
    rig.connect()
    rig.sleep(60)
    rig.motes[1].works = False
    rig.fetch(log, reboots=True)
    rig.sleep(100)
    rig.fetch(log)
    assert rig.errors(log) == ([], 0) and log.coverage(ROAD.name)[-1].nodes_up == (1, 3, 4)


@pytest.mark.parametrize("is_last", [False, True])
def test_a_frame_that_the_heads_radio_acknowledged_and_lost_is_a_gap_for_that_node(log, is_last):
    rig = Street(8)
    rig.connect()
    mote = rig.motes[0]
    peak_s = next(at_s for at_s, _ in mote.peaks if at_s > START_S + 70)
    rig.sleep(peak_s + 1.3 - rig.now_s)
    mote.swallowed = 1
    if is_last:  # so that only its heartbeat can tell
        del mote.peaks[1:]
    rig.sleep(100)
    rig.fetch(log)
    gaps = [each for each in log.coverage(ROAD.name) if each.nodes_up == (2, 3, 4)]
    assert any(each.start_ms / 1000 < peak_s + 1.3 < each.end_ms / 1000 for each in gaps)


def test_a_cut_at_any_write_to_flash_loses_and_doubles_nothing(tmp_path):
    class Cut(Exception):
        pass

    for writes in range(7):
        rig = Street(9, 70, per_hour=1200)
        rig.connect()
        rig.sleep(50)
        left = [writes]

        def cutting(write, left=left):
            def cut(*arguments):
                left[0] -= 1
                if left[0] == -1:
                    raise Cut
                write(*arguments)

            return cut

        rig.flash.append, rig.flash.write_tail = cutting(rig.flash.append), cutting(rig.flash.write_tail)
        with open_log(tmp_path / str(writes), write=True) as log:
            with pytest.raises(Cut):
                rig.fetch(log)
            rig.boot()
            rig.sleep(45)
            rig.fetch(log)
            assert rig.errors(log) == ([], 0)


def test_flash_lasts_five_years_of_sixteen_nodes_on_a_busy_road(tmp_path):
    with unix.start("on_unix_wear.py", tmp_path, 15_000, 16, heap="6m") as process:
        erases, blocks = map(int, process.stdout.read().split())
    print(f"{erases} erases a day over {blocks} blocks: {100_000 * blocks / erases / 365.25:.1f} years")
    assert 5 * 365.25 * erases < 100_000 * blocks


def test_no_node_is_sent_to_sleep_in_the_first_minute_after_a_boot(monkeypatch):
    monkeypatch.setattr(SleepScheduler, "idle_ms", lambda *_: 240_000)
    rig = Street(0, per_hour=900)
    for _ in range(55):
        rig.sleep(1)
        assert not any(peer.idle_total_s for peer in rig.gateway.head.peers)
    rig.sleep(70)
    assert all(peer.idle_total_s for peer in rig.gateway.head.peers)
