import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewise.cluster.classes import for_classes
from motewise.road.follower_training import listen
from motewise.road.starter import starter_model
from motewise_core.follower import Follower
from motewise_core.follower.stored import DETECTOR_TABLE, PREFIX
from motewise_core.model import ModelError
from motewise_core.radio.wire import FLAG_SUSTAINED, FLAG_WEATHER
from motewise_core.ticks import TICKS_MASK, ticks_add, ticks_diff
from tests.core.follower.sounds import ENGINE_DB, SLICE_S, TYRES_DB, add_gusts, levels, road_power, stretch
from tools.targets.ports import run_unix, run_wasm

MODEL = starter_model()
SENT, TIME, ODDS, WIDTH, LEVEL = range(5)


def likely(levels_q4, naps=False):
    rows = listen(MODEL, levels_q4, naps).sightings
    return rows[rows[:, ODDS] > 0]


def after_warm_up(speed_kmh, times_s):
    """The sightings of passes at `times_s`, once the node has learned the usual vehicle.

    Slow or close passes are much like gusts, so their odds may be a little under even. The head confirms those.
    """
    passes = [(20 + 25 * index, max(speed_kmh, 20)) for index in range(8)]
    passes += [(220 + time_s, speed_kmh) for time_s in times_s]
    heard = listen(MODEL, levels(road_power(235 + times_s[-1], passes)))
    rows = heard.sightings[(heard.sightings[:, ODDS] > -16) & (heard.sightings[:, TIME] > 210_000)]
    rows[:, [SENT, TIME]] -= 220_000
    return rows, heard.flags & FLAG_SUSTAINED


@pytest.mark.parametrize("speed_kmh", [10, 20, 50, 90, 130])
def test_each_pass_is_sighted_once_and_soon_with_its_time_and_width(speed_kmh):
    times_s = 30.03 * np.arange(12)
    rows, _ = after_warm_up(speed_kmh, times_s)
    width_ms = 6000 / (speed_kmh / 3.6)
    rows = rows[(rows[:, ODDS] > 0) | (np.abs(rows[:, TIME, None] - 1000 * times_s).min(axis=1) < width_ms)]
    assert len(rows) == len(times_s)
    assert np.median(np.abs(rows[:, TIME] - 1000 * times_s)) < 15 + 0.06 * width_ms
    assert np.median(rows[:, WIDTH]) == pytest.approx(width_ms, rel=0.25)
    assert (rows[:, SENT] - 1000 * times_s).max() < (1500 if width_ms < 500 else 3200)


def test_a_platoon_is_resolved():
    times_s = 1.8 * np.arange(8)
    assert after_warm_up(50, times_s)[0][:, TIME] == pytest.approx(1000 * times_s, abs=150)


def test_gain_moves_only_the_level():
    heard = levels(road_power(200, [(time_s, 45) for time_s in range(10, 190, 12)]))
    usual = likely(heard)
    for gain_db in (-30, 25):
        rows = likely(heard + np.int16(16 * gain_db))
        assert rows[:, TIME] == pytest.approx(usual[:, TIME], abs=80)
        assert rows[:, LEVEL] - 16 * gain_db == pytest.approx(usual[:, LEVEL], abs=12)


def test_level_is_the_vehicles_whole_power_without_the_background():
    passes = [(time_s, 45) for time_s in range(10, 100, 15)]
    calm, noisy = (np.median(likely(levels(road_power(110, passes, db)))[:, LEVEL]) / 16 for db in (60, 82))
    whole_db = 10 * np.log10(np.sum(10 ** (TYRES_DB / 10)))
    assert whole_db - 3.5 < calm < whole_db  # it is a mean over the top of the pass
    assert noisy == pytest.approx(calm, abs=1)


def test_barks_bells_and_changes_of_weather_are_not_vehicles():
    power = road_power(120)
    voice = 10 ** ((98 - 0.6 * (np.arange(24) - 13) ** 2) / 10)
    for time_s in (10, 10.6, 11.3, 25):
        power[stretch(time_s, time_s + 0.25)] += voice
    bell = power[stretch(40, 46)]
    bell[:, [7, 11, 14]] += 10**9.6 * np.exp(-np.arange(len(bell)) / 6)[:, None]
    power[stretch(60, 90)] *= 20
    assert likely(levels(power))[:, ODDS].max(initial=0) < 16


