import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewise.errors import MotewiseError
from motewise.events import Splitting, class_files, from_labels, make_trace, read_trace
from motewise.events.splitting import find_uses
from tests.host.events.house import START_S, house


@pytest.fixture
def read(tmp_path):
    def run(text, **options):
        (tmp_path / "meter.csv").write_text(text, encoding="utf-8")
        return read_trace(tmp_path / "meter.csv", **options)

    return run


@pytest.mark.parametrize(
    "text",
    [
        "0 0\n1 50\n2 100\n3 0\n",
        "Time,Flow\n3,0\n2,100\n1,50\n0,0\n",
        "t,flow\n0,0\n1,40\n1,60\n2,100\n3,0\n",
        "time;Flow rate (L/min)\n0;0\n1;3,0\n2;6,0\n3;0\n",
        "time,flow\ns,l/h\n0,0\n1,180\n2,360\n3,0\n",
        "time,temperature,Durchfluss [m³/h]\n0,9,0\n1,9,0.18\n2,9,0.36\n3,9,0\n",
        "time,total_l,flow_lpm\n0,1,0\n1,1,3\n2,1,6\n3,1,0\n",
        "time,gpm\n0,0\n1,0.792516\n2,1.585032\n3,0\n",
        "time,Total (m3)\n0,812.5\n1,812.5\n2,812.50005\n3,812.50015\n",
        "time,volume_ml\n0,7\n1,0\n2,50\n3,100\n",
        "date,time,value\n1970-01-01,00:00:00,0\n1970-01-01,00:00:01,50\n1970-01-01,00:00:02,100\n1970-01-01,00:00:03,0\n",
    ],
)
def test_exports_give_the_same_flow(read, text):
    trace = read(text)
    assert trace.times_s.tolist() == [0, 1, 2, 3] and not trace.rejected
    assert trace.flows_ml_s == pytest.approx([0, 50, 100, 0], abs=0.01)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("time,hot,cold\n0,1,2\n", {}, "any of 'hot', 'cold'; choose with --column"),
        ("time,flow\n23:59:59,1\n00:00:00,1\n", {}, "line 3: the time of day goes past midnight"),
        ("time,Flow (Hz)\n0,1\n", {}, "counts pulses; give the meter's --pulses-per-litre"),
        ("time,battery\n0,1\n", {}, "among 'battery'; choose with --column"),
        ("time,litres\n0,1\n1,1\n2,1\n", {}, "give --rows totals or --rows amounts"),
        ("time,flow\n0,0\n99,5\n100,6\n9000,7\n9001,0\n", {}, "give --rows changes or --rows samples"),
        ("entity_id,state,time\na,1,0\nb,2,0\n", {}, "mixes the readings of 'a', 'b'; choose one with --column"),
        ("entity_id,state,time\na,1,0\na,2,1\n", {}, "unit of 'state' is not clear"),
        ("0,1,2\n1,1,2\n", {}, "add a header"),
        ("time,total\n0,1\n1,2\n", {}, "unit of 'total' is not clear"),
        ("time,flow (kg/s)\n0,1\n", {}, "give --unit"),
        ("time,flow\n0,1\n", {"unit": "buckets"}, "'buckets' is not known"),
        ("time,flow\n0,-1\n1,9e9\n", {}, "no possible reading, 1 negative, 1 over 5000"),
        ("time,flow\n0,1\n", {"timezone": "Mars/Olympus"}, "no time zone"),
    ],
)
def test_what_is_unclear_is_refused(read, text, options, message):
    with pytest.raises(MotewiseError, match=message):
        read(text, **options)


def litres(trace):
    return (find_uses(trace, Splitting()).volumes_ml / 1000).tolist()


@pytest.mark.parametrize(
    ("name", "ml_s"),
    [
        *[
            (name, 100)
            for name in (
                "FlowRateLPM",
                "FLOWRATELPM",
                "litrespermin",
                "Durchfluss (Liter pro Minute)",
                "L/min (avg)",
                "flow_l_min",
            )
        ],
        *[("Flow (cfs)", 169901), ("flowMlPerSec", 6), ("FlowML/s", 6), ("Q [l min-1]", 100), ("Flow (UK gpm)", 454.6)],
        *[("Débit (litres par heure)", 1.6667), ("m3/h", 1666.7), ("Power (W)", 6), ("kitchen", 6), ("flow_hot", 6)],
    ],
)
def test_a_unit_in_the_name(read, name, ml_s):
    assert read(f"time,{name}\n0,6\n1,6\n", max_ml_s=1e6).flows_ml_s[0] == pytest.approx(ml_s, rel=1e-4)


@pytest.mark.parametrize(
    "name", ["Flow (mgd)", "flow_xpm", "FlowRateSLM", "Flow (µL/min)", "Volume (100 L)", "L/15min", "flow per tick"]
)
def test_a_unit_that_is_not_known_is_asked_for(read, name):
    with pytest.raises(MotewiseError, match="is not clear; give --unit"):
        read(f"time,{name}\n0,6\n1,6\n")


