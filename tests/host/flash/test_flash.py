import copy
import io
import json
import struct
from types import SimpleNamespace

import pytest
import serial

from motewise.boards import CHIPS, load_board
from motewise.errors import MotewiseError
from motewise.flash import HEAD, Link, build_bundle, find_port, flash_board, install_micropython
from motewise.flash.board import check_firmware
from motewise.flash.image import check_image
from motewise_core.model import read_model
from tests.device.bench import KEY, road_site
from tests.device.probes import channel_of, is_counting

SITE = f'name = "street"\nkey = "{KEY}"\nclasses = ["light"]\nzone_m = [-10, 10]\n[[node]]\nid = 1\n'
XTENSA, RISCV = 11014, 12038


def files_of(board):
    return {
        path.relative_to(board.folder).as_posix(): path.read_bytes()
        for path in board.folder.rglob("*")
        if path.is_file()
    }


def test_only_changed_files_are_sent_and_the_users_own_are_kept(cluster, starter):
    node = cluster.nodes[1]
    mine = {"main.py": b"print('mine')\n", "main.py.bak": b"older", "boot.py": b"print('>')\n", "notes.txt": b"\0"}
    for name, content in mine.items():
        (node.folder / name).write_bytes(content)
    first = flash_board(road_site(), starter, 1, node.port).transfer
    assert first.backup == "main.py.bak2" and first.unchanged == 0
    assert flash_board(road_site(), starter, None, node.port).transfer.sent == []

    (node.folder / "motewise/a/model.bin").write_bytes(b"rotted")
    (node.folder / "motewise/data/journal").write_bytes(b"passes")
    third = flash_board(road_site(channel=6), starter, 1, node.port).transfer
    assert (sorted(third.sent), third.backup) == (["config.json", "model.bin"], None)
    bundle = build_bundle(road_site(channel=6), starter, 1, load_board(), "x64")
    found = files_of(node)
    assert b"motewise/b" in found.pop("main.py")
    mine |= {"main.py.bak2": mine.pop("main.py"), "motewise/data/journal": b"passes"}
    assert found == mine | {f"motewise/b/{name}": content for name, content in bundle.items()}
    assert is_counting(cluster, node)


def test_a_file_damaged_on_the_way_is_never_switched_to(cluster, starter, monkeypatch):
    cluster.install(starter)
    run = Link.run
    monkeypatch.setattr(
        Link, "run", lambda link, code: run(link, code.replace("json')\nput(", "json')\nf.write(b' ')\nput("))
    )
    with pytest.raises(MotewiseError, match="read back wrong"):
        flash_board(road_site(channel=6), starter, 1, cluster.nodes[1].port)
    assert is_counting(cluster, cluster.nodes[1]) and channel_of(cluster.nodes[1]) == 11


def test_the_wrong_chip_no_role_and_a_busy_port_leave_the_board_untouched(cluster, starter):
    port = cluster.head.port
    with pytest.raises(MotewiseError, match='set board = "esp32"'):
        flash_board(road_site(board="esp32c3"), starter, HEAD, port)
    with pytest.raises(MotewiseError, match="add --head, or --node and one of 1"):
        flash_board(road_site(), starter, None, port)
    with serial.Serial(port, exclusive=True), pytest.raises(MotewiseError, match="close any other program"):
        flash_board(road_site(), starter, HEAD, port)
    assert files_of(cluster.head) == {}


def test_a_silent_board_is_given_up_with_advice(cluster, starter, monkeypatch):
    monkeypatch.setattr("motewise.flash.link._PROMPT_WAIT_S", 0.1)
    cluster.head.power_off()
    with pytest.raises(MotewiseError, match="no MicroPython prompt.*--firmware"):
        flash_board(road_site(), starter, HEAD, cluster.head.port)


@pytest.mark.parametrize("board, arch", [("esp32s3", 10), ("esp32c6", 11)])
def test_a_bundle_is_compiled_for_its_chip_and_holds_only_its_own_part(starter, board, arch):
    model = copy.deepcopy(starter)
    model.meta["host"] = {"secret": 1}
    for name in ("node.x", "node1.x", "node2.x", "head.x", "node2.zone.y", "head.vote.y"):
        model.add(name, "B", [len(name)], name.encode())
    node, head = (build_bundle(road_site(2), model, role, load_board(board)) for role in (2, HEAD))
    assert node["motewise_core/features/fft.mpy"][2] >> 2 == arch
    for files, expected in ((node, {"node.x": b"node2.x"}), (head, {"head.x": b"head.x"})):
        share = read_model(io.BytesIO(files["model.bin"]), len(files["model.bin"]))
        assert {name: bytes(table) for name, table in share.tables.items() if ".follower." not in name} == expected
        assert "host" not in share.meta
    assert "motewise_core/features/fft.mpy" not in head and "motewise_core/tracker/__init__.mpy" not in node
    assert json.loads(node["config.json"])["pins"] == load_board(board).pins_for("microphone")
    radio_key = json.loads(node["config.json"])["key"].encode()
    assert [name for name, content in node.items() if radio_key in content] == ["config.json"]
    assert not any(KEY.encode() in content for content in node.values()), "a board gets only a key derived from it"


