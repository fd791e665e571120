"""A small simulated home, whose right answers are known by construction."""

import numpy as np

from motewise.activity import make_log

ROUTINES = {
    "tea": ["motion_kitchen", "kettle", "mugs"],
    "wash up": ["motion_kitchen", "tap", "soap"],
    "read": ["motion_lounge", "lamp", "shelf"],
    "snack": ["motion_kitchen", "mugs"],  # told from tea only by the kettle's silence
}


def rows_of(plan, seed=0, start_s=1.7e9, events=24):
    """(time, sensor, value, activity) for each event of the activities in `plan`."""
    rng = np.random.default_rng(seed)
    rows, on = [], {}
    for activity in plan:
        sensors = ROUTINES[activity]
        for sensor in [*sensors, *rng.choice(sensors, events - len(sensors))]:
            on[sensor] = not on.get(sensor)
            value = round(rng.uniform(0.1, 2), 2) if sensor == "tap" else "ON" if on[sensor] else "OFF"
            start_s += int(rng.integers(1, 9))
            rows.append((start_s, str(sensor), value, activity))
    return rows


def log_of(plan, seed=0, **options):
    return make_log(*zip(*rows_of(plan, seed, **options), strict=True))


def days(count=8):
    return [np.random.default_rng(day).permutation(list(ROUTINES)).tolist() for day in range(count)]


def csv_text(rows):
    lines = [f"{np.datetime64(int(time), 's')},{sensor},{value},{activity}\n" for time, sensor, value, activity in rows]
    return "time,sensor,value,activity\n" + "".join(lines)
