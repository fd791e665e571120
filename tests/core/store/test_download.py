import struct
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motewise.errors import MotewiseError
from motewise.link import LinkLost
from motewise.log import FlowEvent, Health, Level, Pass, Undated, open_log
from motewise.monitor import JournalDownload, date_run
from motewise_core.flow import record as flow_record
from motewise_core.radio import peer, wire
from motewise_core.radio.status import ASLEEP_S, BATTERY_MV, FLAGS, FRAMES, IDENTITY, LEVEL_Q4
from motewise_core.road import records
from motewise_core.store import journal, telemetry
from tests.core.portable.gateway_doubles import Flash
from tests.core.store.rig import DAY_S, SITE, START_S, Killed, Rig, facts, worst_error_s


def stated_error_s(log):
    return max(stretch.clock_error_ms for stretch in log.coverage(SITE.name)) / 1000


def observed(log):
    return [(s.start_ms / 1000, s.end_ms / 1000) for s in log.coverage(SITE.name) if s.nodes_up]


def test_fourteen_days_of_a_busy_road_fit_a_stock_board_with_sixteen_nodes(log):
    rig = Rig(drift_ppm=40, nodes=16)
    rig.connect()
    rig.run(14 * DAY_S, 15_050 / 1440)
    assert len(rig.truth) >= 14 * 15_000 and not rig.gateway.journal.overflowed
    print(f"{len(rig.truth)} passes in {sum(map(len, rig.flash.files.values()))} bytes, {rig.flash.free_kb()} kB free")
    assert rig.flash.free_kb() >= journal.RESERVE_KB
    assert rig.flash.appends < 14 * 1440 * 1.02
    rig.fetch(log)
    assert worst_error_s(log, rig.truth) < 0.2  # uncorrected, 48 s
    assert len(observed(log)) == 1 and sum(map(len, rig.flash.files.values())) < 400


@pytest.mark.parametrize("reboots", [False, True])
def test_a_full_journal_keeps_both_ends_and_the_time_between_is_a_gap_that_is_said(log, reboots):
    rig = Rig(flash=Flash(other_kb=1696))
    rig.connect()
    rig.run(DAY_S, 15)
    assert rig.connect(reboots).latest.flags & telemetry.FLAG_JOURNAL_FULL
    rig.fetch(log)
    (start_s, lost_s), (back_s, _) = observed(log)[:2]
    assert start_s < rig.truth[0][0] and back_s - lost_s > DAY_S / 3
    times_s = log.passes(SITE.name).time_ms / 1000
    for from_s, to_s in (start_s, lost_s - 60), (back_s + 60, rig.now_s):
        true_s = [each[0] for each in rig.truth if from_s < each[0] < to_s]
        assert times_s[(from_s < times_s) & (times_s < to_s)] == pytest.approx(true_s, abs=0.2)
    (note,) = rig.notes
    assert "journal was full" in note and f"{datetime.fromtimestamp(back_s, UTC):%H:%M} is lost" in note


@pytest.mark.parametrize(
    "drift_ppm, closing_reboots", [(-400, False), (400, False), (30, False), (-30, True), (30, True), (400, True)]
)
def test_a_count_is_dated_though_the_port_reboots_the_head(log, drift_ppm, closing_reboots):
    rig = Rig(drift_ppm)
    rig.connect(reboots=True)
    if closing_reboots:
        rig.boot()
    rig.run(4 * DAY_S)
    rig.sleep(41)
    rig.fetch(log, reboots=True)
    assert worst_error_s(log, rig.truth) < 60  # uncorrected, up to 138 s
    if abs(drift_ppm) < 50:
        assert worst_error_s(log, rig.truth) <= stated_error_s(log)


def test_a_head_switched_on_with_no_host_is_dated_back_from_the_reboot_that_the_host_saw(log):
    rig = Rig()
    rig.run(3600, 1)
    rig.boot(25, power_kept=True)  # its watchdog
    rig.run(3600, 1)
    rig.fetch(log, reboots=True)
    assert worst_error_s(log, rig.truth) <= stated_error_s(log) < 120


