"""One node with two microphones, from synthetic sound to passes."""

import json

import numpy as np
import pytest
import soundfile

from motewise.cluster import choose_methods, node_config, settings_json
from motewise.errors import MotewiseError
from motewise.pair.findings import examine
from motewise.recording import LevelsWriter, open_recording
from motewise.replay import replay, replay_levels
from motewise.road.starter import starter_model
from motewise.site import save_site
from motewise.spectrum import default_signal, pair_rows
from motewise.synth import Road, Scene, street
from motewise_core.radio import wire
from motewise_core.road import records
from tests.core.kernels.sounds import extreme_slices
from tools.targets.ports import run_unix, run_wasm

SIGNAL = default_signal()
SITE = street(1, pair_m=0.3)
LISTEN = """
import gc, json, os
from array import array
from motewise_core.model import read_model
from motewise_core.pair.front_end import pair_front_end
from motewise_core.road.node import make_node
from motewise_core.ticks import ticks_add

def listen(node, engine, source):
    words, row = array("i", range(4096)), array("h", range(89))
    now_ms = (1 << 30) - 20_000  # the ticks wrap on the way
    gc.disable()
    before = gc.mem_alloc()
    while source.readinto(words if engine else row):
        now_ms = ticks_add(now_ms, 128)
        if engine:
            engine.analyse(words, row)
        node.hear(row, now_ms)
    print(gc.mem_alloc() - before, node.finder.measured)

model = read_model(open("model", "rb"), os.stat("model")[6])
listen(make_node(model, json.load(open("config")), bytes(16)), {engine}, open("input", "rb"))
"""


def render(site, **road):
    scene = Scene(site, Road(**{"minutes": 4, "per_hour": 360, "snr_db": 20, "ambient": ["town"], "seed": 3} | road))
    return scene.vehicles, np.concatenate(list(scene.blocks()), axis=1).T.astype(np.int32, order="C") << 16


def count(words):
    return replay_levels(starter_model(), SITE, {1: pair_rows(np.ascontiguousarray(words), SIGNAL)})


def speed_errors(vehicles, passes, sign=1):
    """Of each vehicle that has a pass in its direction within half a second."""
    return [
        each.speed_kmh / vehicle.speed_kmh - 1
        for vehicle in vehicles
        for each in passes
        if abs(each.time_s - (vehicle.enter_s + vehicle.leave_s) / 2) < 0.5
        and each.direction == sign * vehicle.direction
    ]


def flags(result):
    return np.bitwise_or.reduce([status.flags for status in result.nodes[0].statuses.values()])


def marked(result):
    return sum(end - start for start, end in result.unreliable_spans_ms) / result.now_ms


def save(folder, words):
    save_site(SITE, folder / "site.toml")
    soundfile.write(folder / "node1.wav", words, 16000)
    return open_recording(folder)


@pytest.fixture(scope="module")
def road():
    return render(SITE)


@pytest.mark.parametrize("sign", [1, -1], ids=["driving on the right", "on the left"])
def test_passes_have_direction_and_speed(road, sign):
    vehicles, words = road
    result = count(words[:, ::sign])
    errors = speed_errors(vehicles, result.passes, sign)
    assert len(vehicles) - 1 <= len(errors) <= len(result.passes) <= len(vehicles) + 1
    assert np.median(np.abs(errors)) < 0.07
    assert not flags(result) and result.nodes[0].usage.asleep_ms > result.now_ms / 5


@pytest.mark.parametrize(("skew_deg", "pair_m"), [(15, 0.33), (-15, 0.27)])
def test_a_bar_that_is_askew_and_a_tenth_out_is_measured_and_borne(skew_deg, pair_m):
    vehicles, words = render(street(1, pair_m=pair_m), skew_deg=skew_deg, minutes=7)
    errors = speed_errors(vehicles, count(words).passes)
    assert len(errors) >= len(vehicles) - 1 and np.median(np.abs(errors[5:])) < 0.07
    findings = examine(pair_rows(words, SIGNAL), SIGNAL, 0.3, 6)
    assert findings.spacing_m == pytest.approx(pair_m, rel=0.03) and findings.skew_deg == pytest.approx(
        -skew_deg, abs=3
    )


@pytest.mark.parametrize("fault", ["first dead", "second dead", "the same sound"])
def test_with_one_microphone_it_says_so_and_counts_without_direction(road, fault):
    vehicles, words = road
    words = words[:, [0, 0]] * {"first dead": [0, 1], "second dead": [1, 0], "the same sound": [1, 1]}[fault]
    result = count(words.astype(np.int32))
    assert flags(result) & wire.FLAG_DEAD_CHANNEL
    assert len(result.passes) == pytest.approx(len(vehicles), rel=0.25)
    assert {(each.direction, each.speed_kmh) for each in result.passes} == {(None, None)}
    if "dead" in fault:
        assert examine(pair_rows(words.astype(np.int32), SIGNAL), SIGNAL, 0.3, 6).dead_channel == ("second" in fault)