@pytest.mark.parametrize(
    "board, machine, version, mpy, system, outcome",
    [
        ("esp32", "Generic ESP32 module with ESP32", (1, 26, 0), XTENSA, "VfsLfs2", "xtensawin"),
        ("esp32", "Generic ESP32 module with SPIRAM with ESP32", (1, 29, 0), XTENSA, "VfsLfs2", "xtensawin"),
        ("esp32", "TinyPICO with ESP32-PICO-D4", (1, 29, 0), XTENSA, "VfsLfs2", "xtensawin"),
        ("esp32s3", "Generic ESP32S3 module with ESP32-S3", (1, 29, 0), XTENSA, "VfsLfs2", "xtensawin"),
        ("esp32c3", "ESP32C3 module with ESP32C3", (1, 29, 0), RISCV | 1 << 16, "VfsLfs2", "rv32imc"),
        ("esp32", "ESP32C3 module with ESP32C3", (1, 29, 0), RISCV, "VfsLfs2", 'board = "esp32c3"'),
        ("esp32", "Generic ESP32S2 module with ESP32S2", (1, 29, 0), XTENSA, "VfsLfs2", "use an ESP32, S3"),
        ("esp32", "Raspberry Pi Pico W with RP2040", (1, 29, 0), 4870, "VfsLfs2", "use an ESP32, S3"),
        ("esp32", "Generic ESP32 module with ESP32", (1, 25, 0), XTENSA, "VfsLfs2", "needs 1.26"),
        ("esp32c6", "ESP32C6 module with ESP32C6", (1, 26, 1), RISCV, "VfsLfs2", "needs 1.27"),
        ("esp32", "Generic ESP32 module with ESP32", (2, 0, 0), XTENSA + 1, "VfsLfs2", "cannot load"),
        ("esp32", "Generic ESP32 module with ESP32", (1, 29, 0), XTENSA & 0x3FF, "VfsLfs2", "machine code"),
        ("esp32", "Generic ESP32 module with ESP32", (1, 29, 0), XTENSA, "VfsFat", "FAT"),
    ],
)
def test_chip_and_micropython_are_checked(board, machine, version, mpy, system, outcome):
    try:
        found = check_firmware(load_board(board), machine, version, mpy, system)
    except MotewiseError as error:
        found = str(error)
    assert outcome in found


def test_the_only_board_is_found_and_several_are_listed(monkeypatch):
    from serial.tools.list_ports_common import ListPortInfo

    def plug(*makers):
        ports = [ListPortInfo(f"COM{number}", skip_link_detection=True) for number in range(len(makers))]
        for port, maker in zip(ports, makers, strict=True):
            port.vid = maker
        monkeypatch.setattr("serial.tools.list_ports.comports", lambda: ports)

    plug(None, 0x1234, 0x1A86)
    assert find_port() == "COM2"
    plug(0x303A, 0x10C4)
    with pytest.raises(MotewiseError, match="2 boards.*COM0.*COM1.*--port"):
        find_port()
    plug(None, 0x1234)
    with pytest.raises(MotewiseError, match="no board found.*COM1"):
        find_port()


def image_file(folder, chip_id=0, offset=0x1000):
    header = struct.pack("<BB10xH10x", 0xE9, 1, chip_id) + struct.pack("<II", 0, 64) + bytes(80)
    content = header.ljust(0x8000 - offset, b"\xff") + b"\xaa\x50".ljust(0x8000, b"\xff") + header
    (folder / "image.bin").write_bytes(content)
    return folder / "image.bin"


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda content: b"UF2\n" + content, "not an ESP32 image"),
        (lambda content: content[:12] + b"\x09" + content[13:], "is for esp32s3"),
        (lambda content: content[0xF000:], "no bootloader"),
        (lambda content: content[:-40], "cut short"),
    ],
)
def test_an_image_that_would_not_boot_is_refused_before_the_question(tmp_path, change, message):
    image = image_file(tmp_path)
    check_image(image, CHIPS["esp32"])
    image.write_bytes(change(image.read_bytes()))
    with pytest.raises(MotewiseError, match=message):
        install_micropython(image, CHIPS["esp32"], "port", pytest.fail)


@pytest.mark.parametrize("chip, chip_id, offset", [("esp32", 0, "0x1000"), ("esp32c6", 13, "0x0")])
def test_the_image_goes_to_its_chips_offset(tmp_path, monkeypatch, chip, chip_id, offset):
    commands = []
    monkeypatch.setattr("subprocess.run", lambda words, **_: commands.append(words) or SimpleNamespace(returncode=0))
    image = image_file(tmp_path, chip_id, int(offset, 16))
    assert install_micropython(image, CHIPS[chip], "port", lambda question: True) == "port"
    assert commands[0][3:5] == ["--chip", chip] and commands[0][-4:] == [
        "write-flash",
        "--erase-all",
        offset,
        str(image),
    ]


def test_the_command_asks_before_erasing_and_real_esptool_accepts_its_arguments(tmp_path, cli):
    (tmp_path / "site.toml").write_text(SITE)
    command = ("flash", "starter", "--node", 1, "--port", tmp_path / "absent", "--firmware", image_file(tmp_path))
    refused = cli(*command, cwd=tmp_path, input="", status=2).stderr
    assert "Erase EVERYTHING" in refused and "nothing was erased" in refused and "esptool" not in refused
    tried = cli(*command, cwd=tmp_path, input="y\n", status=2)
    assert "Could not open" in tried.stderr and "esptool failed" in tried.stderr and not tried.stdout


@pytest.mark.parametrize(
    "role, site, message",
    [(1, road_site(), "no such port"), (7, road_site(), "no node 7"), (1, road_site(key=None), "no key")],
)
def test_bad_requests_name_their_cure(tmp_path, starter, role, site, message):
    with pytest.raises(MotewiseError, match=message):
        flash_board(site, starter, role, str(tmp_path / "absent"))
