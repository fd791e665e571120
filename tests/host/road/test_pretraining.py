"""What the starter's detector is trained on."""

import numpy as np
import pytest

from motewise.modelfile import get_table
from motewise.road.starter import starter_model
from motewise.spectrum import default_signal
from motewise_core.follower import Follower
from motewise_core.follower.convolution import Convolution
from motewise_core.follower.detector import DRAIN_STEPS, OUTPUTS
from motewise_core.follower.stored import DETECTOR_TABLE, PREFIX
from tests.core.follower.sounds import ENGINE_DB, TYRES_DB, levels, road_power
from tools.road.pretraining.simulation import STREET_SLICES, StreetSimulator
from tools.road.pretraining.targets import example, faded_in
from tools.road.pretraining.templates import clip_templates


@pytest.fixture(scope="module")
def templates():
    rng = np.random.default_rng(7)
    cars, buses = (
        [levels(road_power(6, [(3, 45, spectrum_db + rng.normal(0, 1.5, 24))], 60), seed) for seed in range(8)]
        for spectrum_db in (TYRES_DB, ENGINE_DB)
    )
    return clip_templates(cars, buses, [levels(road_power(30))], [])


@pytest.fixture(scope="module")
def streets(templates):
    rng = np.random.default_rng(0)
    simulator = StreetSimulator(templates, default_signal(), rng)
    return [simulator.street() for _ in range(40)]


def outputs_for(inputs, row=0):
    table = get_table(starter_model(), PREFIX + DETECTOR_TABLE)[row]
    network, rows = Convolution(bytearray(table)), []
    for values in inputs:
        np.asarray(network.work)[: len(values)] = values
        network.step()
        rows.append(network.outputs_q8[:OUTPUTS].tolist())
    return np.array(rows)


def test_a_point_source_has_a_flat_profile(templates):
    assert np.abs(templates.profiles_db).mean() < 1


def test_training_sees_the_inputs_that_a_node_computes(streets):
    assert sum(faded_in(street.levels_q4) > 2 for street in streets) >= 3
    for street in streets:
        follower, rows, first = Follower(starter_model()), [], faded_in(street.levels_q4)
        follower._detector.change = lambda: None
        for index, row in enumerate(street.levels_q4[: first + 60]):  # too short for a nap
            follower.hear(row, 128 * index)
            rows.append(follower._detector.outputs_q8[:OUTPUTS].tolist())
        follower.finish()
        outputs = outputs_for(example(street, 0, first + 60, np.random.default_rng(1)).inputs)
        assert outputs[:30].tolist() == rows[first + 1 :: 2]
        assert outputs[29 + DRAIN_STEPS].tolist() == follower._detector.outputs_q8[:OUTPUTS].tolist()


def test_naps_do_not_give_the_labels_away(streets):
    street = max(streets, key=lambda each: len(each.near.times))
    moved = street._replace(near=street.near._replace(times=street.near.times + 17))
    for seed in range(8):
        one, other = (example(each, 0, STREET_SLICES, np.random.default_rng(seed)) for each in (street, moved))
        assert (one.inputs == other.inputs).all() and (one.offsets != other.offsets).any()


@pytest.mark.parametrize("row", [0, 1], ids=["usual", "gusts"])
def test_the_starter_fits_todays_targets(streets, row):
    """It would not, if the features or the targets had changed since it was built."""
    examples = [example(street, 0, STREET_SLICES, np.random.default_rng(2)) for street in streets]
    outputs = np.concatenate([outputs_for(each.inputs, row) for each in examples]) / 256
    offsets = np.concatenate([np.where(each.is_near, each.offsets, 99)[1] for each in examples])
    odds, said = outputs[:, 4], outputs[:, 5]
    sure = (odds > 3) & (np.abs(said) < 1)
    assert sure.sum() > 50 and np.median(np.abs(offsets - said)[sure]) < 0.75
