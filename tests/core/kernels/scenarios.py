"""Ordinary host code that drives the kernels with random and extreme input.

`test_targets.py` records the kernel calls that each `drive_` function here causes, and repeats them on every target.
It fails for a kernel that none of them reaches. Use the object that owns the kernel, or call it as `module.kernel`.
"""

from array import array

import numpy as np

from motewise.hmm import quantise_arcs
from motewise.network import quantise, train_network
from motewise.road.starter import starter_model
from motewise.spectrum import default_signal
from motewise_core import readings
from motewise_core.decoder import COST_CAP_Q8, Decoder
from motewise_core.features import bands, front_end, ulab_fft
from motewise_core.flow.recogniser import MAX_FLOW, Recogniser
from motewise_core.follower import Follower
from motewise_core.model import Model
from motewise_core.network import Network
from motewise_core.pair import ulab_spectra
from motewise_core.pair.front_end import pair_front_end
from motewise_core.pair.sweeps import SweepFinder
from motewise_core.tracker import selection
from motewise_core.zone import neural
from motewise_core.zone import reporter as zone
from tests.core.kernels.sounds import extreme_slices, sweep_rows
from tests.core.portable.flow_rig import level_model


def words(values):
    return array("i", np.asarray(values).astype(np.int32).tobytes())


def halves(values):
    return array("h", np.asarray(values).astype(np.int16).tobytes())


def drive_front_end(rng):
    engine = front_end(default_signal())
    for samples in extreme_slices(rng):
        engine.analyse(words(samples), halves([0] * 24))


def drive_pair_front_end(rng):
    engine = pair_front_end(default_signal())
    slices = list(extreme_slices(rng))
    for first, second in zip(slices[::2], [*slices[:6:2], *slices[:6:-2], *slices], strict=False):
        engine.analyse(words(np.column_stack([first, second]).ravel()), halves([0] * engine.columns))


def drive_ulab_parts(rng):
    for wide, kind in enumerate([np.float32, np.float64]):
        for parts in (np.zeros(1024), 2 ** rng.uniform(-140, 33.5, 1024) * rng.choice([-1, 1], 1024)):
            ulab_spectra.from_floats(array("i", parts.astype(kind).tobytes()), 0, words([0] * 1024), wide)


def drive_sweeps(rng):
    for pair_mm, direction, width in [(300, 1, 3), (600, -1, 14)]:
        finder = SweepFinder(pair_mm, 16000)
        rows = [*sweep_rows(pair_mm, direction, width, 80, 40), *rng.choice([0, 2400], (3, 64))]
        for index, row in enumerate(rows):
            if finder.step(None if index == 5 else halves(row), 0):
                finder.fit_point()
                finder.fit_axles(450)
                finder.measure_bar()
                finder.erase()


def drive_widest_band(rng):
    engine = front_end(default_signal() | {"slice_frames": 8, "band_edges": [2, 256]})
    for samples in list(extreme_slices(rng))[4:12]:
        engine.analyse(words(np.tile(samples, 2)), halves([0]))


def drive_ulab_magnitudes(rng):
    edges = halves(default_signal()["band_edges"])
    for wide, kind in enumerate([np.float32, np.float64]):
        for magnitudes in (np.zeros(512), 2 ** rng.uniform(-140, 30, 512), np.eye(512)[40] * 2**33.7):
            sums = words([0] * 48)
            ulab_fft.add_magnitudes(array("i", magnitudes.astype(kind).tobytes()), 0, sums, edges, 24, wide)
            bands.take_levels(sums, halves([0] * 24), 24, int(rng.integers(-8000, 3000)))


def drive_decoder(rng):
    for states in (1, 6, 35):
        transitions = rng.random((states, states)) ** 200 * (rng.random((states, states)) < 0.5) + np.eye(states)
        decoder = Decoder(halves(quantise_arcs(transitions / transitions.sum(axis=1, keepdims=True))), states)
        decoder.restart(0)
        for top in (1, 2000, COST_CAP_Q8) * 3:
            decoder.costs_q8[:] = words(rng.choice([0, top, rng.integers(top)], states))
            decoder.step()