@pytest.mark.parametrize("speed_kmh", [25, 50, 100])
def test_a_napping_node_still_catches_vehicles(speed_kmh):
    times_s = 20 + 61.37 * np.arange(20)
    heard = listen(MODEL, levels(road_power(1240, [(time_s, speed_kmh) for time_s in times_s], 68)), naps=True)
    errors_ms = np.abs(heard.sightings[heard.sightings[:, ODDS] > 0, TIME, None] - 1000 * times_s).min(axis=0)
    assert (errors_ms < 250).sum() >= 19
    assert (heard.naps[:, 1] - 256).sum() > 0.5 * 1_240_000


def test_a_node_does_not_nap_when_noise_would_hide_an_approach():
    power = road_power(200, [(time_s, 50) for time_s in range(10, 100, 10)])
    power[stretch(110, 200)] += 10 ** (TYRES_DB / 10) / 2
    starts_ms = listen(MODEL, levels(power), naps=True).naps[:, 0]
    assert (starts_ms < 110_000).any() and not (starts_ms > 130_000).any()


def test_lost_audio_is_interpolated_and_a_long_gap_gives_no_false_sighting():
    heard = levels(road_power(120, [(20, 40), (55, 40), (100, 40)]))
    heard[stretch(19.3, 19.7)] = heard[stretch(40, 70)] = -1
    assert likely(heard)[:, TIME] == pytest.approx([20_000, 100_000], abs=120)


@pytest.mark.parametrize(
    ("sound_db", "cause"), [(np.full(24, 92.0), FLAG_WEATHER), (ENGINE_DB - 4, 0)], ids=["downpour", "queue"]
)
def test_sustained_sound_is_flagged_while_it_lasts(sound_db, cause):
    passes = [(time_s, 50) for time_s in range(10, 120, 12)]
    power = road_power(400, [*passes, (250, 50, TYRES_DB + 14)], 68)
    power[stretch(130, 330)] += 10 ** (sound_db / 10)
    flags = listen(MODEL, levels(power)).flags
    sustained = flags & FLAG_SUSTAINED
    assert (flags[stretch(160, 330)] & FLAG_WEATHER == cause).mean() > 0.8
    assert not sustained[stretch(0, 130)].any() and not sustained[stretch(335, 400)].any()
    assert sustained[stretch(160, 330)].all()  # even as a loud lorry goes by


def test_dense_traffic_that_can_be_counted_is_not_flagged():
    rows, sustained = after_warm_up(50, 2.5 * np.arange(72))
    assert 0.8 * 72 <= len(rows) <= 72  # the floor climbs under an unbroken stream, and some odds fall below even
    assert not sustained.any()


def test_times_wrap_with_the_clock():
    heard = levels(road_power(20, [(10, 50)]))
    start_ms = TICKS_MASK - 10_300
    follower = Follower(MODEL)
    times_ms = [
        ticks_diff(follower.sighting.time_ms, start_ms)
        for index, row in enumerate(heard, 1)
        if follower.hear(row, ticks_add(start_ms, 128 * index))
    ]
    assert times_ms == listen(MODEL, heard).sightings[:, TIME].tolist() != []


@given(st.integers(0, 2**32), st.integers(0, 6), st.lists(st.integers(-1000, 1 << 29), min_size=1, max_size=4))
def test_any_levels_and_gaps_give_fields_that_fit_a_packet(seed, memory, gaps_ms):
    rng = np.random.default_rng(seed)
    walk = np.repeat(rng.integers(-300, 2700, (300, 1)), memory + 1, axis=0)[:300] + rng.integers(-99, 99, (300, 24))
    follower = Follower(MODEL)
    for index, row in enumerate(np.clip(walk, 0, 2400).astype(np.int16)):
        if rng.random() < 0.03:
            follower.gap(int(rng.choice(gaps_ms)))
        now_ms = 10_000 + 128 * index
        if follower.hear(row, now_ms):
            sighting = follower.sighting
            assert 0 <= now_ms - sighting.time_ms < 13_000 and -128 <= sighting.odds_q4 <= 127
            assert 0 < sighting.width_ms <= 32767 and 0 <= sighting.level_q4 < 2700
        assert 0 <= follower.floor_q4 <= 2400 and 0 <= follower.nap_ms() <= 2000