STEPS = [0] * 5 + [3] * 15 + [0] * 20 + [8] * 40 + [0] * 5
PULSES = "".join(f"21-3-4 00:{4 * at // 60:02}:{4 * at % 60:02},{at},{n}\n" for at, n in enumerate(STEPS))
CHANGES = [(0, 0), (100, 2), (101, 5), (102, 7), (103, 8), (400, 7), (401, 4), (402, 1), (403, 0), (900, 0)]
HISTORY = "entity_id,state,last_changed\nswitch.pump,on,2024-03-01T10:00:00.000Z\n" + "".join(
    f"sensor.tap,{state},2024-03-01T10:{minute:02}:00.000Z\n"
    for minute, state in [(0, 0), (5, 6), (7, 0), (20, 3), (21, "unavailable"), (50, 0)]
)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ('Site #: 9\nMeter Size: 1"\nTime,Record,Pulses\n' + PULSES, {"pulses_per_litre": 10}, [4.5, 32]),
        ("Time,Record,Flow (Hz)\n" + PULSES, {"pulses_per_litre": 40}, [4.5, 32]),
        ("Units: L/min\nTime,Record,value\n" + PULSES, {}, [3, 21.333]),
        ("Time,Record,Usage,Units\n" + PULSES.replace("\n", ",dL\n"), {}, [4.5, 32]),
        ("time,flow (L/min)\n" + "".join(f"{at},{flow}\n" for at, flow in CHANGES), {}, [40.033]),
        ("time,flow (L/min)\n" + "".join(f"{at},{flow}\n" for at, flow in CHANGES), {"rows": "samples"}, [0.367, 0.2]),
        (HISTORY, {"column": "sensor.tap", "unit": "L/min"}, [12, 3]),
        ("time,Total (L)\n0,70\n" + "".join(f"{3600 + 5 * at},{71 + at}\n" for at in range(12)), {}, [12]),
        ("time (min),flow\n" + "".join(f"{at / 10},50\n" for at in range(10)), {}, [3]),
    ],
)
def test_loggers_of_each_kind_give_their_litres(read, text, options, expected):
    assert litres(read(text, **options)) == pytest.approx(expected, abs=0.001)


def test_impossible_readings_are_counted(read):
    trace = read("1600000000 5\n1600000001 -4\n0 7\n1600000002 3e8\n1600000003 nan\n1600000004 6\n")
    assert trace.flows_ml_s.tolist() == [5, 6] and trace.written([1, 0]) == ["1600000004", "1600000000"]
    assert trace.rejected == {"with no possible time": 1, "with no value": 1, "negative": 1, "over 5000 mL/s": 1}
    assert "1 readings repeat a time" in read("1 5\n2 5\n1 7\n").notes[0]


def test_times_come_back_as_a_large_file_writes_them(read):
    trace = read("time,flow\n\n" + "".join(f"{1_600_000_000 + at}.50,{at % 7}\n" for at in range(200_000)))
    assert trace.written([199_999, 0, 150_000, 0]) == [f"{1_600_000_000 + at}.50" for at in (199_999, 0, 150_000, 0)]
    assert trace.written([]) == []


@given(st.lists(st.tuples(st.sampled_from([1, 1, 2, 10, 11, 300]), st.sampled_from([0, 2, 50])), max_size=60))
def test_uses_follow_the_published_rule(readings):
    apart_s, flows = np.array([(1, 9)] * 12 + readings).T
    times_s = np.cumsum(apart_s)
    runs = []
    for time_s in times_s[flows > 0]:
        if not runs or time_s - runs[-1][-1] > 10:
            runs.append([])
        runs[-1].append(time_s)
    uses = find_uses(make_trace(times_s, flows), Splitting())
    assert list(zip(times_s[uses.first], times_s[uses.last], strict=True)) == [
        (run[0], run[-1]) for run in runs if len(run) >= 3
    ]
    blocks = list(uses.step_blocks(1, 4096, 16))
    volumes_ml = np.concatenate([np.add.reduceat(steps, bounds[:-1]) for steps, bounds in blocks])
    assert volumes_ml == pytest.approx(uses.volumes_ml)


def test_a_missed_beat_is_flow_and_a_longer_silence_is_not():
    uses = find_uses(make_trace([*range(20), 21, 27], [10] * 22), Splitting())
    assert uses.volumes_ml.tolist() == [230]


def test_class_names_come_from_what_differs_between_file_names():
    def names(*arguments):
        return [name for name, _ in class_files(arguments)]

    assert names("a/feed_Bidet.MYD.csv", "a/feed_Shower.MYD.csv") == ["Bidet", "Shower"]
    assert names("tap.csv", "wc=a=b.csv", "hot tap.txt") == ["tap", "wc", "hot tap"]
    with pytest.raises(MotewiseError, match="given twice"):
        names("a=x.csv", "b=x.csv")


@pytest.mark.parametrize(
    "text",
    [
        "start,end,class\n{a},{b},tap\n{c},{d},shower\n",
        "{c} {d} shower\n{a} {b} tap\n",
        "90.0\t95.0\ttap\n200.0\t280.0\tshower\n",
        "time,fixture\n{a},tap\n{d},shower\n",
        "start,duration,class\n2023-11-14 22:14:50,5,tap\n2023-11-14 22:16:40,1:20,shower\n",
    ],
)
def test_labels_name_the_uses_that_they_overlap(tmp_path, text):
    times = dict(zip("abcd", START_S + np.array([90, 95, 200, 280]), strict=True))
    (tmp_path / "labels.txt").write_text(text.format(**times))
    examples = from_labels(house(["tap", "shower", "tap"]), tmp_path / "labels.txt")
    assert examples.names.tolist() == ["tap", "shower"] and examples.uses.start_s[0] == times["a"]
    assert "left out 1 of 3 uses" in examples.notes[0]
