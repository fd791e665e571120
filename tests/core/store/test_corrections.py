"""Wrong clocks and wrong places: what is refused, and what can be corrected afterwards."""

import csv
from datetime import UTC, datetime

import pytest

from motewise.errors import MotewiseError
from motewise.log import NodeInfo, Pass, open_log
from motewise.monitor import date_run, logged_runs, rescale, shift_runs
from motewise.site import make_site, save_site
from tests.core.store.rig import DAY_S, SITE, Rig, worst_error_s


def counted(chip_ppm=None, first_error_s=0, power_cut=False):
    rig = Rig(chip_ppm=chip_ppm)
    rig.host_error_s = first_error_s
    rig.connect()
    rig.run(7200)
    if power_cut:
        rig.boot(off_s=DAY_S)
    rig.run(7200)
    return rig


@pytest.mark.parametrize("error_s", [-DAY_S, 180, 3600])
@pytest.mark.parametrize("chip_ppm, power_cut, reboots", [(None, False, False), (None, False, True), (2, True, True)])
def test_a_wrong_clock_logs_and_drops_nothing_until_it_is_corrected(log, error_s, chip_ppm, power_cut, reboots):
    rig = counted(chip_ppm, power_cut=power_cut)
    rig.host_error_s = error_s
    for _ in range(3):  # asking again adds no weight
        with pytest.raises(MotewiseError, match=f"{'ahead of' if error_s > 0 else 'behind'} the time.*--trust-clock"):
            rig.fetch(log, reboots)
        assert not list(log.records(Pass, SITE.name))
    rig.run(7200)
    if power_cut:  # this run has only the DS3231, which the wrong clock has set
        rig.boot(off_s=DAY_S)
        rig.run(7200)
        rig.boot(off_s=DAY_S)
    rig.host_error_s = 0
    rig.fetch(log, reboots)
    assert worst_error_s(log, rig.truth) < 10 and "was not used" in rig.notes[0]


@pytest.mark.parametrize("chip_ppm", [None, 2])
def test_a_clock_that_the_user_trusts_corrects_the_first_one_and_is_asked_about_once(log, chip_ppm):
    rig = counted(chip_ppm, 3600, power_cut=bool(chip_ppm))
    rig.host_error_s = 0
    with pytest.raises(MotewiseError, match="DS3231" if chip_ppm else "head has"):
        rig.fetch(log)
    rig.fetch(log, trust_clock=True)
    rig.run(600, 1)
    rig.fetch(log)
    assert worst_error_s(log, rig.truth) < 2


def test_a_smaller_disagreement_is_in_the_stated_error(log):
    rig = counted()
    rig.host_error_s = 45
    rig.fetch(log)
    assert worst_error_s(log, rig.truth) <= max(each.clock_error_ms for each in log.coverage(SITE.name)) / 1000 < 50


def test_a_shifted_run_goes_on_growing_and_other_logs_follow(log, tmp_path):
    rig = counted(first_error_s=-7200)
    rig.fetch(log)
    with open_log(tmp_path / "copy.db", write=True) as copy:
        copy.merge(log)
        shift_runs(log, SITE.name, [], 7_200_000)
        rig.run(600, 1)
        rig.host_error_s = 0
        rig.fetch(log, trust_clock=True)
        copy.merge(log)
        assert worst_error_s(log, rig.truth) < 0.2 and worst_error_s(copy, rig.truth) < 0.2
    assert len([each for each in log.coverage(SITE.name) if each.nodes_up]) == 1


def test_a_wrong_switched_on_is_corrected_by_giving_it_again_or_naming_the_run(log):
    rig = Rig()
    switched_on_ms = round(1000 * rig.now_s)
    rig.run(3600, 1)
    rig.boot(off_s=DAY_S)
    rig.run(3600, 1)
    rig.fetch(log)
    date_run(log, SITE.name, switched_on_ms - 1000 * DAY_S)
    run = date_run(log, SITE.name, switched_on_ms + 3_600_000)
    with pytest.raises(MotewiseError, match="would overlap"):
        date_run(log, SITE.name, round(1000 * rig.now_s) - 4_000_000, run.id)
    date_run(log, SITE.name, switched_on_ms, run.id)
    assert log.passes(SITE.name).time_ms / 1000 == pytest.approx([each[0] for each in rig.truth], abs=0.2)


def placed(*x_m):
    return SITE._replace(nodes=tuple(NodeInfo(at + 1, x, 0) for at, x in enumerate(x_m)), zone_m=(0, 1))


def velocities(log):
    return [(each.speed_kmh or 0) * (each.direction or 0) for each in log.records(Pass, SITE.name)]


@pytest.mark.parametrize("true_m, factor", [((0, 25, 50), 1.25), ((40, 20, 0), -1), ((20, 0, 40), None)])
def test_passes_keep_the_layout_that_measured_them_and_can_be_rescaled(log, true_m, factor):
    rig = Rig(nodes=3)
    rig.run(600, 2)
    rig.fetch(log, site=placed(0, 20, 40))
    assert not rig.notes and not rescale(log, placed(5, 25, 45))
    rig.fetch(log, site=placed(*true_m))
    assert "20 passes were measured with other x_m" in rig.notes[0] and "--rescale" in rig.notes[0]
    assert "motewise update" in rig.notes[0]
    if factor is None:
        with pytest.raises(MotewiseError, match="nothing was rescaled"):
            rescale(log, placed(*true_m))
    else:
        assert rescale(log, placed(*true_m)) and not rescale(log, placed(*true_m))
    rig.run(600, 2)  # the head has not been flashed again
    rig.fetch(log, site=placed(*true_m))
    assert velocities(log) == pytest.approx([(factor or 1) * each[2] * each[3] / 10 for each in rig.truth], abs=0.06)
    assert [each.layout.measured_with for each in log.layouts(SITE.name)] == [((1, 0, 0), (2, 20, 0), (3, 40, 0))]


def test_runs_are_listed_in_order_of_time(log):
    rig = Rig()
    for _ in range(3):
        rig.run(600, 2)
        rig.fetch(log, True)
    moved = logged_runs(log, SITE.name)[1]
    shift_runs(log, SITE.name, [moved.id], -1000 * DAY_S)
    runs = logged_runs(log, SITE.name)
    assert runs[0].id == moved.id and [run.start_ms for run in runs] == sorted(run.start_ms for run in runs)


def test_the_corrections_as_commands(cli, log, tmp_path):
    rig = Rig()
    rig.run(600, 2)
    rig.fetch(log)
    nodes = [{"id": 1, "x_m": 0}, {"id": 2, "x_m": 25}]
    site = make_site({"name": SITE.name, "classes": list(SITE.classes), "zone_m": [0, 25], "node": nodes})
    save_site(site, tmp_path / "site.toml")
    assert "20 passes are now 1.250 times" in cli("monitor", "--rescale", cwd=tmp_path).stdout
    (before,) = logged_runs(log, SITE.name)
    assert "20 passes by -1.5" in cli("monitor", "--shift-hours", -1.5, "--run", before.id, cwd=tmp_path).stdout
    (row,) = csv.DictReader(cli("monitor", "--runs", cwd=tmp_path).stdout.splitlines())
    assert datetime.fromisoformat(row["start"]) == datetime.fromtimestamp(before.start_ms // 1000 - 5400, UTC)
