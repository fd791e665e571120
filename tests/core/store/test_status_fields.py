"""The status fields are declared once, and the host reads heads that have more or fewer of them."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from motewise.link.messages import STATUS_FIELDS, read_status
from motewise.log import Health, open_log
from motewise_core.radio import status
from tests.core.portable.gateway_doubles import Flash
from tests.core.store.rig import SITE, Rig

ROOT = Path(__file__).parents[3]

# Each script runs a head for six minutes, and gives its status answer, its journal, and what its own host reads.
RESULT = """
rig.run(360)
answer = telemetry.decode(b"".join(rig.gateway.answer(telemetry.encode(1, bytes(4), 1))))[3]
files, nodes = dict(rig.flash.files), rig.connect().status().nodes
with open_log("own.db", write=True) as log:
    rig.fetch(log)
    health = [record._asdict() for record in log.records(Health, SITE.name)][:2]
sys.stdout.buffer.write(pickle.dumps((answer, files, nodes[0]._asdict(), health)))
"""
FIRST_RELEASE = """
import pickle, sys
from motewise.log import Health, open_log
from motewise_core import telemetry
from tests.gateway.rig import SITE, Rig

rig = Rig(nodes=1)
rig.connect()
peer = rig.gateway.head.peers[0]
for step in 1, 2:
    peer.flags, peer.battery_mv, peer.identity, peer.floor_q4, peer.level_q4 = 2 * step, 3700 + step, 7, 1120, 1600
    peer.frames, peer.unanswered, peer.asleep_s = 30 * step, 4 * step, 50 * step
    rig.gateway.status(peer, 0)
    rig.gateway.replied(1)
"""
WITH_NEW_FIELD = """
import pickle, sys
from types import SimpleNamespace as Double
sys.modules.update(machine=Double(WDT_RESET=3), micropython=Double(const=int))
from motewise.log import Health, open_log
from motewise_core.radio.outbox import Outbox
from motewise_core.radio.service import service_radio
from motewise_core.radio.uplink import Uplink
from motewise_core.store import telemetry
from motewise_device.programs import health
from tests.core.store.rig import SITE, Rig, RigRadio

rig = Rig(nodes=1)
rig.connect()
node = Double(uplink=Uplink({"id": 1, "key": "00" * 16}, b"entropy", Outbox(1, 1), 7), slice_ms=128)
board = Double(clock=rig.devices, battery=rig.devices, radio=Double(errors=0), reset_cause=0)
board.heed_updates = lambda uplink, now_ms: None
monitor = health.Health(node, board, 0)
for board.radio.errors in 2, 2, 9:  # the first packet gets a session
    monitor.update(0, 0, 0, rig.ticks_ms())
    node.uplink.force_send()
    service_radio(node.uplink, RigRadio(rig), rig.ticks_ms())
"""
NEW_FIELD = {
    "shared/motewise_core/radio/status.py": [
        (f"\nCOUNT = {status.COUNT}", f'\nSEND_ERRORS: "Field" = {status.COUNT}\nCOUNT = {status.COUNT + 1}'),
        ("\nDIFFERENCED = ", "\nDIFFERENCED = 1 << SEND_ERRORS | "),
    ],
    "firmware/motewise_device/programs/health.py": [
        ("self._radio_errors = self", "node.uplink.status[status.SEND_ERRORS] = self._radio_errors = self")
    ],
    "host/motewise/log/records.py": [("  # modelled\n", "\n    send_errors: int | None = None\n")],
}


def run(script, folder, *roots):
    path = os.pathsep.join(str(root / part) for root in roots for part in ("host", "shared", "firmware", ""))
    command = [sys.executable, "-c", script + RESULT]
    done = subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": path}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


def assert_read_alike(answer, files, node, health, folder):
    """As far as this host knows the fields, it reads what the head's own host read."""
    (read,) = read_status(answer).nodes
    theirs = node.get("fields", node)
    assert set(STATUS_FIELDS.values()) - theirs.keys() <= {"version", "build"}  # which the first release lacks
    assert read.fields == {name: theirs[name] for name in STATUS_FIELDS.values() if name in theirs}
    flash = Flash()
    flash.files = files
    rig = Rig(nodes=1, flash=flash)
    rig.random.seed(2)  # for another run id
    rig.boot(3600)
    with open_log(folder / "count.db", write=True) as log:
        rig.fetch(log)
        for record, expected in zip(log.records(Health, SITE.name), health, strict=False):
            expected = {"listening_ms": None} | expected  # the first release has none
            assert record[3:] == tuple(expected[name] for name in Health._fields[3:])
            assert (record.start_ms, record.end_ms) == pytest.approx(
                (expected["start_ms"], expected["end_ms"]), abs=500
            )
            health = health[1:]
    assert not health


def test_the_declaration_is_consistent():
    assert list(STATUS_FIELDS) == list(range(status.COUNT))
    assert status.ORED + status.LAST + status.DIFFERENCED == status.JOURNALED < 1 << status.COUNT <= 1 << 30


def test_a_head_of_the_first_release_is_read(first_release, tmp_path):
    answer, files, node, health = run(FIRST_RELEASE, tmp_path, first_release.folder)
    assert tuple(health[1].values())[3:11] == (1, 3702, 30, 2, 4, 50_000, -70, ("clipping", "overrun"))
    assert_read_alike(answer, files, node, health, tmp_path)


def test_a_new_field_takes_three_files_and_an_older_host_skips_it(tmp_path):
    tree = tmp_path / "tree"
    for part in "host", "shared", "firmware":
        shutil.copytree(ROOT / part, tree / part, ignore=shutil.ignore_patterns("__pycache__"))
    for name, edits in NEW_FIELD.items():
        text = (tree / name).read_text("utf-8")
        for old, new in edits:
            assert text.count(old) == 1
            text = text.replace(old, new)
        (tree / name).write_text(text, "utf-8")
    open_log(tmp_path / "own.db", write=True).close()  # without the new column

    answer, files, node, health = run(WITH_NEW_FIELD, tmp_path, tree, ROOT)
    assert node["fields"]["send_errors"] == 9
    assert [(record["node"], record["send_errors"]) for record in health] == [(0, None), (1, 7)]
    assert_read_alike(answer, files, node, health, tmp_path)
