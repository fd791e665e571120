import json
import sqlite3

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewise.errors import MotewiseError
from motewise.log import (
    Coverage,
    Entry,
    FlowEvent,
    Health,
    Level,
    NodeInfo,
    Pass,
    SiteInfo,
    Source,
    Undated,
    entry_from_json,
    entry_to_json,
    open_log,
)

T0 = 1_798_761_600_000
NAME = "'; DROP TABLE passes; -- 道"
SITE = SiteInfo(NAME, "Asia/Tokyo", ("light", "heavy"), ("東", "西"), (NodeInfo(1, 0.0, 6.0, 3000.0, "esp32"),), (0, 9))
HEAD = Source("head:1", NAME)
RECORDS = [
    Pass(0, T0 + 5, "heavy", -1, 48.5, 90, 2, ((1, -40.5), (2, -41.0))),
    Coverage(0, T0, T0 + 60_000, (1, 2), True, 20),
    Pass(1, T0 + 1),
    Pass(2, None, "light", elapsed_ms=7),
    Undated(0, T0, None, 5000, 1),
    Health(0, T0, T0 + 9, 1, 3700, 5, 4, 1, 0, -70.0, ("clipping",), 12.5),
    Level(0, T0, T0 + 9, 1, -50.0),
    FlowEvent(0, T0, 9000, 1, "shower", 40.5, 80, False),
]


@pytest.fixture
def log(tmp_path):
    with open_log(tmp_path / "a #?%.db", write=True) as opened:
        opened.describe(SITE)
        opened.add(HEAD, RECORDS)
        yield opened


def everything(log):
    return [entry for _, entry in log.since(0, 10**6)]


def test_records_come_back_as_they_went_in_and_only_once(log):
    log.describe(SITE)
    assert log.add(HEAD, RECORDS) == 0
    with open_log(log.path) as reader:
        assert [entry.record for entry in everything(reader)] == [SITE, *RECORDS]
        assert reader.sites() == [SITE]
        assert list(reader.records(Health, NAME)) == [RECORDS[5]]


def test_columns_match_the_rows(log):
    log.add(HEAD, [Pass(3, T0 + 9, "bus", 1, 400)])
    columns = log.passes(NAME)
    assert columns.classes == ("light", "heavy", "bus")
    assert (columns.time_ms - T0).tolist() == [1, 5, 9]
    assert (columns.class_index.tolist(), columns.direction.tolist()) == ([-1, 1, 2], [0, -1, 1])
    np.testing.assert_equal(columns.speed_kmh, [np.nan, 48.5, 400])
    assert len(log.passes(NAME, T0 + 5, T0 + 9).time_ms) == 1
    assert len(log.passes("elsewhere").time_ms) == 0


def test_the_cursor_visits_each_record_once(log):
    seen, cursor = [], 0
    while batch := log.since(cursor, 2):
        seen += [entry for _, entry in batch]
        cursor = batch[-1][0]
    assert seen == everything(log)
    log.add(HEAD, [RECORDS[0], Pass(9, T0)])
    assert [entry.record for _, entry in log.since(cursor)] == [Pass(9, T0)]


def test_a_second_replay_replaces_the_first_wherever_it_travels(log, tmp_path):
    log.replace("recording:x", "B", [Pass(n, T0 + n, "old") for n in range(5)])
    first = everything(log)
    log.replace("recording:x", "B", [Pass(n, T0 + n, "new") for n in range(3)])
    for name, order in [("forward", first + everything(log)), ("backward", everything(log) + first)]:
        with open_log(tmp_path / name, write=True) as collected:
            collected.take(entry_from_json(entry_to_json(entry)) for entry in order)
            assert collected.merge(log) == 0
            assert set(everything(collected)) == set(everything(log))
            assert collected.passes("B").classes == ("new",)


def test_coverage_joins_seams_and_keeps_gaps(log):
    spans = [(0, 60, (1,)), (60.02, 120, (1,)), (119.9, 180, (1, 2)), (130, 140, (1,)), (190, 200, (1, 2))]
    rows = [Coverage(n, int(T0 + a * 1000), T0 + b * 1000, up) for n, (a, b, up) in enumerate(spans)]
    log.add(Source("other", "B"), rows)
    joined = [((c.start_ms - T0) / 1000, (c.end_ms - T0) / 1000, c.nodes_up) for c in log.coverage("B")]
    assert joined == [(0, 120, (1,)), (120, 180, (1, 2)), (190, 200, (1, 2))]


@pytest.mark.parametrize("bad", [Pass(9, -1), Pass(9, T0, direction=2), Pass(1 << 70, T0), Coverage(9, 5, 4, ())])
def test_a_bad_record_leaves_the_log_as_it_was(log, bad):
    before = everything(log)
    with pytest.raises(MotewiseError, match="refused"):
        log.add(HEAD, [Pass(8, T0), bad])
    assert everything(log) == before


def test_other_files_are_refused_untouched(tmp_path):
    (tmp_path / "text").write_text("time,class\n" * 50)
    other = sqlite3.connect(tmp_path / "other")
    other.execute("CREATE TABLE mine (x)")
    other.close()
    for path in tmp_path / "text", tmp_path / "other":
        before = path.read_bytes()
        with pytest.raises(MotewiseError, match=path.name):
            open_log(path, write=True)
        assert path.read_bytes() == before
    with pytest.raises(MotewiseError, match="no such log"):
        open_log(tmp_path / "missing")


def test_a_later_format_can_be_read_but_not_written(log):
    log.db.executescript("ALTER TABLE passes ADD COLUMN axles; PRAGMA user_version = 99")
    with open_log(log.path) as reader:
        assert everything(reader) == everything(log)
    with pytest.raises(MotewiseError, match="upgrade"):
        open_log(log.path, write=True)


@given(st.sampled_from(RECORDS), st.data())
def test_damaged_json_is_refused_or_well_typed(record, data):
    message = json.loads(entry_to_json(Entry(HEAD, record)))
    junk = st.none() | st.text() | st.floats() | st.lists(st.integers()) | st.dictionaries(st.text(), st.none())
    part = data.draw(st.sampled_from([message, message["source"], message["record"]]))
    part[data.draw(st.sampled_from(sorted(part)))] = data.draw(junk)
    try:
        entry = entry_from_json(json.dumps(message))
    except MotewiseError:
        return
    assert isinstance(entry.record.serial, int) and entry_from_json(entry_to_json(entry)) == entry
