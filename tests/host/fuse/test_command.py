import csv

import numpy as np
import pytest

from motewise.errors import MotewiseError
from motewise.fuse import apply_table, train_table
from motewise.tables import read_table


def write(path, header, rows, separator=","):
    path.write_text("\n".join(separator.join(map(str, row)) for row in [header, *rows]) + "\n")
    return path


def room(rows=240):
    rng = np.random.default_rng(0)
    for row in range(rows):
        heat, door = round(rng.uniform(15, 25), 2), rng.choice(["open", "Open", "shut"])
        state = "=cold" if heat < 20 else "warm" if door == "shut" else "draught, warm"
        yield [
            row,
            "2024-03-01",
            f"{row // 10:02}:{row % 10 * 6:02}:00",
            row // 80,
            heat,
            door,
            f"n{row}x",
            f'"{state}"',
        ]


HEADER = ["id", "Date", "Time", "day", "T", "door", "note", "state"]


def test_classes_from_numbers_and_words(cli, tmp_path):
    rows = list(room())
    done = cli("fuse", "train", write(tmp_path / "t.csv", HEADER, rows), "--target", "STATE", "-o", tmp_path / "m")
    assert all(word in done.stdout for word in ("linear", "bp", "fs-bp", "Chose"))
    assert all(f"'{name}'" in done.stderr for name in ("id", "Date", "Time", "day", "note"))
    bare = [[row[5], row[4], "x"] for row in rows] + [["", "", "x"]]
    printed = cli("fuse", "apply", tmp_path / "m", write(tmp_path / "u.csv", ["Door", "T", "state"], bare)).stdout
    header, *said, last = csv.reader(printed.splitlines())
    assert header == ["state"] and last == [""]
    assert (
        np.mean([cell == row[-1].strip('"').replace("=", "'=") for (cell,), row in zip(said, rows, strict=True)]) > 0.95
    )

    lacking = cli("fuse", "apply", tmp_path / "m", write(tmp_path / "v.csv", ["T", "dor"], [[1, "open"]]), status=2)
    assert "v.csv has no column 'door'" in lacking.stderr and not lacking.stdout
    assert (
        "also an input"
        in cli("fuse", "train", tmp_path / "t.csv", "--target", "state", "-o", tmp_path / "t.csv", status=2).stderr
    )


def test_time_of_day_is_an_input_when_asked_for(tmp_path):
    rows = [
        [f"2024-03-{1 + hour // 24:02} {hour % 24:02}:00", hour % 7, np.cos(hour * np.pi / 12)] for hour in range(200)
    ]
    table = read_table(write(tmp_path / "t.csv", ["when", "x", "y"], rows))
    without, asked = (train_table(table, "y", method="linear", inputs=names) for names in ((), ["when"]))
    assert without.scores["linear"] > 0.5 and asked.scores["linear"] < 0.01


def test_rows_newest_first_give_the_same_results(tmp_path):
    readings = np.random.default_rng(0).normal(size=300)
    slow = np.convolve(readings, 0.875 ** np.arange(60))[:300]
    rows = [[1_700_000_000 + 30 * at, readings[at], slow[at]] for at in range(300)]
    forwards, backwards = (
        read_table(write(tmp_path / f"{way}.csv", ["timestamp", "x", "y"], rows[::way])) for way in (1, -1)
    )
    trained = train_table(backwards, "y", method="linear")
    assert trained.memory and trained.scores["linear"] < 0.2 * slow.std()
    assert (
        apply_table(trained.model, forwards).values.tolist()
        == apply_table(trained.model, backwards).values[::-1].tolist()
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": "stat"}, "did you mean 'state'"),
        ({"inputs": ["state"]}, "cannot be an input"),
        ({"inputs": ["note"]}, "free text"),
        ({"ignore": ["T", "door"]}, "no column of readings"),
        ({"kind": "number"}, "line 2"),
        ({"method": "fsbp2"}, "did you mean 'fs-bp'"),
    ],
)
def test_mistakes_are_named(tmp_path, settings, message):
    with pytest.raises(MotewiseError, match=message):
        train_table(read_table(write(tmp_path / "t.csv", HEADER, room())), **{"target": "state"} | settings)
