"""A head on a node's board, as flashed firmware on virtual boards."""

import numpy as np
import pytest

from motewise.log import Coverage, Pass, open_log
from motewise.monitor import monitor
from motewise.road.models import load_road_model
from motewise.site import make_site
from motewise.synth import Road, street, synthesise
from motewise.virtual import VirtualCluster
from tests.core.store.test_on_virtual_boards import KEY, BoardClock
from tests.device.probes import crash_of

LEAD_S = 65  # a board stays awake for its first minute


def shared_site(nodes, power, board, **head):
    head |= {"node": (nodes + 1) // 2, "power": power}
    return make_site(street(nodes).model_dump(exclude_unset=True) | {"key": KEY, "head": head, "board": board})


def count(site, folder, per_hour):
    """The head's hardware, the passes that a host fetches from it, and the vehicle of each."""
    road = Road(minutes=1.5, per_hour=per_hour, platoon=0, most_at_once=1, distractors_per_hour=0, snr_db=25, seed=1)
    vehicles = synthesise(folder / "road", site, road).vehicles
    with VirtualCluster(site, folder, folder / "road", speed=0, reboot_on_open=False) as cluster:
        cluster.install(load_road_model("starter"))
        start_s = 1_800_000_000 + cluster.rewind(LEAD_S)
        cluster.run_for(LEAD_S + 110)
        cluster.speed = 2
        monitor(site, folder / "count.db", cluster.head.port, seconds=0, clock=BoardClock(cluster))
        assert not any(map(crash_of, cluster.boards.values()))
        assert cluster.head.hardware.microphone.lost_samples == 0
    with open_log(folder / "count.db") as log:
        passes = [each for each in log.records(Pass, site.name) if 0 < each.time_ms / 1000 - start_s < 90]
    true_s = np.array([(vehicle.enter_s + vehicle.leave_s) / 2 for vehicle in vehicles])
    errors_s = abs(np.array([[each.time_ms / 1000 - start_s] for each in passes]) - true_s)
    assert len(set(errors_s.argmin(axis=1))) == len(passes) >= max(3, len(vehicles) - 1)
    assert errors_s.min(axis=1).max() < 1
    return cluster.head.hardware, passes, [vehicles[at] for at in errors_s.argmin(axis=1)]


def test_one_box_counts_naps_and_answers_a_host_with_no_radio_and_no_overrun(tmp_path):
    board, _, _ = count(shared_site(1, "battery", "esp32s3"), tmp_path, 150)
    assert board.radio.starts == 0 and board.slept_us > 15e6
    with open_log(tmp_path / "count.db") as log:  # it has no DS3231, so naps make its time unsure
        assert max(each.clock_error_ms for each in log.records(Coverage, "site")) > 2000


@pytest.mark.parametrize("power", ["mains", "battery"])
def test_a_head_on_a_node_serves_the_others_with_no_overrun(tmp_path, power):
    board, passes, vehicles = count(shared_site(3, power, "esp32s3-psram", ds3231=True), tmp_path, 300)
    assert (board.slept_us > 15e6) == (power == "battery")
    assert sum(each.heard_by == 3 for each in passes) >= 4  # a fifth vehicle is weak, and is missed or heard by two
    for each, vehicle in zip(passes, vehicles, strict=True):
        assert each.direction == vehicle.direction
        assert each.speed_kmh == pytest.approx(vehicle.speed_kmh, rel=0.1)
