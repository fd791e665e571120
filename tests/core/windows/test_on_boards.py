"""A head on a battery, as flashed firmware on virtual boards whose sleep timers are 1% out."""

import numpy as np
import pytest

from motewise.boards.energy import Usage, as_run
from motewise.check import OK, check
from motewise.log import Pass, open_log
from motewise.monitor import monitor
from motewise.report import build_report
from motewise.road.models import load_road_model
from motewise.site import make_site
from motewise.synth import Road, street, synthesise
from motewise.virtual import VirtualCluster
from tests.core.store.test_on_virtual_boards import KEY, BoardClock
from tests.device.probes import crash_of

LEAD_S = 100  # a board stays awake for its first minute
ROAD_S = 90


def meter(board):
    radio = board.hardware.radio
    return np.array([board.hardware.timeline.now_us, board.hardware.slept_us, radio.on_us, 1000 * radio.starts]) // 1000


@pytest.mark.parametrize("head", [{}, {"node": 2}], ids=["own board", "on a node"])
def test_it_counts_through_windows_and_a_host_wakes_it(tmp_path, head):
    settings = street(3).model_dump(exclude_unset=True) | {"key": KEY, "head": head | {"power": "battery"}}
    site = make_site(settings | ({"board": "esp32s3-psram"} if head else {}))
    road = Road(ROAD_S / 60, per_hour=300, platoon=0, most_at_once=1, distractors_per_hour=0, snr_db=25, seed=1)
    vehicles = synthesise(tmp_path / "road", site, road).vehicles
    with VirtualCluster(site, tmp_path, tmp_path / "road", speed=0, reboot_on_open=False) as cluster:
        for number, board in enumerate(cluster.boards.values()):
            board.hardware.sleep_error = 0.01 * (-1) ** number
        cluster.install(load_road_model("starter"))
        start_s = 1_800_000_000 + cluster.rewind(LEAD_S)
        cluster.run_for(LEAD_S + ROAD_S / 2)
        before = meter(cluster.head)
        cluster.run_for(ROAD_S / 2 + 20)
        usage = Usage(*meter(cluster.head) - before)
        assert {board.hardware.clock_mhz for board in cluster.boards.values()} == {80}
        assert not any(board.hardware.microphone.lost_samples for board in cluster.boards.values())
        cluster.speed = 2
        monitor(site, tmp_path / "count.db", cluster.head.port, seconds=0, clock=BoardClock(cluster))
        assert cluster.head.hardware.radio.on and cluster.head.hardware.clock_mhz == 160
        assert not any(map(crash_of, cluster.boards.values()))
        currents = as_run(cluster.head.hardware.board.currents, True)
        whole_ma = Usage(*meter(cluster.head)).mean_ma(currents)

    assert usage.listening_ms < 0.05 * usage.total_ms and usage.asleep_ms > (0.2 if head else 0.88) * usage.total_ms
    with open_log(tmp_path / "count.db") as log:
        passes = [each for each in log.records(Pass, site.name) if 0 < each.time_ms / 1000 - start_s < ROAD_S]
    assert len(vehicles) - 1 <= len(passes) <= len(vehicles) == 5  # a live head misses the faintest too
    errors = []
    for each in passes:
        time_s = pytest.approx(each.time_ms / 1000 - start_s, abs=0.2)
        (vehicle,) = [vehicle for vehicle in vehicles if (vehicle.enter_s + vehicle.leave_s) / 2 == time_s]
        errors.append(abs(each.speed_kmh * each.direction / (vehicle.speed_kmh * vehicle.direction) - 1))
        assert errors[-1] < 0.1
    assert np.median(errors) < 0.035  # of five; a live head with true clocks has 0.3 to 3%, by where its slices are cut
    reported = build_report([tmp_path / "count.db"]).surveys[0].boards[0]
    assert reported.mean_ma == pytest.approx(whole_ma, rel=0.1)


@pytest.mark.slow
def test_check_waits_for_a_node_that_has_just_been_sent_to_sleep(tmp_path):
    site = make_site(street(4).model_dump(exclude_unset=True) | {"key": KEY, "head": {"power": "battery"}})
    with VirtualCluster(site, tmp_path, speed=8) as cluster:
        cluster.install(load_road_model("starter"))
        cluster.run_for(100)  # the road is empty, so one node is sent to sleep for a whole shift
        began_s = cluster.now_s
        findings = check(site, cluster.head.port, wait_s=0, clock=BoardClock(cluster))
        assert cluster.now_s > began_s + 180
    assert [each.verdict for each in findings if each.topic == "link" and each.board != "head"] == [OK] * 4