@pytest.mark.parametrize("said_m", [0.12, 0.15, 0.22, 0.42])
def test_a_wrong_spacing_is_flagged_and_its_time_marked(road, said_m):
    rows = pair_rows(road[1], SIGNAL)
    result = replay_levels(starter_model(), street(1, pair_m=said_m), {1: rows})
    assert flags(result) & wire.FLAG_WRONG_SPACING
    assert records.WRONG_SPACING in result.unreliable_causes and marked(result) > 0.9
    if said_m >= 0.15:
        assert examine(rows, SIGNAL, said_m, 6).spacing_m == pytest.approx(0.3, rel=0.03)


def test_a_bar_across_the_road_has_its_time_marked():
    assert marked(count(render(SITE, skew_deg=90)[1])) > 0.9


def test_another_road_is_left_out_and_marked():
    """Of its 33 or so vehicles, the first few are counted."""
    _, words = render(SITE, per_hour=0, other_per_hour=500, other_road_m=32, snr_db=30)
    result = count(words)
    assert len(result.passes) <= 10 and marked(result) > 0.5
    assert records.OTHER_TRAFFIC in result.unreliable_causes


def test_dense_traffic_is_marked():
    assert marked(count(render(SITE, minutes=2, per_hour=1600)[1])) > 0.5


def test_micropython_gives_the_same_passes_up_to_the_recording_s_end(road, tmp_path):
    vehicles, words = road
    last = vehicles[6]
    recording = save(tmp_path, words[: round((last.leave_s + 0.5) * 16000)])
    passes = replay(starter_model(), recording).passes
    assert speed_errors([last], passes)
    assert replay(starter_model(), recording, runtime="micropython").passes == passes


def test_recorded_rows_replay_as_the_sound_does(road, tmp_path):
    words = road[1][: 60 * 16000]
    save_site(SITE, tmp_path / "site.toml")
    with LevelsWriter(tmp_path / "node1.levels", SIGNAL, pair=True) as writer:
        writer.write(0, pair_rows(words, SIGNAL))
    recording = open_recording(tmp_path)
    assert replay(starter_model(), recording).passes == count(words).passes != []
    assert recording.all_levels(SIGNAL)[1].shape[1] == 24


def test_a_mono_file_for_a_pair_is_refused(road, tmp_path):
    with pytest.raises(MotewiseError, match="use a stereo file, or remove pair_m"):
        save(tmp_path, road[1][:16000, 0])


def test_a_hiss_beyond_one_end_of_the_bar_tells_the_channels_apart():
    hiss = np.random.default_rng(0).integers(-1 << 24, 1 << 24, 20_012, np.int32)
    words = np.column_stack([hiss[12:], hiss[:-12]])  # the first channel hears it first
    assert [examine(pair_rows(each.copy(), SIGNAL), SIGNAL, 0.3, 6).side for each in (words, words[:, ::-1])] == [-1, 1]


@pytest.mark.parametrize("run", [run_unix, run_wasm], ids=["viper", "32 bits"])
def test_listening_allocates_nothing(road, run):
    extremes = np.concatenate(list(extreme_slices(np.random.default_rng(0)))).astype(np.int32)
    start = round(road[0][0].enter_s - 3) * 16000
    words = road[1][start : start + 2048 * (700 if run is run_unix else 150)]
    words = np.concatenate([words, np.column_stack([extremes, extremes[::-1]]), 0 * words[:2048]])
    model = starter_model()
    config = node_config(1, bytes(16), choose_methods(model, SITE), 0, SITE.nodes[0])
    engine, source = (
        ('pair_front_end(model.meta["signal"])', words) if run is run_unix else (None, pair_rows(words, SIGNAL))
    )
    files = {"model": model.for_node(1).to_bytes(), "config": settings_json(config).encode(), "input": source.tobytes()}
    allocated, measured = map(json.loads, run(LISTEN.format(engine=engine), files).split())
    assert allocated == 0 and measured > 0


def test_the_first_vehicles_find_their_lane_by_the_cars_wheelbase():
    vehicles, words = render(SITE, forward_share=0, minutes=2)
    assert np.median(np.abs(speed_errors(vehicles, count(words).passes))) < 0.1  # from the centre line it would be 0.37


def test_a_one_way_street_s_speeds_rest_on_y_m_alone():
    vehicles, words = render(SITE, forward_share=0, minutes=7)
    to_the_lane = street(1, setback_m=4.25, pair_m=0.3)
    errors = speed_errors(vehicles, replay_levels(starter_model(), to_the_lane, {1: pair_rows(words, SIGNAL)}).passes)
    assert len(errors) > 25 and np.median(np.abs(errors[18:])) < 0.07


def test_a_short_bar_s_blurred_sweeps_leave_no_ghosts():
    site = street(1, pair_m=0.14)
    vehicles, words = render(site)
    passes = replay_levels(starter_model(), site, {1: pair_rows(words, SIGNAL)}).passes
    assert sorted(each.direction for each in passes) == sorted(vehicle.direction for vehicle in vehicles)


def test_inspect_reads_a_pair_s_recording(road, tmp_path, cli):
    save(tmp_path, road[1][: 20 * 16000])
    [node] = json.loads(cli("inspect", tmp_path, "--json").stdout)["nodes"]
    assert (node["channels"], node["heard_share"]) == (2, 1) and -90 < node["floor_dbfs"] < node["loud_dbfs"] < 0
