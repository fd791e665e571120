"""A flash that loses power anywhere leaves the whole old or the whole new version."""

import hashlib
import itertools
import random
import shutil
import subprocess
import zlib
from pathlib import Path

import pytest

from motewise.boards import load_board
from motewise.errors import MotewiseError
from motewise.flash import Link, build_bundle, flash_board
from motewise.flash.slots import SLOTS, main_script, trial_script
from motewise.flash.transfer import install, load_agent, put_on_trial, stage
from motewise.runtimes import micropython_path
from motewise_core.update.paths import MAIN_DRAFT
from tests.device.bench import road_site
from tests.device.probes import channel_of, is_counting


class Pipe:
    """Stands where mpremote's transport would."""

    def __init__(self, process):
        self._process = process

    def exec(self, code):
        self._process.stdin.write(f"{len(code)}\n{code}".encode())
        self._process.stdin.flush()
        lines = list(itertools.takewhile(lambda line: line != b"\x04\n", self._process.stdout))
        assert self._process.poll() is None, lines
        return b"".join(lines)


@pytest.fixture
def littlefs():
    command = [micropython_path(), "-X", "heapsize=4m", Path(__file__).with_name("littlefs_board.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        link = Link("littlefs", Pipe(process))
        load_agent(link)
        yield link


def bootable(slot, files):
    contents = {"/main.py": main_script(slot) if slot else b"# mine", "/notes.txt": b"# mine"}
    contents |= {f"{slot}/{name}": content for name, content in files.items()}
    return tuple(sorted((path, zlib.crc32(content)) for path, content in contents.items()))


def test_a_cut_during_or_after_any_write_to_littlefs(littlefs, starter):
    bundle = build_bundle(road_site(), starter, 1, load_board())
    first = {name: bundle[name] for name in [*sorted(bundle)[::6], "model.bin", "config.json"]}  # each cut reads all
    second = first | {"model.bin": first["model.bin"][::-1], "motewise_device/new.mpy": b"new"}
    del second["config.json"]
    versions = [bootable(None, {})]
    for slot, files in zip([*SLOTS, SLOTS[0]], [first, second, first], strict=True):
        install(littlefs, files)
        versions.append(bootable(slot, files))
        outcomes = littlefs.value("outcomes")
        littlefs.run("outcomes.clear()")
        assert set(outcomes) == set(versions[-2:])
        assert sum(outcomes.values()) > 300
    assert littlefs.value("open('/main.py.bak').read()") == "# mine"


def test_a_cut_during_any_write_of_an_update_leaves_the_old_version_or_both_on_trial(littlefs):
    old = {"model.bin": random.Random(0).randbytes(5000), "config.json": b'{"key": "5a5a", "channel": 1}'}
    new = {"model.bin": old["model.bin"][:3000] + b"new", "config.json": b'{"channel": 6, "key": "5a5a"}'}
    install(littlefs, old)
    littlefs.run("outcomes.clear()")
    put_on_trial(littlefs, *stage(littlefs, new, lambda share: None, {"key": "5a5a"})[:2], True)
    littlefs.run(f"os.rename('{MAIN_DRAFT}b','/main.py')")  # as the node does when it keeps the new one
    both = dict(bootable(SLOTS[0], old) + bootable(SLOTS[1], new)) | {"/main.py": zlib.crc32(trial_script(*SLOTS))}
    versions = {bootable(SLOTS[0], old), tuple(sorted(both.items())), bootable(SLOTS[1], new)}
    assert set(littlefs.value("outcomes")) == versions


def test_a_full_board_is_refused_with_its_old_version_whole(littlefs):
    install(littlefs, {"model.bin": b"old"})
    littlefs.run("outcomes.clear()")
    with pytest.raises(MotewiseError, match="kB free and needs"):
        install(littlefs, {"model.bin": bytes(600_000)})
    assert set(littlefs.value("outcomes")) <= {bootable(SLOTS[0], {"model.bin": b"old"})}


def test_a_cut_after_any_command_leaves_a_board_that_boots_and_can_be_flashed(cluster, starter, tmp_path, monkeypatch):
    node = cluster.nodes[1]
    cluster.install(starter)
    cluster.head.power_off()
    shutil.copytree(node.folder, tmp_path / "old")
    run, channels = Link.run, []

    def run_until_cut(link, code):
        printed = run(link, code)
        if next(commands) == len(channels):
            node.power_off()
            link.lost = True
            raise MotewiseError("power cut")
        return printed

    monkeypatch.setattr(Link, "run", run_until_cut)
    while True:
        commands = itertools.count()
        try:
            flash_board(road_site(channel=6), starter, 1, node.port)
            break
        except MotewiseError as error:
            assert str(error) == "power cut"
        assert is_counting(cluster, node)
        channels.append(channel_of(node))
        if channels[-1] == 6:  # otherwise the next try starts from what this one left
            node.power_off()
            shutil.rmtree(node.folder)
            shutil.copytree(tmp_path / "old", node.folder)
            node.power_on()
    assert len(channels) > 10 and channels == sorted(channels, reverse=True) and set(channels) == {11, 6}
    assert is_counting(cluster, node) and channel_of(node) == 6


def test_blocks_that_the_board_has_are_not_sent_again_even_if_they_have_moved(littlefs):
    old = random.Random(0).randbytes(10_000)
    install(littlefs, {"model.bin": old})
    new = b"a longer header" + old[:5000] + b"!" + old[5001:]
    assert install(littlefs, {"model.bin": new}).sent_bytes == 15 + 1024 + 10_000 % 1024
    assert littlefs.value("digest('/motewise/b/model.bin')") == hashlib.sha256(new).hexdigest()[:16]
