"""From recorded sound to a report."""

import json
import shutil
from dataclasses import replace

import pytest

from motewise.errors import MotewiseError
from motewise.log import Coverage, Health, Level, Pass, SiteInfo, open_log
from motewise.monitor import date_run
from motewise.recording import Label, open_recording
from motewise.replay import replay
from motewise.replay.diagnostic import pass_confusion
from motewise.replay.mistakes import Evidence, Mistake, mistakes
from motewise.replay.results import Pass as ReplayPass
from motewise.replay.to_log import recording_id, write_log
from motewise.report import build_report
from motewise.road import load_road_model
from motewise.synth import Road, street, synthesise
from tests.host.report.logs import HOUR, ms, read_csv, write

START = ms("2027-03-02T07:14Z")


@pytest.fixture(scope="module")
def result(scene):
    return replay(load_road_model("starter"), open_recording(scene), fail_s={2: 20})


def test_the_command_logs_an_undated_recording_as_undated(cli, scene, tmp_path):
    done = cli("replay", "starter", scene, "--log", "count.db", "--json", cwd=tmp_path)
    passes = json.loads(done.stdout)["passes"]
    assert passes > 5 and "undated" in done.stderr and (tmp_path / "count-diagnostic.html").exists()
    with open_log(tmp_path / "count.db") as log:
        (site,) = log.sites()
        assert not log.coverage(site.name) and not len(log.passes(site.name).time_ms)
    report = build_report(tmp_path / "count.db", against=scene)
    page, sheet, *_ = report.write(tmp_path)
    rows = read_csv(sheet)
    assert sum(int(row["total"]) for row in rows) == passes
    assert {(row["start"], row["status"], row["undated_run"]) for row in rows} == {("", "partial", "1")}
    assert "date unknown" in page.read_text("utf-8") and "1970" not in page.read_text("utf-8").split("<main>")[1][:999]
    assert report.surveys[0].comparison.total[:2] == (len(open_recording(scene).labels), passes)
    assert report.surveys[0].boards[1].mean_ma == pytest.approx(
        json.loads(done.stdout)["nodes"][0]["mean_ma"], abs=0.01
    )


def test_a_second_replay_takes_the_place_of_the_first(result, scene, tmp_path):
    path, source, name = tmp_path / "count.db", recording_id(open_recording(scene)), result.site.name
    assert source == recording_id(open_recording(shutil.copytree(scene, tmp_path / "moved" / scene.name)))
    assert [write_log(path, result, source, start) for start in (None, 1e9, START / 1000)] == [False, True, True]
    (survey,) = build_report(path).surveys
    assert (survey.total, survey.start_ms, len(survey.quarters)) == (len(result.passes), START, 2)
    assert not survey.quarters.complete.any() and survey.boards[2].up_share < 0.2
    with open_log(path) as log:
        assert [each.time_ms - START for each in log.records(Pass, name)] == [
            round(1000 * p.time_s) for p in result.passes
        ]
        health = list(log.records(Health, name))
        assert sum(each.frames_up or 0 for each in health) == result.frames_up
        assert sum(each.frames_down or 0 for each in health) == result.frames_down
        levels = list(log.records(Level, name))
        assert {each.node for each in levels} == {1, 2, 3} and all(-130 < each.level_dbfs < 0 for each in levels)


def test_an_undated_replay_keeps_its_health_when_it_is_dated(result, tmp_path):
    write_log(tmp_path / "count.db", result, "replay:a", None)
    with open_log(tmp_path / "count.db", write=True) as log:
        date_run(log, result.site.name, START)
        assert {each.start_ms for each in log.records(Health, result.site.name)} == {START}


def test_the_firmware_runtime_logs_the_same_kinds_of_record(tmp_path):
    synthesise(tmp_path / "lane", street(nodes=1), Road(minutes=0.3))
    result = replay(load_road_model("starter"), open_recording(tmp_path / "lane"), runtime="micropython")
    write_log(tmp_path / "count.db", result, "replay:a", START / 1000)
    with open_log(tmp_path / "count.db") as log:
        assert [each.node for each in log.records(Level, "lane")] == [1]
        assert [each.node for each in log.records(Health, "lane")] == [0, 1]


def test_time_that_the_head_has_counted_is_not_counted_again(result, tmp_path):
    path = write(tmp_path / "count.db", SiteInfo.of(result.site), [Coverage(0, START - HOUR, START + HOUR, (1,))])
    with pytest.raises(MotewiseError, match="count twice"):
        write_log(path, result, "replay:a", START / 1000)
    assert build_report(path).surveys[0].total == 0


def test_mistakes_are_listed_with_evidence_and_other_classes_are_none(result):
    passes = [(10, "light"), (11.5, "heavy"), (40, "light"), (60, "unknown"), (80, "light")]
    said = [ReplayPass(time, name, 1, 40.0, 90, (1, 3)) for time, name in passes]
    decided = replace(result, classes=["light", "heavy"], passes=said)
    times = [(11.4, "heavy"), (40, "heavy"), (60, "light"), (80, "tram"), (100, "light")]
    labels = [Label(time, time, name) for time, name in times]
    found = mistakes(decided, labels)
    assert [each[:2] for each in found] == [(10, "false"), (40, "wrong class"), (100, "missed")]
    false, _, missed = map(Evidence(decided, labels).of, found)
    assert {"heard by nodes 1, 3", "a labelled vehicle 1.4 s later", "another pass 1.5 s later"} <= set(false)
    assert "node 2 down" in missed
    lost = Mistake(result.passes[-1].time_s, "missed", None, None)
    assert Evidence(replace(result, passes=result.passes[:-1]), []).of(lost)[0].startswith("an unused sighting")
    matrix = pass_confusion(decided, labels)
    cells = {
        (row, column): wrong
        for row, counts, wrongs in zip(matrix.rows, matrix.counts, matrix.wrong, strict=True)
        for column, count, wrong in zip(matrix.columns, counts, wrongs, strict=True)
        if count == 1
    }
    assert cells == {
        ("heavy", "heavy"): False,
        ("light", "unknown"): False,
        ("tram", "light"): False,
        ("heavy", "light"): True,
        ("light", "(missed)"): True,
        ("(no vehicle)", "light"): True,
    }
