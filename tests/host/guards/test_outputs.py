"""No output replaces a file of another kind, and each can be written again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from motewise._common.output import whole_file
from motewise.errors import MotewiseError
from motewise.modelfile import save_model
from motewise.recording import Label, LevelsWriter, write_labels
from motewise.site import load_site, save_site
from motewise.spectrum import default_signal
from motewise_core.model import Model
from tests.host.activity.homes import csv_text, rows_of
from tests.host.report.logs import HOUR, SITE, ms, traffic, write

TEXTS = {
    "notes.txt": "Ring the council.\n",
    "track.txt": "1.000000\t2.000000\tlight\n",
    "corrected.csv": "time_s,class,direction,speed_kmh\n12.5,light,1,40\n",
    "by-hand.csv": "start_s,end_s,light,heavy\n0,900,31,5\n",
    "by-direction.csv": "site,start,end,direction,light\nMill Lane,08:00,08:15,north,31\n",
    "index.html": "<!doctype html><title>Mine</title>",
    "drawing.svg": '<?xml version="1.0"?><svg/>',
}
VICTIMS = ["count.db", "site.toml", "lane/site.toml", "lane/node1.wav", "node2.levels", "mine.model", *TEXTS]
# A command, and the file that it writes.
WRITERS = [
    ("replay starter lane --passes out.csv", "out.csv"),
    ("replay starter lane --states out.csv", "out.csv"),
    ("replay starter lane --diagnostic out.html", "out.html"),
    ("replay starter lane --log out.db", "out-diagnostic.html"),
    ("train lane -o out", "out"),
    ("label lane -o out.txt", "out.txt"),
    ("report count.db -o out.html", "out.html"),
    ("report count.db -o out.html", "out-hourly.csv"),
    ("report count.db -o out.html", "out-speeds.csv"),
    ("report count.db -o out.xlsx", "out.xlsx"),
    ("locate calibrate sensors.csv -o out", "out"),
    ("locate find field.model levels.csv --map out.png", "out.png"),
    ("locate noise lane --map out.svg", "out.svg"),
    ("fuse train levels.csv --target a -o out", "out"),
    ("events train a=levels.csv b=sensors.csv -o out", "out"),
    ("events classify field.model levels.csv --plot out.pdf", "out.pdf"),
    ("activity train home.csv -o out", "out"),
    ("activity train home.csv -o home.model --draft out.ttl", "out.ttl"),
    ("activity recognise field.model home.csv --knowledge out.csv", "out.csv"),
    ("record out.wav --clip 1 --port no.port", "out.wav"),
    ("record out --port no.port", "out"),
    ("synth out", "out/site.toml"),
    ("init out.toml", "out.toml"),
    ("demo --out out", "out/road.model"),
    ("demo --out out", "out/report-daily.csv"),
]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("files")
    command(f"init {folder}")
    command(f"synth {folder}/lane --nodes 1 --minutes 0.4 --per-hour 900")
    start = ms("2027-03-01T08:00Z")
    write(folder / "count.db", SITE, traffic(SITE, [(start, start + HOUR, (1, 2), False)]))
    with LevelsWriter(folder / "node2.levels", default_signal()) as levels:
        levels.write(0, np.ones(24))
    save_model(Model("mine", {}), folder / "mine.model")
    inputs = {
        "sensors.csv": "sensor,x,y\na,0,0\nb,10,0\nc,0,10\nd,10,10\n",
        "levels.csv": "a,b,c,d\n-50,-60,-60,-63\n",
        "home.csv": csv_text(rows_of(["tea", "read"])),
    }
    for name, text in (TEXTS | inputs).items():
        (folder / name).write_text(text)
    command(f"locate calibrate {folder}/sensors.csv --grid 16 -o {folder}/field.model")
    return folder


@pytest.fixture
def here(prepared, tmp_path, monkeypatch):
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("line, output", WRITERS)
def test_no_command_replaces_another_kind_of_file_or_starts_its_work(here, command, monkeypatch, line, output):
    def slow_work(*arguments, **options):
        pytest.fail("the work began")

    if not line.startswith("synth"):  # whose check is the first step under its progress bar
        monkeypatch.setattr("motewise._common.output.progress", slow_work)
    monkeypatch.setattr("motewise.report.build_report", slow_work)
    monkeypatch.setattr("motewise.demo.synthesise", slow_work)
    Path(output).parent.mkdir(exist_ok=True)
    for victim in VICTIMS:
        shutil.copyfile(victim, output)
        before = contents(here)
        with pytest.raises(MotewiseError, match=r"^out"):
            command(line)
        assert contents(here) == before


@pytest.mark.parametrize(
    "line",
    [
        "replay starter lane --passes count.db --states site.toml",
        "locate calibrate sensors.csv -o count.db",
        "replay starter lane --log site.toml",
        "monitor --log lane/node1.wav --port no.port",
        "replay starter lane --passes other/labels.txt",
        "replay starter lane --passes link.csv",
        "report count.db -o march.html",
    ],
)
def test_files_are_safe_under_their_own_names_and_behind_links(here, command, line):
    Path("other").mkdir()
    Path("other/labels.txt").touch()  # says that nothing passed
    shutil.copyfile("corrected.csv", "march-passes.csv")
    Path("link.csv").symlink_to("count.db")
    before = contents(here)
    with pytest.raises(MotewiseError):
        command(line)
    assert contents(here) == before


@pytest.mark.parametrize(
    "line",
    [
        "replay starter lane --passes p.csv --states s.csv --log new.db",
        "report count.db --against lane-count.csv",
        "report count.db -o survey.xlsx",
        "locate calibrate sensors.csv --grid 16 -o field.model",
        *(f"locate find field.model levels.csv --sources 1 --map map.{ending}" for ending in ("png", "svg", "pdf")),
    ],
)
def test_the_same_outputs_can_be_written_again(here, command, line):
    Path("lane-count.csv").write_text("start,end,light,heavy\n2027-03-01 08:00,2027-03-01 08:15,9,1\n")
    inputs = set(here.iterdir()) - {here / "field.model"} if "calibrate" in line else set(here.iterdir())
    command(line)
    first = {path: path.stat().st_ino for path in set(here.iterdir()) - inputs if path.suffix != ".db"}
    for path in first:
        path.chmod(0o600)
        (here / f"first-{path.name}").hardlink_to(path)  # so that its inode is not used again
    command(line)
    assert first and all(path.stat().st_ino != inode for path, inode in first.items())
    assert {path.stat().st_mode & 0o777 for path in first} == {0o600}


def write_text(path, text):
    with whole_file(path) as draft:
        draft.write_text(text)


def test_the_api_is_guarded_too(here):
    site, before = load_site("site.toml"), contents(here)
    writers = [
        (lambda path: save_model(Model("road", {}), path), ()),
        (lambda path: write_labels([Label(1, 2, "light")], path), ["track.txt"]),
        (lambda path: save_site(site, path), ["lane/site.toml"]),
        (lambda path: write_text(path, "a_new,kind,of,table\n1,2,3,4\n"), ()),
    ]
    for writer, own_kind in writers:
        for victim in set(VICTIMS) - set(own_kind):
            with pytest.raises(MotewiseError, match="would be lost"):
                writer(victim)
    assert contents(here) == before
    for number, (writer, _) in enumerate(writers):
        Path(f"new{number}").touch()  # as mktemp leaves it
        writer(f"new{number}")
        writer(f"new{number}")
        assert Path(f"new{number}").stat().st_size


def test_synth_replaces_no_real_recording_that_was_put_among_its_own(here, command):
    shutil.move("node2.levels", "lane")
    before = contents(here)
    with pytest.raises(MotewiseError, match="node2.levels"):
        command("synth lane --replace --minutes 0.1")
    assert contents(here) == before
