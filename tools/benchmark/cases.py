"""What is timed: each command, the same job through the Python API, and a peer's nearest job.

In the texts, {0} is the input's name, {n} its size and {port} the virtual head's. `out` starts empty for every run.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

from tools.benchmark.inputs import BOARD_SPEED, Inputs


class Code(NamedTuple):
    setup: str
    statement: str


class Case(NamedTuple):
    name: str
    sizes: dict[str, str]  # by title: an input's name, or a bare number
    command: str  # empty for a job that only the API has
    api: Code | None = None
    peer: tuple[str, ...] = ()  # its name, then the arguments of `python`
    api_peer: tuple[str, Code] | None = None  # its name and code, for a job with no command
    model_from: tuple[str, str] | None = None  # the case and title that leave the model which this one reads
    boards: Callable[[Inputs, int], AbstractContextManager[str]] | None = None
    needs: str = ""  # an input, where the sizes are bare numbers
    cold: bool = False  # start with no compiled kernels

    @property
    def command_name(self) -> str:
        return self.name.split()[0].strip("-")


_ROAD = "from motewise.recording import open_recording; from motewise.road import load_road_model; "
_SITE = "from motewise.site import load_site; site = load_site('street-2/keyed.toml'); "
_ROAD_MODEL = ("train", "1 h, FLAC")
_REPLAY = Code(
    _ROAD + "from motewise.replay import replay", "replay(load_road_model('flac-60.mote'), open_recording('{0}'))"
)
_COUNT = "import datetime; from motewise.count import count; start = datetime.datetime(2027, 3, 1, 7, 30)"
_PAIRS = {"4 min": "pair-4", "40 min": "pair-40"}
_FLOWS = {"30,000 readings": "flows-30000", "1 million": "flows-1000000"}
_TABLES = {"1,000 rows": "table-1000", "100,000": "table-100000"}
_HOMES = {"2,400 events": "home-8", "30,000": "home-100"}

# The plainest other way to the same 15-minute counts, with no coverage, speeds or page.
_PANDAS = """
import sqlite3, sys, pandas as pd
passes = pd.read_sql("SELECT time_ms, class_name, direction, speed_kmh FROM passes", sqlite3.connect(sys.argv[1]))
passes["time"] = pd.to_datetime(passes.time_ms, unit="ms", utc=True).dt.tz_convert("Europe/London")
counts = passes.groupby([pd.Grouper(key="time", freq="15min"), "direction", "class_name"]).size()
counts.unstack(fill_value=0).to_csv(sys.argv[2])
"""
_SKLEARN = """
import pandas as pd
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import scale
table = pd.read_csv('{0}')
MLPRegressor(hidden_layer_sizes=(24,), random_state=0).fit(scale(table.drop(columns='field')), table['field'])
"""
_FOREST = """
from motewise.activity import read_logs
from tools.papers.activity_figures import forest_peer
forest_peer(read_logs(['{0}']))
"""
_NEIGHBOURS = """
import pandas as pd
from sklearn.neighbors import KNeighborsRegressor
known, asked = pd.read_csv('survey-300/readings.csv'), pd.read_csv('{0}/readings.csv')
peer = KNeighborsRegressor(5).fit(known.filter(like='rx'), known[['x', 'y']])
print(pd.DataFrame(peer.predict(asked.filter(like='rx'))).to_csv())
"""

_DECODING = """
import glob, soundfile
for path in glob.glob('{0}/*.flac'):
    sum(map(len, soundfile.blocks(path, 1 << 16, dtype='int32')))