def test_between_two_power_cuts_time_is_unknowable_until_the_user_says(log):
    rig = Rig()
    rig.connect()
    rig.run(3600, 1)
    rig.boot(off_s=5 * 3600)
    switched_on_s, before = rig.now_s, len(rig.truth)
    rig.run(7200, 1)
    during = len(rig.truth) - before
    rig.boot(off_s=3 * 3600)
    rig.run(3600, 1)
    rig.fetch(log)
    (run,) = log.records(Undated, SITE.name)
    assert run.passes == during == sum(each.time_ms is None for each in log.records(Pass, SITE.name))
    assert run.earliest_ms / 1000 < switched_on_s < (run.latest_ms - run.duration_ms) / 1000
    assert len(observed(log)) == 2

    with pytest.raises(MotewiseError, match="overlap"):
        date_run(log, SITE.name, 1000 * START_S)
    date_run(log, SITE.name, round(1000 * switched_on_s))
    assert log.passes(SITE.name).time_ms / 1000 == pytest.approx([each[0] for each in rig.truth], abs=0.2)
    assert len(observed(log)) == 3 and not list(log.records(Undated, SITE.name))


@pytest.mark.parametrize("ending", ["flat battery", "ctrl-c"])
def test_a_run_that_ended_long_ago_is_not_dated_by_the_hosts_reboot(log, ending):
    rig = Rig()
    rig.run(3600, 1)
    if ending == "ctrl-c":
        rig.gateway.stop(True)
        rig.now_s += DAY_S
    else:
        rig.boot(off_s=DAY_S)  # the cable powers it, too briefly for any entry
        rig.sleep(10)
    rig.fetch(log, reboots=True)
    assert not len(log.passes(SITE.name).time_ms)


@pytest.mark.parametrize("chip_ppm", [2, 60])
def test_a_ds3231_dates_every_run(log, chip_ppm):
    rig = Rig(drift_ppm=300, chip_ppm=chip_ppm)
    assert rig.connect().chip_error_s is None
    for _ in range(3):
        rig.boot(off_s=DAY_S)
        rig.run(6 * 3600)
    rig.boot(off_s=DAY_S)
    rig.fetch(log)
    assert worst_error_s(log, rig.truth) <= 2 <= stated_error_s(log)


def test_a_stopped_ds3231_is_not_believed(log):
    rig = Rig(chip_ppm=2)
    rig.connect()
    rig.bus.stopped = True
    rig.boot(off_s=DAY_S)
    rig.run(3600, 1)
    rig.boot(off_s=DAY_S)
    rig.sleep(10)
    rig.fetch(log)
    assert not len(log.passes(SITE.name).time_ms)


def test_a_computer_with_a_wrong_clock_does_not_stretch_the_count(log):
    rig = Rig()
    rig.host_error_s = 3600
    rig.connect()
    rig.run(DAY_S)
    rig.host_error_s = -START_S
    with pytest.raises(MotewiseError, match="clock is not set"):
        rig.connect()
    rig.host_error_s = 0
    rig.fetch(log, trust_clock=True)
    assert worst_error_s(log, rig.truth) < 0.2


def test_the_host_may_be_killed_at_any_command(tmp_path):
    for commands in range(100):
        rig = Rig()
        rig.connect()
        rig.run(600, 5)
        rig.gateway.journal.rotate()
        rig.boot(off_s=30)
        rig.run(600, 5)
        rig.gateway.journal.rotate()
        with open_log(tmp_path / str(commands), write=True) as log:
            log.db.execute("PRAGMA synchronous = OFF")
            rig.writes_left = commands
            try:
                rig.fetch(log, reboots=True)
            except Killed:
                rig.fetch(log, reboots=commands % 2)
            else:
                break
            assert worst_error_s(log, rig.truth) < 60 and not list(log.records(Undated, SITE.name))
    assert 10 < commands < 99


