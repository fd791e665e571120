"""A head that the first release flashed, with a count in its journal."""

import pickle
import shutil
import subprocess
import sys

import pytest

from motewise.flash import HEAD, flash_board, slots
from motewise.log import Pass, open_log
from motewise.monitor import monitor
from motewise.road.models import load_road_model
from motewise.site import make_site
from motewise.synth import Road, street, synthesise
from motewise.virtual import VirtualCluster
from motewise_core.store import journal
from tests.core.store.rig import DAY_S, SITE, START_S, Rig

SETTINGS = {"key": "5e" * 16, "name": "Mill Lane", "classes": ["light", "heavy"], "zone_m": [-10, 10]}
BUILD = f"""
import pickle, sys
from motewise.boards import load_board
from motewise.flash import build_bundle, load_site_model
from motewise.runtimes import host_arch
from motewise.site import make_site
site = make_site({SETTINGS | {"node": [{"id": 1}]}})
model = load_site_model(site, "starter")
bundles = [build_bundle(site, model, role, load_board(), host_arch()) for role in ("head", 1)]
sys.stdout.buffer.write(pickle.dumps(bundles))
"""
FETCH = """
from motewise.monitor import monitor
from motewise.site import make_site
monitor(make_site(%r), %r, %r, seconds=0)
"""


def test_it_is_fetched_whole_before_and_after_it_is_flashed_again(first_release, tmp_path):
    settings = SETTINGS | {"node": [{"id": 1}]}
    site, scene = make_site(settings), tmp_path / "road"
    synthesise(scene, street(nodes=1), Road(minutes=1, per_hour=700, distractors_per_hour=0, seed=4))
    built = subprocess.run([sys.executable, "-c", BUILD], env=first_release.env, capture_output=True, check=True)
    with VirtualCluster(site, tmp_path / "boards", scene, speed=1) as cluster:
        head = cluster.head
        for board, files in zip((head, cluster.nodes[1]), pickle.loads(built.stdout), strict=True):
            board.power_off()
            for name, content in files.items():
                path = board.folder / slots.SLOTS[0][1:] / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            (board.folder / slots.DATA_FOLDER[1:]).mkdir()
            (board.folder / "main.py").write_bytes(slots.main_script(slots.SLOTS[0]))
            board.power_on()
        cluster.run_for(130)
        cluster.nodes[1].power_off()
        head.power_off()
        shutil.copytree(head.folder, tmp_path / "counted")
        for name in "old host", "before", "after":
            head.power_off()
            shutil.rmtree(head.folder)
            shutil.copytree(tmp_path / "counted", head.folder)
            head.power_on()
            if name == "old host":
                script = FETCH % (settings, str(tmp_path / name), head.port)
                subprocess.run([sys.executable, "-c", script], env=first_release.env, check=True)
                continue
            if name == "after":
                flash_board(site, load_road_model("starter"), HEAD, head.port)
            monitor(site, tmp_path / name, head.port, seconds=0)
    found = []
    for name in "old host", "before", "after":
        with open_log(tmp_path / name) as log:
            found.append([(each.serial, *each[2:6]) for each in log.records(Pass, site.name)])
    assert len(found[0]) >= 3 and found[0] == found[1] == found[2]


def test_the_start_that_its_full_journal_dropped_is_a_gap_that_is_said(log, monkeypatch):
    put = journal.Journal._put
    newer = journal.LAYOUT, journal.SINCE
    monkeypatch.setattr(journal.Journal, "_put", lambda self, tag, *rest: tag in newer or put(self, tag, *rest))
    rig = Rig()
    rig.connect()
    rig.run(DAY_S / 2, 10)
    rig.gateway.journal.drop(1)
    rig.fetch(log)
    lost, kept, *_ = log.coverage(SITE.name)
    assert not lost.nodes_up and lost.start_ms / 1000 == pytest.approx(START_S, abs=5) and lost.end_ms == kept.start_ms
    assert lost.end_ms - lost.start_ms > 3_600_000 and "journal was full" in rig.notes[0]
