"""A reboot or a power cut costs a head on a battery no more than a live one."""

import pytest

from motewise.log import open_log
from motewise.site import make_site
from tests.core.store import street
from tests.core.store import test_reboots as live
from tests.core.store.rig import START_S


@pytest.fixture
def log(tmp_path, monkeypatch):
    def send(mote, packet):
        rig = mote._rig
        if rig.loop:
            rig.turn()
        return deliver(mote, packet) if not rig.loop or rig.gateway.head.windows.listens else not mote._pinned

    deliver = street.Mote.send
    monkeypatch.setattr(street.Mote, "send", send)
    settings = street.ROAD.model_dump(exclude_unset=True) | {"head": {"power": "battery"}}
    monkeypatch.setattr(street, "ROAD", make_site(settings))
    with open_log(tmp_path / "count.db", write=True) as opened:
        yield opened


@pytest.mark.parametrize("seed", [0, 1, 3])
def test_ten_commands_in_a_row(log, seed):
    live.test_ten_commands_in_a_row_lose_and_double_nothing_and_leave_no_gap(log, seed)


@pytest.mark.parametrize("cut_s", [148.2, 149.3, 150.4, 151.5, 152.6, 153.7])
def test_when_all_power_goes_between_windows_at_most_ten_seconds_are_lost(log, cut_s):
    rig = street.Street(round(cut_s), 180, per_hour=900)
    rig.connect()
    rig.sleep(START_S + cut_s - rig.now_s)
    assert not rig.gateway.head.windows.is_attended
    rig.motes = []
    rig.boot(off_s=100)
    rig.sleep(10)
    rig.fetch(log)
    ((_, end_s),) = live.spans(log)
    missed_s, extra = rig.errors(log)
    assert cut_s - 10 < end_s - START_S < cut_s and min(missed_s) > end_s - 0.2 and not extra


@pytest.mark.parametrize("off_s", [2, 60])
def test_a_head_that_reboots_with_no_host_makes_up_the_time(log, off_s):
    rig = street.Street(5, 400)
    rig.connect()
    rig.sleep(200)
    rig.boot(off_s=off_s)
    rig.sleep(230 - off_s)
    rig.fetch(log)
    assert rig.errors(log) == ([], 0) and len(live.spans(log, 4)) == 1


def test_a_fetch_between_windows_has_all_but_the_last_seconds(log):
    rig = street.Street(2, 300)
    rig.connect()
    rig.sleep(200)
    rig.fetch(log, reboots=True)
    missed_s, extra = rig.errors(log)
    assert min(missed_s) > max(START_S + 190, live.spans(log)[-1][1] - 0.2) and not extra


def test_a_sighting_that_misses_two_windows_does_not_count_its_vehicle_again(log, monkeypatch):
    settings = street.ROAD.model_dump(exclude_unset=True)
    monkeypatch.setattr(street, "ROAD", make_site(settings | {"nodes": settings["nodes"][:2], "zone_m": [-10, 30]}))
    rig = street.Street(0, 0)
    rig.vehicles = [(START_S + 100 + 61 * number, 12 * (-1) ** number) for number in range(10)]
    rig.motes = [street.Mote(rig, place) for place in street.ROAD.nodes]
    for at_s, _ in rig.vehicles:
        rig.sleep(at_s - rig.now_s)
        rig.motes[0].works = False
        rig.sleep(13)
        rig.motes[0].works = True
    rig.sleep(40)
    rig.fetch(log)
    assert len(log.passes(street.ROAD.name).time_ms) == len(rig.vehicles)