def test_a_second_log_gets_nothing_of_the_first(log, tmp_path):
    rig = Rig()
    rig.run(600, 5)
    rig.fetch(log)
    rig.truth.clear()
    rig.run(600, 5)
    with open_log(tmp_path / "second.db", write=True) as second:
        rig.fetch(second)
        assert worst_error_s(second, rig.truth) < 0.2


@settings(max_examples=25)
@given(st.integers(1, 60), st.sampled_from([b"", b"\xff" * 40, b"\0" * 40]))
def test_a_torn_write_costs_only_its_own_minute_which_is_a_gap(tmp_path_factory, cut, rubbish):
    rig = Rig()
    rig.connect()
    rig.run(300, 10)
    kept, whole_until_s = rig.truth[:], rig.now_s
    rig.run(60, 10)
    rig.flash.files[0] = rig.flash.files[0][:-cut] + rubbish
    rig.truth = kept
    rig.boot()
    back_s = rig.now_s
    rig.run(300, 10)
    with open_log(tmp_path_factory.mktemp("torn") / "log", write=True) as log:
        rig.fetch(log)
        assert worst_error_s(log, rig.truth) < 0.2
        first, second = observed(log)
    assert whole_until_s - 21 < first[1] < whole_until_s and second[0] == pytest.approx(back_s, abs=0.2)


def test_rot_in_the_open_segment_does_not_stop_the_monitor(log):
    rig = Rig()
    rig.run(300, 10)
    rig.flash.files[0] = rig.flash.files[0][:200] + b"rot" + rig.flash.files[0][203:]
    download = JournalDownload(rig.connect(), log, SITE)
    download.poll()
    rig.truth.clear()
    rig.run(60, 10)
    assert [facts(r) for _, r in download.poll() if isinstance(r, Pass)] == [each[1:] for each in rig.truth]


def test_failing_flash_is_reported_and_shows_as_a_gap(log):
    rig = Rig()
    rig.run(300, 5)
    kept = rig.truth[:]
    rig.flash.broken = True
    rig.run(300, 5)
    rig.flash.broken, rig.truth = False, kept
    rig.run(300, 5)
    rig.fetch(log)
    assert worst_error_s(log, rig.truth) < 0.2 and len(observed(log)) == 2
    assert "flash_failed" in [flag for health in log.records(Health, SITE.name) for flag in health.flags]


def test_coverage_follows_nodes_even_when_a_death_is_noticed_late(log):
    rig = Rig()
    download = JournalDownload(rig.connect(), log, SITE)
    node = rig.gateway.head.peers[1]
    rig.run(120)
    node.condition, node.overdue_ms = peer.LISTENING, rig.ticks_ms(-150)
    node.heard_ms = rig.ticks_ms()
    node.status[LEVEL_Q4], node.status[BATTERY_MV], node.status[FLAGS] = 1600, 3700, wire.FLAG_CLIPPING
    node.status[IDENTITY] = rig.gateway.head.identity
    rig.gateway.status(node, node.heard_ms)
    died_s = rig.now_s
    for _ in range(30):
        rig.sleep(10)
        download.poll()
    rig.gateway.unreliable(rig.ticks_ms(), records.DENSE)
    rig.run(120)
    download.finish()
    stretches = log.coverage(SITE.name)
    assert [(s.nodes_up, s.unreliable) for s in stretches] == [((1, 2), False), ((1,), False), ((1,), True)]
    assert stretches[0].end_ms / 1000 == pytest.approx(died_s, abs=0.2)
    assert {(level.node, level.level_dbfs) for level in log.records(Level, SITE.name)} == {(2, -40)}
    health = next(each for each in log.records(Health, SITE.name) if each.node == 2)
    assert (health.battery_mv, health.flags) == (3700, ("clipping",))


