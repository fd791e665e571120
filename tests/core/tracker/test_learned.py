"""What a tracker has learned, carried to another."""

from dataclasses import replace

import pytest

from motewise_core.tracker.learned import Learned
from tests.core.tracker.street import EPOCH_MS, Street


@pytest.mark.parametrize("seed", [0, 1])
def test_a_restored_tracker_goes_on_exactly_as_the_first_and_a_new_one_does_not(seed):
    """This fails if the tracker learns something that `learned.py` does not list."""
    street = Street([0, 20, 40, 60], seed=seed)
    earlier, later = (
        street.hear(street.traffic(40, gap_s=5), miss=0.2) + street.clutter(1, 30, 300, odds=0.5) for _ in range(2)
    )
    first = street.tracker()
    street.play(earlier, first)
    start_ms = round(1000 * max(each.time_s for each in earlier)) + 30_000
    for start_ms in range(start_ms, start_ms + 120_000, EPOCH_MS):  # noqa: B020
        first.advance(start_ms)  # until its sightings have been let go
    restored = street.tracker()
    Learned(restored).restore(Learned(first).pack(start_ms), 5000)
    later = [replace(each, time_s=each.time_s - 115) for each in later if each.time_s > 120]
    first_passes, restored_passes, new_passes = (
        [vars(each) for each in street.play(later, tracker, at_ms)]
        for tracker, at_ms in ((first, start_ms), (restored, 5000), (street.tracker(), 5000))
    )
    assert len(first_passes) > 25 and restored_passes == first_passes != new_passes


def test_what_other_firmware_packed_is_ignored():
    learned = Learned(Street([0, 20]).tracker())
    packed = learned.pack(0)
    learned.restore(bytes(len(packed) + 4), 0)
    assert learned.pack(0) == packed
