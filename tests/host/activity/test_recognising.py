import csv
import io

import numpy as np
import pytest

from motewise.activity import (
    Conclusions,
    Recogniser,
    make_log,
    ontology,
    patterns,
    read_logs,
    reason_over,
    score,
    streams,
    train_activities,
    turtle_of,
)
from motewise.errors import MotewiseError
from motewise.modelfile import save_model
from tests.host.activity.homes import ROUTINES, csv_text, days, log_of, rows_of

PLAN = ["read", "tea", "wash up"]


@pytest.fixture(scope="module")
def model():
    return train_activities([log_of(plan, day) for day, plan in enumerate(days())])


def of_sensors(*sensors, count=12):
    return make_log(np.arange(count * len(sensors)) * 4.0, sensors * count, ["ON"] * (count * len(sensors)))


@pytest.mark.parametrize("method", ["both", "evidence", "ontology"])
def test_streams_and_whole_files(model, method):
    recogniser, log = Recogniser(model, method=method), log_of(PLAN, 99)
    assert score(log.truth(), recogniser.live(log)).accuracy > 0.8
    assert [recogniser.whole(log_of([name], 98)).activity for name in PLAN] == PLAN


def test_segments_cover_the_live_answers(model):
    recogniser, log = Recogniser(model), log_of(PLAN, 99)
    leads = {}
    for answer in recogniser.segments(log):
        leads.setdefault((answer.first, answer.last), answer.activity)
        assert 0 <= answer.belief <= answer.plausibility <= 1
    assert [name for (first, last), name in leads.items() for _ in range(first, last + 1)] == recogniser.live(log)


def test_no_answer_depends_on_later_events_or_on_blocks(model, monkeypatch):
    recogniser, log = Recogniser(model), log_of(PLAN, 97)
    masses, explained = recogniser.masses(log), recogniser.segments(log, explain=True)
    for count in (1, 25, 50):
        assert recogniser.masses(log.take(slice(count))) == pytest.approx(masses[:count], abs=1e-4)
    monkeypatch.setattr(streams, "_BLOCK_CELLS", 700)
    assert recogniser.masses(log) == pytest.approx(masses, abs=1e-4)
    assert [each.sensors for each in recogniser.segments(log, explain=True)] == [each.sensors for each in explained]


def test_a_pause_clears_the_memory(model):
    recogniser, later = Recogniser(model), rows_of(["tea"], 5, start_s=1.8e9)
    both = make_log(*zip(*rows_of(["read"]), *later, strict=True))
    assert recogniser.masses(both)[24:] == pytest.approx(recogniser.masses(both.take(slice(24, None))), abs=1e-4)


def test_two_activities_at_once(model):
    log = make_log(*zip(*sorted(rows_of(["read"], 1, events=60) + rows_of(["wash up"], 2, events=60)), strict=True))
    spans = {}
    for answer in Recogniser(model).segments(log):
        spans.setdefault((answer.first, answer.last), set()).add(answer.activity)
    assert max(map(len, spans.values())) == 2
    assert sum(last - first + 1 for (first, last), names in spans.items() if names == {"read", "wash up"}) > 30


def test_too_little_evidence_is_unknown(model):
    recogniser, strange = Recogniser(model), of_sensors("garage")
    answer = recogniser.whole(strange)
    assert (answer.activity, answer.belief, answer.plausibility) == ("unknown", 0, 1)
    assert set(recogniser.live(strange)) == {"unknown"} and "'garage'" in recogniser.unknown_event_notes(strange)[0]
    assert recogniser.whole(of_sensors("motion_kitchen", count=1)).activity == "unknown"


def test_silence_is_evidence_unless_the_sensor_is_offline(model):
    log = log_of(["snack"], 96)
    answer = Recogniser(model, method="evidence").whole(log, explain=True)
    assert answer.activity == "snack" and answer.silent[0] == "kettle" and "mugs" in answer.sensors
    blind = Recogniser(model, method="evidence", offline=["Kettle"]).whole(log, explain=True)
    assert blind.belief < answer.belief - 0.05 and "kettle" not in blind.silent
    with pytest.raises(MotewiseError, match="did you mean 'kettle'"):
        Recogniser(model, offline=["ketle"])


def test_an_activity_added_to_the_ontology_needs_no_labels(model, monkeypatch):
    edited = reason_over(turtle_of(model) + ":iron mw:attachedTo :board . :ironing mw:uses :board .")
    monkeypatch.setattr(ontology, "_close", None)  # recognising must not reason again
    recogniser = Recogniser(model, ontology=edited)
    assert recogniser.whole(of_sensors("iron"), explain=True).sensors == ("iron",)
    assert recogniser.whole(of_sensors("iron")).activity == recogniser.live(of_sensors("iron"))[-1] == "ironing"
    assert recogniser.whole(log_of(["tea"], 95)).activity == "tea"