def drive_network(rng):
    for hidden, activation, scale in [((), "relu", 1), ((13, 6), "relu", 1), ((9,), "sigmoid", 1), ((8,), "relu", 1e4)]:
        rows = rng.integers(-32768, 32768, (64, 21)).astype(np.int16) >> rng.integers(0, 14, 21).astype(np.int16)
        trained = train_network(rows, np.arange(64) % 5, hidden=hidden, activation=activation, epochs=1)
        trained.scale_outputs(scale, np.zeros(5))
        model = Model("test", {})
        quantise(trained, model, "net.", rows)
        network = Network(model, "net.")
        for row in [*rows[:2], [-32768] * 21, [32767] * 21, rng.choice([-32768, 32767], 21)]:
            network.inputs[:] = halves(row)
            network.run_costs(words([0] * 5))


def drive_follower(rng):
    slices = np.arange(120)[:, None]
    passing = 1500 - 160 * np.log10(1 + ((slices % 60 - 30) / 3) ** 2) + rng.normal(0, 10, (120, 24))
    square = np.broadcast_to(2400 * (slices // 12 % 2), (120, 24))
    for levels in (passing, np.clip(8 * passing - 9600, 0, 2400), square, rng.choice([0, 2400], (120, 24))):
        follower = Follower(starter_model())
        for index, row in enumerate(levels):
            if index in (50, 55, 110):
                follower.gap(index * 40)
            follower.hear(halves(row), index * 128)
        follower.finish()


def drive_zone(rng):
    sums, floors, features = words([0] * zone.GROUPS), words([0] * zone.GROUPS), halves([0] * zone.FEATURES)
    table = halves(rng.choice([0, 32767, 1234], 6 * zone.GROUPS * zone.BINS))
    for levels in (*rng.integers(0, 2401, (4, 24)), [1] * 24, [2400] * 24, [0] * 24, rng.choice([0, 2400], 24)):
        for _ in range(4):
            zone.zone_add(halves(levels), sums, 24 // zone.GROUPS)
        zone.zone_features(sums, floors, features, 4 * 24 // zone.GROUPS)
        zone.histogram_costs(features, table, words([0] * 6), 6, int(rng.choice([-992, 700, 1408])))


def drive_track_selection(rng):
    for tracks, nodes, top in [(0, 4, 1), (1, 1, 200), (7, 4, 200), (12, 16, 200), (8, 4, 8000)]:
        rows = np.zeros((tracks, selection.BENEFITS + 2 * nodes), int)
        rows[:, selection.CHOSEN] = rng.integers(0, 2, tracks)
        rows[:, selection.COST] = rng.integers(0, top, tracks)
        rows[:, selection.BENEFITS :: 2] = 1 + 3 * np.arange(nodes) + rng.integers(0, 3, (tracks, nodes))
        rows[:, selection.BENEFITS + 1 :: 2] = rng.integers(0, top, (tracks, nodes))
        slots = 1 + 3 * nodes
        table, best, search = halves([*rows.ravel(), 0]), halves([0] * 2 * slots), words([0, 0])
        while True:
            selection.select_tracks(table, best, search, rows.size, rows.shape[1], slots, 1000)
            if not search[selection.NEXT]:
                break


def drive_readings(rng):
    for count, tolerance in [(1, 32767), (5, 1000), (24, 8000)]:
        table = np.column_stack([[tolerance] * count, [4055] * count, rng.choice([0, 17000, 32767], (count, count))])
        state = words([0] * readings.STATE_WORDS * count)
        for choices in ([-32768], [16000], [-16000, 16000], [-32768, 32767, -16000, 7], range(-300, 300)):
            row = halves(rng.choice(choices, count))
            readings.clean_readings(halves(table.ravel()), state, row, halves([0] * 2 * count), count)


def drive_neural_fuser(rng):
    for nodes, states in [(1, 2), (4, 6), (16, 45)]:
        inputs = halves([0] * neural.input_count(states))
        for trust, values in [([0], [0]), ([16], [255]), ([0, 1, 16], range(256)), ([16], [0]), ([0], [9])]:
            heard = np.column_stack([rng.choice(trust, nodes), rng.choice(values, (nodes, states + 1))])
            near = halves(rng.choice([1, 1024, 1024], neural.STATIONS * nodes))
            neural.blend_reports(halves(heard.ravel()), near, inputs, nodes, states)


def drive_flow(rng):
    recogniser = Recogniser(level_model())
    for flows in (
        [1],
        [MAX_FLOW, 0] * 9,
        rng.integers(0, 3300, 12),
        [30] * 4 + [900, 910, 890, 40],
        [MAX_FLOW] * 300,
    ):
        for flow in flows:
            recogniser.take(int(flow))
        recogniser.finish()