ON_A_PORT = """
import gc, json, os
from array import array
from motewise_core.follower import Follower
from motewise_core.model import read_model
follower = Follower(read_model(open("model", "rb"), os.stat("model")[6], array("i", [0])))
row, rows, sighting = array("h", bytes(48)), [], follower.sighting
now_ms = wake_ms = allocated = before = found = deaf_ms = 0
with open("levels", "rb") as file:
    while file.readinto(row):
        now_ms += 128
        if now_ms <= wake_ms:
            continue
        before = gc.mem_alloc()
        found = follower.hear(row, now_ms)
        deaf_ms = follower.nap_ms()
        follower.gap(deaf_ms)
        allocated += gc.mem_alloc() - before
        wake_ms = now_ms + deaf_ms
        if found:
            rows.append([now_ms, sighting.time_ms, sighting.odds_q4, sighting.width_ms, sighting.level_q4])
            rows[-1].extend(sighting.class_costs_q4)
with open("output", "w") as file:
    json.dump([rows, allocated], file)
"""


@pytest.mark.parametrize("run", [run_unix, run_wasm])
def test_micropython_sights_the_same_and_allocates_nothing(run):
    """A board reads each detector from flash as the weather changes."""
    power = road_power(190, [(10, 50), (12, 60, ENGINE_DB), (30, 15), (45, 120), (90, 50), (180, 50)])
    add_gusts(power, 50, 100)
    heard, model = levels(power), MODEL.for_node(1)
    model.meta["paged"] = [PREFIX + DETECTOR_TABLE]
    rows, allocated = json.loads(run(ON_A_PORT, {"model": model.to_bytes(), "levels": heard.tobytes()}))
    on_host = listen(MODEL, heard, naps=True)
    assert on_host.flags[stretch(85, 95)].all() and not on_host.flags[stretch(175, 190)].any()
    assert len(rows) >= 5 and rows == on_host.sightings.tolist()
    assert allocated == 0 or run is run_wasm  # that port has no viper, and its stand-in for pointers allocates


def test_a_network_made_for_other_features_is_refused():
    model = starter_model()
    model.tables[PREFIX + DETECTOR_TABLE][0] -= 4
    with pytest.raises(ModelError, match="another release"):
        Follower(model)


@pytest.mark.parametrize(
    ("site_classes", "named"),
    [(["Heavy", "Light"], ["Light", "Heavy"]), (["car", "van", "hgv"], []), (["light", "heavy", "bike"], []), ([], [])],
)
def test_the_starter_names_classes_only_where_they_are_the_sites(site_classes, named):
    model = for_classes(MODEL, site_classes)
    assert model.meta["classes"] == named
    assert model.identity() == for_classes(model, site_classes).identity()
    heard = levels(road_power(40, [(10, 50), (30, 50, ENGINE_DB)]))
    rows = listen(model, heard).sightings
    assert rows.tolist() == listen(MODEL, heard).sightings[:, : 5 + len(named)].tolist()