def test_labelled_patterns_match_only_if_unanimous(model):
    assert Recogniser(model).whole(log_of(["read"], 94)).basis == "matched"
    sources = [(np.array([-5, 7, 9 + (source > 0)]), np.array([1, source // 3, 0])) for source in range(4)]
    found, activities, beliefs = patterns.match(patterns.learn_patterns(sources), np.array([7, 9, -5, 10]))
    assert found.tolist() == [False, False, True, True] and activities.tolist() == [1, 0]
    assert beliefs == pytest.approx([5 / 6, 4 / 5])


def test_a_stored_conclusion_never_reinforces_itself(model, tmp_path):
    path, log = tmp_path / "knowledge.csv", of_sensors("motion_kitchen", "kettle", "mugs")

    def run():
        conclusions = Conclusions.load(path)
        answer = Recogniser(model, conclusions=conclusions).whole(log)
        conclusions.save(path)
        return answer

    first = run()
    assert (first.activity, first.basis) == ("tea", "reasoned")
    assert all(run() == first for _ in range(20))
    assert b",21," in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"tea,,", b"read,,"))  # wrong, and seen many times
    assert run() == first
    path.write_bytes(path.read_bytes().replace(b"tea,,", b"=cocoa,Yes,"))
    assert [(answer.activity, answer.basis) for answer in (run(), run())] == [("=cocoa", "confirmed")] * 2
    assert b"'=cocoa" in path.read_bytes()


def test_scores_match_scikit_learn():
    from sklearn.metrics import precision_recall_fscore_support

    rng = np.random.default_rng(0)
    truth, answers = rng.choice(list("abc"), 200).tolist(), rng.choice([*"abc", "unknown"], 200).tolist()
    expected = precision_recall_fscore_support(truth, answers, labels=list("abc"), average="macro")[:3]
    assert score([*truth, ""], [*answers, "a"])[1:4] == pytest.approx(expected)


def test_training_needs_labels_of_two_activities():
    with pytest.raises(MotewiseError, match="no labelled events"):
        train_activities([of_sensors("lamp")])
    with pytest.raises(MotewiseError, match="name 1 activities"):
        train_activities([log_of(["tea"])])


def test_commands(cli, tmp_path):
    (tmp_path / "logs").mkdir()
    for day, plan in enumerate(days(4)):
        (tmp_path / "logs" / f"day{day}.csv").write_text(csv_text(rows_of(plan, day)))
    train = ("activity", "train", "logs", "-o", "home.model", "--draft", "home.ttl")
    assert "by episode: accuracy 1.000 of 4" in cli(*train, cwd=tmp_path).stdout
    assert "may hold your edits" in cli(*train, cwd=tmp_path, status=2).stderr
    rows = rows_of(PLAN, 50)
    (tmp_path / "=new.csv").write_text(csv_text([(*row[:3], "snack") for row in rows]))  # truth is ignored
    done = cli("activity", "recognise", "home.model", "=new.csv", "--ontology", "home.ttl", cwd=tmp_path)
    header, *found = csv.reader(io.StringIO(done.stdout))
    assert header == ["file", "start", "end", "activity", "belief"]
    assert found[0][:2] == ["'=new.csv", str(np.datetime64(int(rows[0][0]), "s"))]
    assert [found[0][3], found[-1][3]] == ["read", "wash up"] and {row[3] for row in found} <= {*ROUTINES, "unknown"}


def test_a_bad_file_prints_no_rows_and_stores_nothing(cli, model, tmp_path):
    save_model(model, tmp_path / "home.model")
    (tmp_path / "a.csv").write_text(csv_text(rows_of(["tea"])))
    (tmp_path / "b.csv").write_text(csv_text(rows_of(["tea"])) + "noon,lamp,ON,\n")
    command = ("activity", "recognise", "home.model", "--whole", "--explain", "--knowledge", "known.csv", "a.csv")
    done = cli(*command, "b.csv", cwd=tmp_path, status=2)
    assert "b.csv, line 26" in done.stderr and not done.stdout and not (tmp_path / "known.csv").exists()
    (answer,) = csv.DictReader(io.StringIO(cli(*command, cwd=tmp_path).stdout))
    assert answer["activity"] == "tea" and answer["sensors"].startswith("kettle")


def test_casas_as_published(shared):
    home = shared / "data" / "home"
    model = train_activities(read_logs([home / "adlnormal"]))
    assert model.meta["host"]["activities"] == ["t1", "t2", "t3", "t4", "t5"]
    logs, recogniser = read_logs([home / "adlerror"]), Recogniser(model)
    assert score([log.activities[0] for log in logs], [recogniser.whole(log).activity for log in logs]).accuracy >= 0.78
