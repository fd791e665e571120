"""The journal's faults in the first release. Each test runs on either version, with that version's own rig."""

import json
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

from motewise.boards import load_board
from motewise.errors import MotewiseError
from motewise.flash import build_bundle, load_site_model
from motewise.log import NodeInfo, open_log
from motewise.site import make_site

try:
    from tests.core.store import rig as rigs
except ImportError:
    from tests.gateway import rig as rigs


@pytest.fixture
def log(tmp_path):
    with open_log(tmp_path / "count.db", write=True) as opened:
        yield opened


def test_opening_the_port_loses_no_pass_of_the_last_minute(log):
    rig = rigs.Rig()
    rig.connect()
    rig.run(120, 10)
    rig.sleep(30)
    rig.gateway.passed(rigs.Vehicle(rig.ticks_ms(10)))
    rig.sleep(8)
    rig.fetch(log, reboots=True)
    assert len(log.passes(rigs.SITE.name).time_ms) == len(rig.truth) + 1


def test_a_wrong_clock_does_not_outvote_the_first_host_and_a_ds3231(log):
    rig = rigs.Rig(chip_ppm=2)
    rig.connect()
    rig.run(4 * 3600)
    for rig.host_error_s in 3600, 0:
        with suppress(MotewiseError):
            rig.fetch(log, reboots=True)
    assert rigs.worst_error_s(log, rig.truth) < 10


def test_what_a_full_journal_loses_is_a_gap_within_the_count(log):
    rig = rigs.Rig(flash=rigs.Flash(other_kb=1696))
    rig.connect()
    rig.run(rigs.DAY_S, 15)
    rig.fetch(log)
    coverage = log.coverage(rigs.SITE.name)
    covered = sum(each.end_ms - each.start_ms for each in coverage if each.nodes_up)
    logged = len(log.passes(rigs.SITE.name).time_ms) / len(rig.truth)
    assert logged < 0.7 and covered / (coverage[-1].end_ms - coverage[0].start_ms) == pytest.approx(logged, abs=0.02)


def test_a_copied_site_file_with_another_name_gives_its_boards_another_key():
    keys = []
    for name in "Mill Lane", "High Street":
        site = make_site({"name": name, "key": "5a" * 16, "classes": ["car"], "zone_m": [0, 9], "node": [{"id": 1}]})
        files = build_bundle(site, load_site_model(site, "starter"), 1, load_board())
        keys.append(json.loads(files["config.json"])["key"])
    assert keys[0] != keys[1]


def test_the_log_keeps_the_spacing_that_measured_its_speeds(log, monkeypatch):
    corrected = rigs.SITE._replace(nodes=(NodeInfo(1, 0, 0), NodeInfo(2, 25, 0)))
    rig = rigs.Rig()  # flashed with 20 m
    rig.run(600, 2)
    if hasattr(log, "layouts"):
        rig.fetch(log, site=corrected)
        x_m = log.layouts(corrected.name)[0].layout.measured_with[1][1]
    else:
        monkeypatch.setattr(rigs, "SITE", corrected)
        rig.fetch(log)
        x_m = log.sites()[0].nodes[1].x_m
    assert x_m == 20


def test_all_five_fail_on_the_first_release(first_release):
    copy = shutil.copy(__file__, first_release.folder / "tests/test_faults.py")
    command = [sys.executable, "-m", "pytest", copy, "-k", "not all_five", "--tb=line", "-p", "no:cacheprovider"]
    printed = subprocess.run(command, cwd=first_release.folder, env=first_release.env, capture_output=True, text=True)
    failures = [line for line in printed.stdout.splitlines() if line.startswith(str(copy))]
    assert len(failures) == 5 and all("assert" in line for line in failures), printed.stdout