def test_the_starter_takes_tyres_for_light_and_an_engine_for_heavy():
    rows = likely(levels(road_power(40, [(10, 50), (30, 50, ENGINE_DB)])))
    assert rows[:, LEVEL + 1 :].argmin(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize("before_end_s", [1, 2, 3])
def test_a_pass_in_the_last_seconds_of_a_recording_is_sighted(before_end_s):
    heard = levels(road_power(20 + before_end_s, [(8, 30), (20, 30)]))
    assert likely(heard)[:, TIME] == pytest.approx([8000, 20_000], abs=200)


@pytest.mark.parametrize("nap", [4, 5, 12])
def test_naps_after_a_slow_pass_do_not_move_its_time(nap):
    heard = levels(road_power(40, [(20, 20)], 80))
    after = heard[stretch(21.5, 40)]
    after[np.arange(len(after)) % (nap + 1) < nap] = -1
    assert likely(heard)[:, TIME] == pytest.approx([20_000], abs=120)


def test_a_fade_in_from_silence_does_not_blind_a_node():
    power = road_power(40, [(8, 50), (16, 50), (24, 50)])
    power[:8] *= np.geomspace(1e-7, 1, 8)[:, None]
    assert likely(levels(power), naps=True)[:, TIME] == pytest.approx([8000, 16_000, 24_000], abs=150)


@pytest.mark.parametrize("fade_slices", [2, 5, 10])
def test_passes_after_a_fade_in_are_about_as_sure_as_without_one(fade_slices):
    power = road_power(30, [(time_s, 40) for time_s in np.arange(3.5, 29, 4)], 84)
    plain = likely(levels(power))
    power[:fade_slices] *= np.geomspace(1e-6, 1, fade_slices + 1)[:-1, None]
    faded = likely(levels(power))
    assert faded[:, TIME] == pytest.approx(plain[:, TIME], abs=200)
    assert faded[:, ODDS].mean() > plain[:, ODDS].mean() - 10


def test_plain_lone_cars_are_sighted_even_after_hours_of_naps():
    times_s = 900.3 * np.arange(1, 7)
    rows = likely(levels(road_power(5420, [(time_s, 45) for time_s in times_s])), naps=True)
    assert rows[rows[:, ODDS] > 16, TIME] == pytest.approx(1000 * times_s, abs=150)


def test_gusts_are_flagged_and_are_not_vehicles():
    times_s = np.arange(10, 400, 20)
    power = road_power(400, [(time_s, 50) for time_s in times_s], 65)
    add_gusts(power, 100, 280)
    heard = listen(MODEL, levels(power))
    sure_ms = heard.sightings[heard.sightings[:, ODDS] > 2 * 16, TIME]
    is_vehicle = np.abs(sure_ms[:, None] - 1000 * times_s).min(axis=1) < 500
    assert is_vehicle.sum() >= 0.8 * len(times_s) and (~is_vehicle).sum() <= 2
    assert (heard.flags[stretch(150, 280)] == FLAG_WEATHER).mean() > 0.5
    assert not heard.flags[stretch(0, 100)].any() and not heard.flags[stretch(390, 400)].any()


def test_no_pass_is_lost_or_sighted_twice_as_the_detectors_change():
    times_s = 10 + 17.3 * np.arange(40)
    follower, found_ms, changes = Follower(MODEL), [], 0
    for index, row in enumerate(levels(road_power(700, [(time_s, 50) for time_s in times_s])), 1):
        follower._scores_q8[0], before = 256 * 999 * (index // 101 % 2 * 2 - 1), follower._detector.for_gusts
        if follower.hear(row, 128 * index) and follower.sighting.odds_q4 > 0:
            found_ms.append(follower.sighting.time_ms)
        changes += follower._detector.for_gusts != before
    assert changes >= 50 and found_ms == pytest.approx(1000 * times_s, abs=250)


def test_digital_silence_ends_the_sound():
    heard = levels(road_power(60, [(10, 30), (29, 30), (45, 30)]))
    heard[stretch(30, 38)] = 0
    assert likely(heard)[:, TIME] == pytest.approx([10_000, 29_000, 45_000], abs=200)


def test_a_slow_swell_with_ripples_is_not_a_stream_of_vehicles():
    power = road_power(200, [(20, 50), (40, 50), (60, 50)], 62)
    ripples_db = np.convolve(np.random.default_rng(2).normal(size=len(power)), np.hanning(8), "same")
    swell = 1 / (1 + ((np.arange(len(power)) * SLICE_S - 140) / 7) ** 2) ** 1.5
    power += (swell * 10 ** (ripples_db / 10))[:, None] * 10 ** (ENGINE_DB / 10)
    rows = likely(levels(power))
    assert rows[rows[:, TIME] > 80_000, ODDS].max(initial=0) < 2 * 16
