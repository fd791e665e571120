import csv
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from motewise.errors import MotewiseError
from motewise.recording import open_recording
from motewise.synth import Road, Scene, street, synthesise
from motewise.synth import scene as scene_module
from motewise.synth.ambient import AMBIENCES
from motewise.synth.distractors import DISTRACTORS
from motewise.synth.sound import frequencies
from motewise.synth.sources import STEP, Course, MovingSource
from motewise.synth.vehicles import LOOP, vehicle_spectrum, vehicle_types

QUIET = {"snr_db": 60, "distractors_per_hour": 0}


def render(site, road):
    return np.concatenate(list(Scene(site, road).blocks()), axis=1).astype(float)


def pitch_hz(sound):
    return np.abs(np.fft.rfft(sound * np.hanning(len(sound)), 160_000)).argmax() / 10


def test_a_tone_follows_doppler_spreading_and_travel_time():
    spectrum = np.zeros(LOOP // 2 + 1, np.complex64)
    spectrum[512] = LOOP / np.sqrt(2)  # 250 Hz, RMS 1
    passing = MovingSource(
        np.random.default_rng(0), spectrum, 1, 0, Course((-150, 0), 30), np.array([[0.0, 6.0], [0.0, 60.0]])
    )
    passing._revs_depth = passing._load_db = passing._surface_db = passing._horn_db = passing._exhaust_db = 0
    near, far = np.zeros((2, 10 * 16000 // STEP, STEP), np.float32)
    passing.add(near, 0, 0)
    passing.add(far, 0, 1)
    assert pitch_hz(near.ravel()[32000:48000]) == pytest.approx(250 / (1 - 30 / 343), abs=0.5)
    assert pitch_hz(near.ravel()[112000:128000]) == pytest.approx(250 / (1 + 30 / 343), abs=0.5)
    for track, distance_m in [(near, np.hypot(6, 1)), (far, 60)]:
        power = np.convolve(track.ravel() ** 2, np.hanning(1024) / 511.5, "same")
        assert np.sqrt(power.max()) == pytest.approx(6 / distance_m, rel=0.04)
        assert power.argmax() / 16000 == pytest.approx(5 + distance_m / 343, abs=0.05)


def test_each_node_is_loudest_when_the_labelled_vehicle_passes_it():
    site, road = street(3, 25), Road(minutes=3, per_hour=120, platoon=0, most_at_once=1, seed=3, **QUIET)
    tracks, vehicles = render(site, road), Scene(site, road).vehicles
    assert {vehicle.direction for vehicle in vehicles} == {1, -1}
    errors_s = []
    for node, track in zip(site.nodes, tracks, strict=True):
        power = np.convolve((track**2).reshape(-1, 320).mean(axis=1), np.hanning(35), "same")
        for vehicle in vehicles:
            share = (node.x_m + 10) / 70 if vehicle.direction > 0 else (60 - node.x_m) / 70
            due = round(50 * (vehicle.enter_s + share * (vehicle.leave_s - vehicle.enter_s)))
            errors_s.append((power[due - 40 : due + 41].argmax() - 40) / 50)
    # The engine's load wanders, which moves the top of a broad peak a little.
    assert np.median(np.abs(errors_s)) < 0.15 and np.abs(errors_s).max() < 0.5


def power_db(track, seconds=0.1):
    samples = round(16000 * seconds)
    return 10 * np.log10((track[: len(track) // samples * samples] ** 2).reshape(-1, samples).mean(axis=1))


def one_vehicle(site, **options):
    road = Road(minutes=1.5, per_hour=60, platoon=0, speed_kmh=(36, 36), mix={"heavy": 1}, **QUIET | options)
    road = next(each for seed in range(99) if len(Scene(site, each := replace(road, seed=seed)).vehicles) == 1)
    return Scene(site, road).vehicles[0], render(site, road)[0]


def test_a_long_vehicle_is_loudest_at_its_ends():
    vehicle, track = one_vehicle(street(1, setback_m=3), wheelbase_m=24)
    middle, level_db = round(5 * (vehicle.enter_s + vehicle.leave_s)), power_db(track)
    assert min(level_db[middle - 12], level_db[middle + 12]) > level_db[middle] + 2  # 12 m at 10 m/s


def test_house_fronts_add_more_far_off_than_alongside():
    (vehicle, plain), (_, echoing) = (one_vehicle(street(1), fronts_m=fronts_m) for fronts_m in (0, 16))
    added_db, middle = power_db(echoing, 1) - power_db(plain, 1), int((vehicle.enter_s + vehicle.leave_s) / 2)
    far_db = np.mean(added_db[[middle - 6, middle - 5, middle + 5, middle + 6]])
    assert far_db == pytest.approx(10 * np.log10(1 + 2 * 0.8**2 + 2 * 0.8**4), abs=1.5)
    assert 0 < added_db[middle] < far_db - 1


def test_a_vehicle_that_stops_is_labelled_for_its_whole_stay_and_idles_meanwhile():
    vehicle, track = one_vehicle(street(1), stop_share=1)
    stop = vehicle.stop
    times_s = np.arange(0, 90, 0.001)
    travelled_m = np.cumsum(10 * stop.speed_share(times_s)) / 1000
    assert np.diff(np.interp([vehicle.enter_s, vehicle.leave_s], times_s, travelled_m)) == pytest.approx(20, abs=0.2)
    assert vehicle.speed_kmh == pytest.approx(3.6 * 20 / (vehicle.leave_s - vehicle.enter_s))
    level_db = power_db(track)
    assert level_db[round(10 * (stop.start_s + stop.braking_s + stop.wait_s / 2))] > level_db.min() + 25


@pytest.mark.parametrize("options", [{"other_per_hour": 600}, {"aircraft_per_hour": 120}, {"gusts_db": -5}])
def test_other_sounds_come_and_go_and_get_no_labels(options):
    site, road = street(1), Road(minutes=1.5, per_hour=0, **QUIET)
    level_db = power_db(render(site, replace(road, **options))[0], 1)
    assert level_db.max() > power_db(render(site, road)[0], 1).max() + 25 and np.ptp(level_db) > 8
    assert not Scene(site, replace(road, **options)).labels


def test_traffic_has_the_rate_mix_and_limits_asked_for():
    road = Road(minutes=600, per_hour=500, platoon=0.4, mix={"LIGHT": 9, "heavy": 1}, forward_share=0.8)
    vehicles = Scene(street(), road).vehicles
    assert len(vehicles) == pytest.approx(5000, rel=0.05)
    assert np.mean([each.name == "heavy" for each in vehicles]) == pytest.approx(0.1, abs=0.02)
    assert np.mean([each.direction > 0 for each in vehicles]) == pytest.approx(0.8, abs=0.03)
    assert all(30 <= each.speed_kmh <= 60 for each in vehicles)
    assert np.diff([each.leave_s for each in vehicles if each.direction > 0]).min() > 1.19
    few = Scene(street(), Road(minutes=60, per_hour=900, most_at_once=2)).vehicles
    assert max(sum(other.enter_s <= each.enter_s < other.leave_s for other in few) for each in few) == 2


def test_heavier_vehicles_sound_lower_and_tyres_peak_near_a_kilohertz():
    rng, hz = np.random.default_rng(0), frequencies(LOOP)

    def power(name, speed_kmh):
        vehicle_type = vehicle_types(["first", "Bus", "last"])[name]
        return np.mean([np.abs(vehicle_spectrum(rng, vehicle_type, speed_kmh)) ** 2 for _ in range(25)], axis=0)

    bass = [each[hz < 300].sum() / each.sum() for each in (power(0, 50), power(1, 50), power(2, 50))]
    assert bass[0] + 0.08 < min(bass[1:])
    fast = power(0, 110)
    assert (
        np.argmax([fast[(hz > mid / 1.41) & (hz < mid * 1.41)].sum() for mid in (125, 250, 500, 1000, 2000, 4000)]) == 3
    )


def test_every_generated_sound_is_finite_and_audible():
    rng = np.random.default_rng(0)
    for _ in range(3):
        for make in AMBIENCES.values():
            assert np.sqrt(np.mean(make(rng).loop ** 2)) == pytest.approx(1, rel=0.01)
        for make in DISTRACTORS:
            assert 0.01 < np.std(make(rng)) < 10


def test_gain_and_noise_options_move_the_levels():
    def level_db(**options):
        return 20 * np.log10(render(street(1), Road(minutes=0.3, per_hour=0, distractors_per_hour=0, **options)).std())

    assert level_db(gain_db=10) - level_db() == pytest.approx(10, abs=0.2)
    assert level_db(snr_db=5) - level_db() == pytest.approx(10, abs=0.2)


def test_sound_depends_on_the_seed_and_not_on_the_blocks(monkeypatch):
    road = Road(minutes=0.6, per_hour=900, distractors_per_hour=900)
    first = render(street(2), road)
    monkeypatch.setattr(scene_module, "BLOCK", 37 * STEP)
    assert np.abs(render(street(2), road) - first).max() <= 1
    assert np.abs(render(street(2), Road(minutes=0.6, seed=2)) - first).max() > 100


def test_memory_does_not_grow_with_the_length():
    tracemalloc.start()
    assert sum(block.size for block in Scene(street(2), Road(minutes=15)).blocks()) == 2 * 15 * 60 * 16000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 45e6  # the sound alone would be 58 MB


def test_own_clips_give_each_class_its_sound(tmp_path):
    for name, hz, seconds in [("Light", 2000, 0.7), ("heavy", 300, 6)]:
        (tmp_path / name).mkdir()
        soundfile.write(
            tmp_path / name / "a.wav", 0.1 * np.sin(2 * np.pi * hz * np.arange(0, seconds, 1 / 44100)), 44100
        )
    road = Road(
        minutes=2, per_hour=200, most_at_once=1, platoon=0, mix={"light": 1, "heavy": 1}, clips=tmp_path, **QUIET
    )
    track, labels = render(street(1), road)[0], Scene(street(1), road).labels
    assert {label.name for label in labels} == {"light", "heavy"}
    for label in labels:
        heard = pitch_hz(track[int(16000 * label.middle_s) - 2000 :][:4000])
        assert heard == pytest.approx(2000 if label.name == "light" else 300, rel=0.15)
    with pytest.raises(MotewiseError, match="van has no audio clips"):
        Scene(street(classes=["light", "van"]), road)


def test_the_command_writes_a_recording_and_replaces_only_its_own(cli, tmp_path):
    cli("init", tmp_path / "street", "--nodes", 2, "--classes", "=car,貨物車")
    site, out = tmp_path / "street" / "site.toml", tmp_path / "out"
    cli("synth", out, "--site", site, "--minutes", 1, "--per-hour", 600, "--mix", "貨物車=1", "--flac")
    recording = open_recording(out)
    rows = list(csv.DictReader((out / "vehicles.csv").read_text("utf-8").splitlines()))
    assert recording.duration_s == 60 and recording.node_ids == [1, 2] and recording.site.key is None
    assert len(rows) == len(recording.labels) > 2
    for row, label in zip(rows, recording.labels, strict=True):
        assert row["class"] == label.name == "貨物車"
        assert float(row["speed_kmh"]) == pytest.approx(3.6 * 40 / (label.end_s - label.start_s), abs=0.06)
    with pytest.raises(MotewiseError, match="--replace"):
        synthesise(out)
    with pytest.raises(MotewiseError, match="synth did not make"):
        synthesise(site.parent, replace=True)
    synthesise(out, street(1), Road(minutes=0.1), replace=True)
    assert sorted(file.name for file in out.iterdir()) == ["labels.txt", "node1.wav", "site.toml", "vehicles.csv"]


def test_an_interrupted_run_leaves_nothing(tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        synthesise(tmp_path / "out", advance=interrupt)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minutes": 1e9}, "--minutes"),
        ({"per_hour": float("nan")}, "--per-hour"),
        ({"speed_kmh": (60, 30)}, "--speed-kmh"),
        ({"ambient": ["rian"]}, "did you mean 'rain'"),
        ({"fronts_m": 5}, "--fronts-m"),
        ({"other_per_hour": 100, "other_road_m": 2}, "--other-road-m"),
        ({"gusts_db": 50}, "--gusts-db"),
        ({"mix": {"hevy": 1}}, "did you mean 'heavy'"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(MotewiseError, match=message):
        Scene(street(), Road(**options))
