"""The manual's rehearsal as typed, and what `check` and `record` make of a pair."""

import csv
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import soundfile

from motewise.check import FAIL, OK, UNKNOWN, WARN, check
from motewise.check.findings import NodeSamples
from motewise.check.pairs import pair_findings
from motewise.errors import MotewiseError
from motewise.flash import HEAD, build_bundle
from motewise.flash.bundle import board_for, roles
from motewise.pair.findings import PairFindings, examine
from motewise.record import record, record_clip
from motewise.recording import open_recording
from motewise.road.models import load_road_model
from motewise.site import load_site, make_site
from motewise.spectrum import default_signal
from motewise.synth import Road, Scene, street, synthesise
from motewise.virtual import VirtualCluster
from tests.core.store.test_on_virtual_boards import KEY

MANUAL = Path(__file__).parents[3] / "docs/first-count.md"


def box_site(pair_m=0.3, nodes=1, board="esp32s3"):
    own = {"key": KEY, "board": board, "head": {"node": 1, "power": "battery"}}
    return make_site(street(nodes, pair_m=pair_m).model_dump(exclude_unset=True) | own)


@pytest.mark.slow
def test_the_rehearsal_goes_from_init_to_a_report_with_directions(cli, tmp_path):
    section = MANUAL.read_text("utf-8").partition("## Rehearse without hardware")[2]
    folder = tmp_path
    with ExitStack() as stack:
        for line in "".join(re.findall(r"```sh\n(.*?)```", section, re.S)).splitlines():
            program, *words = shlex.split(line)
            if program == "cd":
                folder /= words[0]
            elif words[0] == "virtual":
                command = [sys.executable, "-m", program, *words]
                boards = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE))
                stack.callback(boards.terminate)
                assert b"head.port" in boards.stdout.readline()
            else:
                cli(*words, cwd=folder)
    passes = list(csv.DictReader((folder / "report-passes.csv").open(encoding="utf-8-sig")))
    assert all(row["direction"] and 20 < float(row["speed_kmh"]) < 90 for row in passes)
    first = Scene(load_site(folder), Road(minutes=5)).vehicles[:3]  # `check` waits for three
    directions = " ".join(("forward", "backward")[vehicle.direction < 0] for vehicle in first)
    assert directions in " ".join(row["direction"] for row in passes)
    assert not list(folder.rglob("crash.txt"))


@pytest.mark.parametrize(
    ("site", "needed"),
    [
        (box_site(board="esp32"), "esp32s3"),
        (box_site(None, board="esp32c3"), "esp32s3"),
        (box_site(None, nodes=4), "esp32s3-psram"),
    ],
)
def test_flash_names_the_board_that_a_shared_head_needs(site, needed):
    starter = load_road_model("starter")
    with pytest.raises(MotewiseError, match=f'board = "{needed}"'):
        build_bundle(site, starter, HEAD, board_for(site, HEAD))
    roomy = box_site(site.nodes[0].pair_m, len(site.nodes), needed)
    assert build_bundle(roomy, starter, 1, board_for(roomy, 1))


@pytest.mark.parametrize("options", [["--one-box", "--pair-m", 0], ["--nodes", 2, "--head-node", 2, "--pair-m", 0.3]])
def test_init_chooses_boards_that_fit(cli, tmp_path, options):
    cli("init", *options, cwd=tmp_path)
    site = load_site(tmp_path)
    assert len(roles(site)) == len(site.nodes)
    for role in roles(site):
        assert build_bundle(site, load_road_model("starter"), role, board_for(site, role))


@pytest.fixture(scope="module")
def road(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair") / "road"
    traffic = Road(minutes=1, per_hour=600, platoon=0, most_at_once=1, distractors_per_hour=0, snr_db=25, seed=1)
    return folder, synthesise(folder, box_site(), traffic).vehicles


@pytest.fixture
def start(road, tmp_path):
    with ExitStack() as stack:

        def start_box(site):
            cluster = stack.enter_context(VirtualCluster(site, tmp_path, road[0], speed=15, reboot_on_open=False))
            cluster.install(load_road_model("starter"))
            return cluster

        yield start_box


def pair_verdicts(site, cluster, **options):
    findings = check(site, cluster.head.port, **options)
    wanted = [("head", "clock"), *(("node 1", topic) for topic in ("pair", "spacing", "channels"))]
    return {each.topic: each[2:] for each in findings if each[:2] in wanted}


def test_check_measures_a_wrong_spacing_and_warns_of_naps_with_no_clock(start):
    verdicts = pair_verdicts(box_site(0.2), start(box_site(0.2)))
    assert [verdict for verdict, _ in verdicts.values()] == [WARN, OK, FAIL, UNKNOWN]
    assert float(re.search(r"show ([\d.]+) m", verdicts["spacing"][1])[1]) == pytest.approx(0.3, rel=0.1)


@pytest.mark.slow
def test_check_finds_swapped_channels_by_a_hiss_and_names_a_dead_one(start):
    site = box_site()
    cluster = start(site)
    microphone = cluster.head.hardware.microphone
    hiss = np.random.default_rng(0).integers(-1 << 25, 1 << 25, 1 << 16, np.int32)
    # From beyond the first microphone, so that the second hears it 14 samples later.
    microphone.sound = lambda first, samples, _: hiss.take(
        np.arange(first, first + samples)[:, None] - [0, 14], mode="wrap"
    )
    assert pair_verdicts(site, cluster, wait_s=0, hiss=1)["channels"][0] == OK
    microphone.slot = "right"
    assert pair_verdicts(site, cluster, wait_s=0, hiss=1)["channels"][0] == FAIL
    microphone.slot, microphone.gain = "left", (1, 0)
    verdict, text = pair_verdicts(site, cluster, wait_s=0)["pair"]
    assert verdict == FAIL and "larger x is dead" in text


@pytest.mark.parametrize(("sign", "verdict"), [(1, OK), (-1, FAIL)])
def test_a_neighbour_s_timing_shows_which_way_round_a_pair_is(sign, verdict):
    site, sweeps = box_site(nodes=2), [(10, 1), (20, -1), (30, -1), (40, 1)]
    heard = {2: NodeSamples(sightings_s=[time_s + 1.5 * sign * direction for time_s, direction in sweeps])}
    *_, channels = pair_findings(site, site.node(1), 0, PairFindings(None, 0.3, 0, sweeps, 0), heard, None)
    assert channels.verdict == verdict


@pytest.mark.slow
def test_record_keeps_a_pair_s_sweeps_and_a_clip_is_stereo(start, road, tmp_path):
    cluster = start(box_site())
    record(box_site(), tmp_path / "street", cluster.head.port, minutes=1)
    rows = np.concatenate(list(open_recording(tmp_path / "street").rows(1, default_signal())))
    found = examine(rows, default_signal(), 0.3, 6)
    assert abs(len(found.sweeps) - len(road[1])) <= 1 and found.spacing_m == pytest.approx(0.3, rel=0.1)
    cluster.speed = 1
    record_clip(tmp_path / "clip.wav", 2, cluster.head.port)
    assert soundfile.read(tmp_path / "clip.wav")[0].shape == (32000, 2)
