"""The chip check's judgement of a log, which needs no emulator."""

import pytest

from motewise.recording import open_recording
from motewise.road import load_road_model
from motewise.synth import Road, street, synthesise
from tools.chip.counting import agreement, replays, write_sound

REPLAYED_S = [[30, 31.1, 50, 70], [30.1, 50, 70.1], [30, 45, 49.9, 70]]


@pytest.mark.parametrize(
    "heard_s, missed, extra",
    [
        ([30, 50, 70], 0, 0),
        ([30, 31.1, 45, 50, 70], 0, 0),
        ([30, 31.1, 45, 70], 1, 0),
        ([30, 50, 60, 70], 0, 1),
        ([30, 50, 50.1, 70], 0, 1),
        ([30, 51.5, 70], 1, 1),
        ([], 3, 0),
    ],
)
def test_only_passes_on_which_the_replays_differ_are_free(heard_s, missed, extra):
    found = agreement([time_s - 1.3 for time_s in heard_s], REPLAYED_S)
    assert found == (len(heard_s), 3, missed, 5, extra) and found.passed == (missed + extra == 0)


def test_an_empty_road_proves_nothing():
    assert not agreement([], [[], []]).passed


@pytest.mark.parametrize("pair_m", [None, 0.3])
def test_replays_cut_the_sound_differently_and_keep_its_times(tmp_path, pair_m):
    site, model = street(1, pair_m=pair_m), load_road_model("starter")
    road = Road(1, per_hour=300, platoon=0, most_at_once=1, distractors_per_hour=0, snr_db=25, seed=1)
    vehicles = synthesise(tmp_path / "road", site, road).vehicles
    write_sound(tmp_path / "sound", open_recording(tmp_path / "road"), model, lead_s=5)
    runs = list(replays(tmp_path / "sound", site, model, 4))
    assert len({tuple(run) for run in runs}) == 4
    assert agreement([5 + (each.enter_s + each.leave_s) / 2 for each in vehicles], runs).passed