"""
_READ_WHOLE = Code(
    "import soundfile, soxr",
    "sound, hz = soundfile.read('{0}', dtype='float32'); hz == 16000 or soxr.resample(sound.mean(axis=1), hz, 16000)",
)


def _table_case(title: str, kind: str, pandas_statement: str) -> Case:
    return Case(
        "read_table",
        {f"3 million rows, {title}": f"{kind}-3000000"},
        "",
        Code(
            "import pandas; from motewise.tables import read_table",
            "table = read_table('{0}'); table.times(), table.numbers('flow')",
        ),
        api_peer=("pandas", Code("import pandas as pd", pandas_statement)),
    )


CASES = [
    Case("--help", {"": ""}, "--help"),
    Case("start-up", {"`replay` of 1 s": "second-1"}, "replay starter {0}/node1.wav"),
    Case("demo", {"first run": ""}, "demo --out out", cold=True),
    Case("demo", {"again": ""}, "demo --out out"),
    Case(
        "init",
        {"16 nodes": "16"},
        "init out --nodes {n}",
        Code(
            "from motewise.site.template import create_site_file; from motewise.synth import street",
            "create_site_file(street({n}), 'out/site.toml')",
        ),
    ),
    Case(
        "synth",
        {"1 min": "1", "40 min": "40"},
        "synth out/road --minutes {n}",
        Code("from motewise.synth import Road, synthesise", "synthesise('out/road', road=Road(minutes={n}))"),
    ),
    Case(
        "label",
        {"4 min": "wav-4", "40 min": "wav-40"},
        "label {0} -o out/labels.txt",
        Code(
            _ROAD + "from motewise.road.drafting import draft_labels",
            "draft_labels(load_road_model('starter'), open_recording('{0}'))",
        ),
    ),
    Case(
        "inspect",
        {"4 min": "wav-4", "400 min": "wav-400"},
        "inspect {0}",
        Code("from motewise.inspection import describe", "describe('{0}')"),
    ),
    Case(
        "train",
        {"4 min": "wav-4", "1 h, FLAC": "flac-60"},
        "train {0} -o {0}.mote",
        Code(_ROAD + "from motewise.road.training import train", "train([open_recording('{0}')])"),
    ),
    Case("train", {"400 min": "wav-400"}, "train {0} -o out/road.mote"),
    Case(
        "replay",
        {"4 min": "wav-4", "40 min": "wav-40", "400 min": "wav-400"},
        "replay flac-60.mote {0}",
        _REPLAY,
        model_from=_ROAD_MODEL,
    ),
    Case(
        "replay of FLAC",
        {"40 min": "flac-40"},
        "replay flac-60.mote {0}",
        _REPLAY,
        ("decoding alone", "-c", _DECODING),
        model_from=_ROAD_MODEL,
    ),
    Case(
        "replay of a pair",
        _PAIRS,
        "replay starter {0}",
        Code(_REPLAY.setup, "replay(load_road_model('starter'), open_recording('{0}'))"),
    ),
    Case(
        "count",
        {"4 min, m4a": "phone-4", "40 min": "phone-40"},
        "count {0}/kerb.m4a --start 2027-03-01T07:30 -o out/report.html",
        Code(_COUNT, "count(['{0}/kerb.m4a'], start=start)"),
    ),
    Case(
        "count of a pair",
        _PAIRS,
        "count {0}/node1.wav --pair-m 0.2 --distance-m 6 --start 2027-03-01T07:30 -o out/report.html",
        Code(_COUNT, "count(['{0}/node1.wav'], pair_m=0.2, distance_m=6, start=start)"),
    ),
    Case(
        "replay --runtime micropython",
        {"4 min": "wav-4"},
        "replay flac-60.mote {0} --runtime micropython",
        model_from=_ROAD_MODEL,
    ),
    Case(
        "flash",
        {"a blank head": "street-2"},
        "flash starter --head --site {0}/keyed.toml --port {port}",
        Code(
            _SITE + "from motewise.flash import flash_board, load_site_model",
            "flash_board(site, load_site_model(site, 'starter'), 'head', '{port}')",
        ),
        ("mpremote cp", "-m", "mpremote", "connect", "{port}", "cp", "-r", "out/bundle", ":"),
        boards=lambda inputs, nodes: inputs.boards(nodes, flashed=False),
    ),
    Case(
        "update",
        {"a new model, 2 nodes": "street-2", "8 nodes": "street-8"},
        "update retrained-1 --site {0}/keyed.toml --port {port}",
        Code(
            "from motewise import flash, site, update; street = site.load_site('{0}/keyed.toml')",
            "update.update_cluster(street, flash.load_site_model(street, 'retrained-1'), '{port}')",
        ),
        boards=lambda inputs, nodes: inputs.boards(nodes),
        needs="retrained-1",
    ),
    Case(
        "virtual",
        {"2 nodes, 1 min": "1", "10 min": "10"},
        "virtual street-2 --site street-2/keyed.toml --folder out --flash starter --speed 1000 --minutes {n}",
        needs="street-2",
    ),
    Case(
        "check",
        {"2 nodes": "street-2", "8 nodes": "street-8"},
        "check {0}/keyed.toml --port {port} --wait 0",
        Code(
            "from motewise.check import check; from motewise.site import load_site",
            "check(load_site('{0}/keyed.toml'), '{port}', wait_s=0)",
        ),
        boards=lambda inputs, nodes: inputs.boards(nodes, speed=BOARD_SPEED),
    ),
    Case(
        "record",
        {"2 nodes, 3 min": "3"},
        "record out/road --site street-2/keyed.toml --port {port} --minutes {n}",
        Code(_SITE + "from motewise.record import record", "record(site, 'out/road', '{port}', minutes={n})"),
        boards=lambda inputs, _: inputs.boards(2, speed=BOARD_SPEED),
    ),
    Case(
        "monitor",
        {"1 min kept": "1", "10 min kept": "10"},
        "monitor street-2/keyed.toml --port {port} --log out/count.db --once",
        Code(_SITE + "from motewise.monitor import monitor", "monitor(site, 'out/count.db', '{port}', seconds=0)"),
        boards=lambda inputs, minutes: inputs.boards(2, backlog_s=60 * minutes),
    ),
    Case(
        "report",
        {"1 day": "log-1", "70 days": "log-70", "365 days": "log-365"},
        "report {0} -o out/report.html",
        Code(
            "from pathlib import Path; from motewise.report import Options, build_report",
            "build_report(Path('{0}'), Options()).write(Path('out/report.html'))",
        ),
        ("pandas, counts only", "-c", _PANDAS, "{0}", "out/counts.csv"),
    ),
    Case(
        "events train",
        _FLOWS,
        "events train {0}/tap.csv {0}/shower.csv {0}/cistern.csv -o {0}.mote",
        Code(
            "from motewise.events import from_class, read_trace, train_events",
            "train_events([from_class(read_trace('{0}/%s.csv' % use), use) for use in ('tap', 'shower', 'cistern')])",
        ),
    ),
    Case(
        "events classify",
        _FLOWS,
        "events classify flows-30000.mote {0}/house.csv",
        Code(
            "from motewise.events import classify, read_trace; from motewise.modelfile import load_model",
            "classify(load_model('flows-30000.mote', 'events'), read_trace('{0}/house.csv'))",
        ),
        model_from=("events train", "30,000 readings"),
    ),
    Case(
        "fuse train",
        _TABLES,
        "fuse train {0} --target field -o {0}.mote",
        Code(
            "from motewise.fuse import train_table; from motewise.tables import read_table",
            "train_table(read_table('{0}'), 'field')",
        ),
        ("scikit-learn, one network", "-c", _SKLEARN),
    ),
    Case(
        "fuse apply",
        _TABLES,
        "fuse apply table-1000.mote {0}",
        Code(
            "from motewise import fuse, modelfile, tables",
            "fuse.apply_table(modelfile.load_model('table-1000.mote', 'fuse'), tables.read_table('{0}'))",
        ),
        model_from=("fuse train", "1,000 rows"),
    ),
    Case(
        "activity train",
        _HOMES,
        "activity train {0} -o {0}.mote",
        Code(
            "from motewise.activity import held_out_scores, read_logs, train_activities",
            "logs = read_logs(['{0}']); train_activities(logs); held_out_scores(logs)",
        ),
        ("a random forest, fitted once", "-c", _FOREST),
    ),
    Case(
        "activity recognise",
        _HOMES,
        "activity recognise home-8.mote {0}",
        Code(
            "from motewise.activity import Recogniser, read_logs; from motewise.modelfile import load_model",
            "recogniser = Recogniser(load_model('home-8.mote', 'activity')); "
            "[*map(recogniser.segments, read_logs(['{0}']))]",
        ),
        model_from=("activity train", "2,400 events"),
    ),
    Case(
        "locate calibrate",
        {"300 rows": "survey-300", "30,000": "survey-30000"},
        "locate calibrate {0}/sensors.csv {0}/readings.csv -o {0}.mote",
        Code(
            "from motewise.locate import calibrate, read_readings, read_sensors",
            "rx = read_sensors('{0}/sensors.csv'); calibrate(rx, read_readings('{0}/readings.csv', rx, places=True))",
        ),
    ),
    Case(
        "locate find",
        {"50 rows": "survey-50", "2,000": "survey-2000"},
        "locate find survey-300.mote {0}/readings.csv",
        Code(
            "from motewise.locate import find, load_field, read_readings",
            "field = load_field('survey-300.mote'); find(field, read_readings('{0}/readings.csv', field.sensors))",
        ),
        ("5 nearest fingerprints", "-c", _NEIGHBOURS),
        model_from=("locate calibrate", "300 rows"),
    ),
    Case(
        "locate noise",
        {"4 min": "wav-4", "40 min": "wav-40"},
        "locate noise {0}",
        Code(
            "from motewise.locate import find, physical_field, read_sound",
            "got = read_sound('{0}'); find(physical_field(got.sensors), got.readings, any_power=True, track=False)",
        ),
    ),
    _table_case("epoch seconds", "epochs", "pd.read_csv('{0}')"),
    _table_case("decimal commas", "commas", "pd.read_csv('{0}', sep=';', decimal=',')"),
    _table_case("ISO dates", "iso", "pd.to_datetime(pd.read_csv('{0}')['time'])"),
    _table_case("day-first dates", "dayfirst", "pd.to_datetime(pd.read_csv('{0}')['time'], dayfirst=True)"),
    Case(
        "AudioFile",
        {"10 min, 16 kHz": "mono-10", "4 h, 16 kHz": "mono-240", "10 min, 96 kHz stereo": "stereo-10"},
        "",
        Code(
            "import soxr; from motewise.recording import AudioFile",
            "sum(map(len, AudioFile('{0}').words(dict(rate_hz=16000, frame=512, slice_frames=4))))",
        ),
        api_peer=("soundfile", _READ_WHOLE),
    ),
]
