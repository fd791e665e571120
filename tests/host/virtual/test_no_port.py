"""Commands find the virtual boards of their folder with no --port."""

import pytest
from serial.tools.list_ports_common import ListPortInfo

from motewise.errors import MotewiseError
from motewise.link.ports import VIRTUAL_LOCK, find_virtual_port
from motewise.site import load_site
from motewise.virtual import VirtualCluster


@pytest.fixture
def boards(cli, tmp_path):
    cli("init", "--nodes", 2, cwd=tmp_path)
    with VirtualCluster(load_site(tmp_path), tmp_path / "virtual") as cluster:
        yield cluster


def test_flash_finds_the_board_for_the_part_and_says_that_it_is_virtual(cli, boards, tmp_path):
    done = cli("flash", "starter", "--node", 2, "--firmware", "ESP32_GENERIC.bin", cwd=tmp_path)
    assert "virtual board at virtual/node2.port" in done.stderr and "--firmware is skipped" in done.stderr
    assert [role for role, board in boards.boards.items() if (board.folder / "main.py").exists()] == [2]


def test_a_real_board_beside_virtual_ones_is_not_guessed_at(boards, monkeypatch):
    assert find_virtual_port(boards.folder, "node9", "head") == boards.head.port
    real = ListPortInfo("COM3", skip_link_detection=True)
    real.vid = 0x303A
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: [real])
    with pytest.raises(MotewiseError, match="COM3.*head.port.*--port"):
        find_virtual_port(boards.folder, "head")


def test_the_link_that_killed_boards_leave_is_not_followed(tmp_path):
    (tmp_path / "terminal").touch()
    (tmp_path / "head.port").symlink_to(tmp_path / "terminal")
    assert find_virtual_port(tmp_path, "head") is None
    (tmp_path / VIRTUAL_LOCK).touch()
    assert find_virtual_port(tmp_path, "head") is None
