import numpy as np
import pytest

from motewise.errors import MotewiseError
from motewise.events import LEAK, classify, daily_use, from_class, make_trace, read_trace, train_events
from tests.host.events.house import SHAPES, START_S, every_second, flows, house
from tools.papers.water_benchmark import CLASSES, TEST_FROM_S, year
from tools.papers.water_node import metered, node_answers, play, without_long_rests

DAY = [*SHAPES] * 3


def test_every_method_learns_shapes_that_differ_only_in_order(trained):
    assert list(trained.tested) == ["hmm", "network", "pair", "full"]
    assert all(confusion.accuracy > 0.9 and confusion.counts.sum() == 32 for confusion in trained.tested.values())
    trace = house(DAY, seed=9)
    found = classify(trained.model, trace)
    assert [event.name for event in found.events] == DAY and not found.notes
    assert sum(event.volume_l for event in found.events) == pytest.approx(trace.flows_ml_s.sum() / 1000)
    assert min(event.confidence for event in found.events) > 0.7


def test_a_faster_meter_gives_the_same_uses(trained):
    fine = np.repeat(flows(DAY, seed=9), 5)
    events = classify(trained.model, make_trace(np.arange(len(fine)) / 5, fine)).events
    assert [event.name for event in events] == DAY
    assert sum(event.volume_l for event in events) == pytest.approx(fine.sum() / 5000)


def test_another_unit_or_a_slow_meter_is_pointed_out(trained):
    assert "check --unit" in classify(trained.model, every_second(flows(DAY) / 1000)).notes[0]
    slow = flows(["shower"] * 9)[::10]
    assert "train on this meter" in classify(trained.model, make_trace(10 * np.arange(len(slow)), slow)).notes[0]


def test_the_test_part_never_reaches_the_model():
    def model_bytes(later):
        traces = {name: np.append(flows([name] * 5), flows([later] * 5, rest_s=2000)) for name in ("tap", "shower")}
        examples = [from_class(every_second(each), name) for name, each in traces.items()]
        return train_events(examples, test_from_s=START_S + 2000, compare=False).model.to_bytes()

    assert model_bytes("bucket") == model_bytes("tap")


@pytest.mark.parametrize("logger", ["steady", "pulses", "sparse"])
def test_a_slow_leak_is_found_and_the_uses_on_top_of_it_are_named(trained, logger):
    used = flows(DAY, seed=9, rest_s=1800)
    seconds = np.arange(len(used))
    leak = np.where(seconds % 20 == 0, 2.0, 0) if logger == "pulses" else np.full(len(used), 2.0)
    written = (used > 0) | (np.roll(used, 1) > 0) | (seconds % (300 if logger == "sparse" else 1) == 0)
    first, *uses = classify(trained.model, make_trace(seconds[written], (used + leak)[written])).events
    assert (first.name, first.start_s, first.confidence) == (LEAK, 0, None) and first.end_s > len(used) - 301
    assert first.volume_l == pytest.approx(leak.sum() / 1000, rel=0.05)
    assert [use.name for use in uses] == DAY


def test_a_busy_day_is_no_leak_and_a_slow_meter_needs_longer(trained):
    assert LEAK not in {event.name for event in classify(trained.model, house(DAY * 10, rest_s=61)).events}
    quarters = np.tile(np.repeat([0, 3.0], [8, 88]), 3)
    assert not classify(trained.model, make_trace(900 * np.arange(288), quarters)).events
    assert [event.name for event in classify(trained.model, make_trace(900 * np.arange(288), quarters + 1)).events] == [
        LEAK
    ]


def test_a_class_that_runs_for_hours_is_no_leak():
    garden = every_second(np.tile(np.repeat([150.0, 0], [5000, 100]), 3))
    examples = [from_class(garden, "garden"), from_class(house(["tap"] * 5), "tap")]
    events = classify(train_events(examples, compare=False).model, garden).events
    assert [(event.name, event.volume_l) for event in events] == [("garden", 750)] * 3


def test_too_little_to_learn_from_is_refused():
    tap = from_class(house(["tap"] * 5), "tap")
    with pytest.raises(MotewiseError, match="only one class"):
        train_events([tap, from_class(house(["tap"] * 5), "Tap")])
    with pytest.raises(MotewiseError, match="'shower' has 2 uses"):
        train_events([tap, from_class(house(["shower"] * 2), "shower")])
    with pytest.raises(MotewiseError, match="has no use"):
        from_class(house([]), "nothing")


def test_days_are_local_and_one_without_readings_is_not_zero(trained):
    midnight_s = 1_700_002_800  # in Rome
    times_s = np.append(midnight_s + np.arange(-3600, 7201), midnight_s + 2 * 86_400)
    trace = make_trace(times_s, np.append(np.ones(10_801), 0))
    daily = daily_use(trace, classify(trained.model, trace).events, "Europe/Rome")
    assert str(daily.days[0]) == "2023-11-14"
    assert daily.litres[LEAK] == pytest.approx([3.6, 7.2, np.nan, 0], abs=0.01, nan_ok=True)


def test_the_node_stays_in_a_fixed_heap_through_a_day_of_flow(trained):
    played = play(trained.model, np.full(86_400, 40), 450)
    assert played.records[:, 5].tolist() == [1] * 24
    assert played.records[:, 2].sum() == pytest.approx(86_400 * 40 / 0.45, rel=0.001)
    assert 0 < played.heap_bytes[1] <= played.heap_bytes[0] + 512


def test_the_published_data(shared):
    traces = {path.name[5:-8]: read_trace(path) for path in (shared / "data/water").glob("*.csv")}
    assert len(traces) == 6 and traces["Washbasin"].rejected == {"with no possible time": 1}
    assert traces["WholeHouse"].rejected == {"negative": 1126, "over 5000 mL/s": 1153}
    trained = train_events([from_class(traces[name], name) for name in CLASSES], test_from_s=TEST_FROM_S)
    assert trained.tested["full"].macro_f1 >= 0.63
    for trace in traces.values():
        assert LEAK not in {event.name for event in classify(trained.model, trace).events}

    trace = without_long_rests(year(traces["Washbasin"], True))
    uses = classify(trained.model, trace).events
    named = node_answers(trained.model, metered(trace, 1000), uses, 1000)[:, 0]
    assert len(uses) > 1000 and np.mean(named == [CLASSES.index(use.name) for use in uses]) >= 0.99
