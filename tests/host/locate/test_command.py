import csv
import io

import numpy as np
import pytest
import soundfile

from motewise import locate
from motewise.errors import MotewiseError
from motewise.log import Health, Level, NodeInfo, SiteInfo, Source, open_log
from tests.host.locate.worlds import PLACES_M, SENSORS, levels_db, survey, write_sensors, write_table

NODES_M = np.array([[0.0, 6], [20, -6], [40, 6], [60, -6], [30, 25]])


def lines_of(done):
    return list(csv.DictReader(io.StringIO(done.stdout)))


def place_of(line):
    return float(line["x"]), float(line["y"])


def test_calibrate_then_find(cli, tmp_path):
    known, model = survey(0.5), tmp_path / "site.model"
    table = write_table(
        tmp_path / "known.csv", ["x", "y", *SENSORS.names], np.hstack([known.places_m, known.levels_db])
    )
    fitted = cli("locate", "calibrate", write_sensors(tmp_path / "sensors.csv"), table, "-o", model)
    assert [float(line["exponent"]) for line in lines_of(fitted)] == pytest.approx([2.6] * 16, abs=0.1)

    # The truth columns are wrong on purpose, and the sensors are in another order.
    rows = np.vstack([levels_db([[[20, 70]]]), np.full((1, 16), np.nan), levels_db([[[15, 15], [80, 85]]])])
    new = write_table(tmp_path / "new.csv", ["x", "y", *SENSORS.names[::-1]], [(0.0, 0.0, *row[::-1]) for row in rows])
    done = cli("locate", "find", model, new, "--map", tmp_path / "map.png")
    assert done.stdout.startswith("row,x,y,")
    found = sorted((int(line["row"]), *place_of(line)) for line in lines_of(done))
    np.testing.assert_allclose(found, [(0, 20, 70), (2, 15, 15), (2, 80, 85)], atol=1)
    assert "row 1 (counted from 0): too few sensors" in done.stderr
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "places_m, header, message",
    [
        (PLACES_M, "rx0,rx1,rx22", "column 3: unknown sensor 'rx22'"),
        (PLACES_M, "rx0,x1,y1", "too few sensors: 1 of those"),
        (PLACES_M[:2], "rx0,rx1,x1", "too few sensors: 2 in different places"),
        (PLACES_M * (1, 0), "rx0,rx1,rx2", "all in a line"),
    ],
)
def test_each_fault_has_its_message(cli, tmp_path, places_m, header, message):
    (tmp_path / "readings.csv").write_text(f"{header}\n-50,-60,-70\n")
    sensors, model = write_sensors(tmp_path / "sensors.csv", places_m), tmp_path / "model"
    assert message in cli("locate", "calibrate", sensors, tmp_path / "readings.csv", "-o", model, status=2).stderr
    assert not model.exists()


def test_tables_as_a_spreadsheet_saves_them(tmp_path):
    path = tmp_path / "readings.csv"
    path.write_bytes(
        "\ufeffSurvey\r\n\r\nRX 2 (dBm);Rx0;rx1;Note\r\n-61,5;n/a;−70,25;gate\r\n-62;-50;-71;\r\n".encode()
    )
    readings = locate.read_readings(path, SENSORS)
    np.testing.assert_equal(readings.levels_db[:, :3], [[np.nan, -70.25, -61.5], [-50, -71, -62]])
    assert readings.listening.sum() == 3
    path.write_text("rx0,rx1,rx2\n-50,-60,-70\n-50,-9999,-70\n")
    with pytest.raises(MotewiseError, match="line 3: '-9999' in rx1 is no level"):
        locate.read_readings(path, SENSORS)


def test_names_on_a_map_stay_text(tmp_path):
    field = locate.physical_field(locate.Sensors((r"$\oops{$", "<b>", "c"), PLACES_M[[0, 3, 12]]), side=8)
    locate.draw_map(field, [], tmp_path / "map.svg")
    assert "<b>" not in (tmp_path / "map.svg").read_text()


def test_noise_in_a_recording(cli, tmp_path):
    nodes = "".join(f"[[node]]\nid = {at + 1}\nx_m = {x}\ny_m = {y}\n" for at, (x, y) in enumerate(NODES_M))
    (tmp_path / "site.toml").write_text('classes = ["car"]\nzone_m = [0, 60]\n' + nodes)
    truth_m = np.array([[12.0, 9], [47, 3]])
    hiss = np.random.default_rng(0).normal(0, 0.3, (2, 32768))
    for at, node_m in enumerate(NODES_M):
        sound = hiss / np.linalg.norm(truth_m - node_m, axis=1)[:, None]
        soundfile.write(tmp_path / f"node{at + 1}.wav", sound.ravel(), 16000, "PCM_24")
    lines = lines_of(cli("locate", "noise", tmp_path, "--every", 2.048))
    assert [line["start"] for line in lines] == ["0.000", "2.048"]
    np.testing.assert_allclose([place_of(line) for line in lines], truth_m, atol=0.5)

    cli("locate", "calibrate", tmp_path / "site.toml", "-o", tmp_path / "model")
    assert [line["row"] for line in lines_of(cli("locate", "find", tmp_path / "model", tmp_path))] == ["0"]


@pytest.mark.parametrize("kind", [Level, Health])
def test_noise_in_a_log(tmp_path, kind):
    truth_m = np.array([[[12.0, 9]], [[47, 3]]])
    heard_db = levels_db(truth_m, 0, -20.0, 2, NODES_M)
    records = []
    for minute in range(20):
        start_ms = 1_800_000_000_000 + 60_000 * minute
        for at in range(5):
            level = {"level_dbfs" if kind is Level else "floor_dbfs": heard_db[minute // 10, at]}
            records.append(kind(len(records), start_ms, start_ms + 60_000, at + 1, **level))
    with open_log(tmp_path / "count.db", write=True) as log:
        log.describe(SiteInfo("Lane", nodes=tuple(NodeInfo(at + 1, *place) for at, place in enumerate(NODES_M))))
        log.add(Source("head", "Lane"), records)
    sound = locate.read_sound(tmp_path / "count.db")
    found = locate.find(locate.physical_field(sound.sensors), sound.readings)
    np.testing.assert_allclose([source[1:3] for source in found.sources], truth_m[:, 0], atol=0.5)
    assert sound.start_text(1) == "2027-01-15T08:10:00+00:00"
    with pytest.raises(MotewiseError, match="did you mean 'Lane'"):
        locate.read_sound(tmp_path / "count.db", site="lame")
