"""Every file that a release stored opens whole. Exact values are those that the release itself gives."""

from collections import Counter

import numpy as np
import pytest

from motewise import locate
from motewise.activity import Recogniser, read_log
from motewise.events import classify
from motewise.fuse import apply_readings
from motewise.log import Coverage, Health, Pass, Undated, open_log
from motewise.modelfile import load_model
from motewise.recording import open_recording
from motewise.replay import replay
from motewise.replay.to_log import write_log
from motewise.report import build_report
from motewise.road import load_road_model
from motewise.site import load_site
from motewise.spectrum import default_signal
from motewise_core.model import read_model
from tests.conftest import FIRST_RELEASE
from tests.host.events.house import house

PLACES_M = [(1, 0, 6), (2, 20, -6), (3, 40, 6), (4, 60, -6)]
MODELS = {
    "fuse.model": ("fuse", 5, 61100),
    "home.model": ("activity", 15, 56652),
    "locate.model": ("locate", 13, 38589),
    "road.model": ("road", 25, 1621),
    "water.model": ("events", 4, 1455),
}
CHECKED = set()


def checks(*names):
    CHECKED.update(f"{FIRST_RELEASE}/{name}" for name in names)
    return lambda test: test


def test_every_file_has_a_check(shared):
    folder = shared / "released"
    assert {path.relative_to(folder).as_posix() for path in folder.glob("*/**/*") if path.is_file()} == CHECKED


@pytest.mark.parametrize("name", MODELS)
def test_models_lose_nothing(released, name):
    """But for a road model's peak finder, which gives way to today's detector."""
    path = released(name)
    with path.open("rb") as file:
        stored, loaded = read_model(file, path.stat().st_size), load_model(path)
    assert (stored.kind, len(stored.tables), stored.identity()) == MODELS[name]
    kept = [table for table in stored.tables if not table.startswith("node.follower.") or ".class." in table]
    assert all(bytes(loaded.tables[table]) == bytes(stored.tables[table]) for table in kept)
    assert loaded.meta == stored.meta


@checks("fuse.model")
def test_fuse_model(released):
    readings = np.array([[18.61, 18.39, 17.96, 17.72, 17.91, 17.94, 16.93, 15.81]])
    assert apply_readings(load_model(released("fuse.model")), readings).values == pytest.approx([17.564875])


@checks("home.model")
def test_activity_model(released, shared):
    recogniser = Recogniser(load_model(released("home.model")))
    assert recogniser.activities == ["t1", "t2", "t3", "t4", "t5"]
    logs = [read_log(shared / f"data/home/adlnormal/p01.{task}") for task in recogniser.activities]
    answers = [recogniser.whole(log) for log in logs]
    assert [answer.activity for answer in answers] == recogniser.activities
    assert [answer.belief for answer in answers] == pytest.approx([0.8, 0.9995, 1, 0.9994, 0.8137], abs=1e-3)
    assert [recogniser.live(log).count(log.activities[0]) for log in logs] == [72, 15, 78, 46, 53]


@checks("locate.model")
def test_locate_model(released):
    field = locate.load_field(released("locate.model"))
    assert field.residual_db.shape == (12, 127 * 128)
    levels_db = np.array([[-60.0, -75, -78, -70, -76, -80, -74, -79, -82, -72, -80, -81]])
    (source,) = locate.find(field, locate.Readings(levels_db)).sources
    assert (source.x, source.y, source.sd_x, source.sd_y) == pytest.approx((8.87, 7.88, 2.21, 1.43), abs=0.1)


@checks("water.model")
def test_water_model(released):
    model = load_model(released("water.model"))
    assert model.meta["classes"] == ["Washbasin", "Kitchenfaucet", "Bidet", "Shower", "Washingmachine"]
    events = classify(model, house(["tap", "shower"])).events
    assert [(event.name, event.confidence) for event in events] == [("Bidet", 0.59), ("Shower", 0.95)]


@checks("site.toml")
def test_site_file(released):
    site = load_site(released("site.toml"))
    assert (site.name, site.timezone, list(site.classes)) == ("Mill Lane", "Europe/London", ["light", "heavy"])
    assert [(node.id, node.x_m, node.y_m) for node in site.nodes] == PLACES_M
    assert site.head.ds3231


@checks("count.db")
def test_dated_log(released):
    with open_log(released("count.db")) as log:
        passes = log.passes("Mill Lane")
        assert (len(passes.time_ms), passes.time_ms[0], passes.direction.sum()) == (48, 1_798_901_705_948, -2)
        assert [len(list(log.records(kind, "Mill Lane"))) for kind in (Coverage, Health)] == [41, 11]


def test_an_old_log_is_read_unchanged_alone_or_joined_and_gains_columns_when_written(released):
    path, other = released("count.db"), released("undated.db")
    before = path.read_bytes()
    with open_log(path) as log:
        entries = log.since(0)
        assert log.sites()[0].sensor_description.name == "microphone"
    assert build_report([path, other]).surveys[0].total == 48
    assert path.read_bytes() == before
    with open_log(path, write=True) as log:
        assert log.since(0) == entries
        assert log.db.execute("SELECT sensor FROM main.sites").fetchall() == [(None,)]


@checks("undated.db")
def test_undated_log(released):
    with open_log(released("undated.db")) as log:
        passes, (run,) = list(log.records(Pass, "Mill Lane")), log.records(Undated, "Mill Lane")
        assert (len(passes), run.passes, run.duration_ms) == (1440, 1440, 86_472_000)
        assert (passes[0].time_ms, passes[0].class_name, passes[0].speed_kmh) == (None, "自転車", 133.4)


@checks("street/site.toml", "street/labels.txt", *(f"street/node{node}.levels" for node in range(1, 5)))
def test_recording(released):
    recording = open_recording(released("street"))
    assert [(node.id, node.x_m, node.y_m) for node in recording.site.nodes] == PLACES_M
    assert recording.start_utc_s == 1_798_901_955.397
    assert Counter(label.name for label in recording.labels) == {"light": 37, "heavy": 8}
    levels = recording.all_levels(default_signal()).values()
    assert [each.shape for each in levels] == [(4226, 24)] * 4
    assert [each.sum() for each in levels] == [111_404_963, 107_399_110, 112_097_651, 114_368_623]


@checks("road.model", "street/hand_count.csv")
def test_road_model_against_the_hand_count(released, tmp_path):
    """The release finds 43 of the 45 vehicles. A later tracker may differ a little."""
    recording = open_recording(released("street"))
    result = replay(load_road_model(released("road.model")), recording)
    assert 42 <= len(result.passes) <= 46
    assert {each.class_name for each in result.passes} == {"light", "heavy"}
    write_log(tmp_path / "replayed.db", result, "replay:street", recording.start_utc_s)
    (survey,) = build_report([tmp_path / "replayed.db"], against=tmp_path / "street/hand_count.csv").surveys
    assert [interval.pair.by_hand for interval in survey.comparison.intervals] == [2, 43]
