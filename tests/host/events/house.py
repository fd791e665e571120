"""Made-up water use. A cistern and a bucket have the same flows and volume, in the opposite order."""

import numpy as np

from motewise.events import make_trace

START_S = 1_700_000_000
SHAPES = {
    "tap": lambda rng: np.full(rng.integers(5, 25), rng.uniform(25, 45)),
    "shower": lambda rng: np.full(rng.integers(90, 200), rng.uniform(90, 120)),
    "cistern": lambda rng: np.linspace(140, 20, rng.integers(30, 50)),
    "bucket": lambda rng: np.linspace(20, 140, rng.integers(30, 50)),
}


def flows(names, seed=0, rest_s=90):
    rng = np.random.default_rng(seed)
    parts = [np.zeros(rest_s)]
    for name in names:
        shape = SHAPES[name](rng)
        parts += [np.rint(shape + rng.normal(0, 1.5, len(shape))), np.zeros(rest_s)]
    return np.concatenate(parts)


def house(names, seed=0, rest_s=90):
    return every_second(flows(names, seed, rest_s))


def every_second(flows_ml_s):
    return make_trace(START_S + np.arange(len(flows_ml_s)), flows_ml_s)


def write(path, trace, header="time,flow\n"):
    rows = "".join(f"{time:.0f},{flow:g}\n" for time, flow in zip(trace.times_s, trace.flows_ml_s, strict=True))
    path.write_text(header + rows, encoding="utf-8")
    return path