@pytest.mark.parametrize("dated", [True, False])
def test_a_cause_reaches_the_log_and_the_first_release_has_none(log, dated):
    rig = Rig()
    switched_on_s = rig.now_s
    rig.run(120)
    rig.gateway.journal.switch(records.UNRELIABLE_SWITCH, rig.ticks_ms(), True)  # as the first release wrote it
    for cause in records.DENSE, records.WEATHER, records.RELIABLE:
        rig.run(120)
        rig.gateway.unreliable(rig.ticks_ms(30), cause)
        rig.gateway.journal.rotate()
    rig.run(120)
    if not dated:
        rig.boot(off_s=DAY_S)
        rig.sleep(10)
    rig.fetch(log)
    if not dated:
        date_run(log, SITE.name, round(1000 * switched_on_s))
    found = [(round(s.start_ms / 1000 - switched_on_s), s.unreliable, s.cause) for s in log.coverage(SITE.name)]
    assert found[1:5] == [(120, True, None), (210, True, "dense"), (330, True, "wind or rain"), (450, False, None)]


def test_a_cause_that_is_dated_back_marks_what_a_live_monitor_has_logged_already(log):
    rig = Rig()
    download = JournalDownload(rig.connect(), log, SITE)
    for minute in range(12):
        rig.run(60)
        download.poll()
        if minute == 9:
            rig.gateway.unreliable(rig.ticks_ms(300), records.DENSE)
            since_s = rig.now_s - 300
    clear, marked = log.coverage(SITE.name)
    assert not clear.unreliable and marked.cause == "dense" and abs(marked.start_ms / 1000 - since_s) <= 30


def test_radio_use_is_summed_across_the_counters_wrap(log):
    rig = Rig()
    node = rig.gateway.head.peers[0]
    for step in range(4):
        node.status[FRAMES], node.status[ASLEEP_S] = (65_500 + 30 * step) & 0xFFFF, 40 * step
        rig.gateway.status(node, rig.ticks_ms())
        rig.sleep(60)
    rig.fetch(log)
    (health,) = (each for each in log.records(Health, SITE.name) if each.node == 1)
    assert (health.frames_up, health.asleep_ms) == (90, 120_000)


@pytest.mark.parametrize(
    "stored, name, confidence", [("trusted", "heavy", 80), ("other model", None, 0), ("0.1", "heavy", 80)]
)
def test_a_flow_event_is_in_flash_at_once_and_keeps_its_class_unless_from_another_model(log, stored, name, confidence):
    rig = Rig()
    rig.connect()
    rig.sleep(20)
    payload = struct.pack(flow_record.LAYOUT, 8000, 1500, 1, 80, 0)
    if stored == "0.1":
        rig.gateway.journal.add(135, rig.ticks_ms(9), b"\2" + payload)
        rig.gateway.journal.sync()
    else:
        rig.gateway.record(2, flow_record.KIND, rig.ticks_ms(9), payload, stored == "trusted")
    started_s = rig.now_s - 9
    rig.fetch(log, reboots=True)
    (event,) = log.records(FlowEvent, SITE.name)
    assert event[2:8] == (8000, 2, name, 1.5, confidence, False)
    assert event.start_ms / 1000 == pytest.approx(started_s, abs=0.2)


def test_a_moved_head_keeps_each_streets_passes_apart(log):
    rig = Rig()
    rig.site_name = "Old Street"
    rig.boot()
    rig.connect()
    rig.run(300, 2)
    rig.site_name = SITE.name
    rig.boot()
    rig.run(600, 2)
    rig.fetch(log)
    assert {site.name: len(log.passes(site.name).time_ms) for site in log.sites()} == {
        "Mill Lane": 20,
        "Old Street": 10,
    }


def test_a_reboot_in_mid_conversation_ends_the_link(log):
    rig = Rig()
    download = JournalDownload(rig.connect(), log, SITE)
    rig.boot()
    with pytest.raises(LinkLost, match="rebooted"):
        download.poll()


def test_a_console_that_nobody_reads_stalls_the_head_once():
    rig = Rig()
    rig.connect().set_mode(wire.MODE_RECORD)
    rig.devices.write_ms = 500
    for _ in range(50):
        rig.gateway.levels(1, rig.ticks_ms(), bytes(48))
        rig.sleep(1)
    assert b"".join(rig.devices.printed).count(b"#") == 1
