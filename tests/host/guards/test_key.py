"""The cluster key is for its owner's eyes alone."""

import os
import re
from pathlib import Path

import pytest

from motewise.errors import MotewiseError
from motewise.flash import flash_board
from motewise.road import load_road_model
from motewise.site import load_site
from motewise.virtual import VirtualCluster


@pytest.fixture
def key(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    umask = os.umask(0)
    command("init --nodes 1")
    yield load_site("site.toml").key_bytes().hex()
    os.umask(umask)


def test_every_file_with_the_key_is_private(key):
    old = Path("virtual/node1/motewise/b/config.json")  # as the first release left it
    old.parent.mkdir(parents=True)
    old.write_text(key)

    def modes():
        """Of the files with any long hexadecimal string, since boards get a key that is derived from the site's."""
        files = [
            path for path in Path().rglob("*") if path.is_file() and re.search(rb"[0-9a-f]{32}", path.read_bytes())
        ]
        return [path.stat().st_mode & 0o777 for path in files]

    site, model = load_site("site.toml"), load_road_model("starter")
    with VirtualCluster(site, "virtual", speed=10) as boards:
        assert modes() == [0o600] * 2
        flash_board(site, model, 1, boards.nodes[1].port)
        assert modes() == [0o600] * 3
        boards.install(model)
        assert modes() == [0o600] * 3


@pytest.mark.parametrize(
    "line",
    [
        "inspect {}",
        "fuse train {} --target a -o out",
        "locate calibrate {} -o out",
        "events train a={0} b={0} -o out",
        "activity train {} -o out",
        "activity train home.csv --ontology {} -o out",
        "report {}",
        "export {}",
        "replay starter {}",
    ],
)
def test_a_site_file_given_in_the_wrong_place_does_not_show_its_key(key, command, capsys, line):
    Path("home.csv").write_text("time,sensor,value,activity\n2024-01-01T08:00:00,M1,ON,tea\n")
    text = Path("site.toml").read_text()
    Path("key-first.toml").write_text(f'key = "{key}"\n' + text.replace("key =", "# key ="))
    Path("copy.txt").write_text(Path("key-first.toml").read_text())
    Path("unquoted.toml").write_text(text.replace(f'"{key}"', key))
    Path("misspelt.toml").write_text(text.replace("key =", "kye ="))
    for name in "site.toml", "key-first.toml", "copy.txt", "unquoted.toml", "misspelt.toml":
        try:
            command(line.format(name))
        except MotewiseError as error:
            print(error)
        said = "".join(capsys.readouterr())
        assert said and key[:12] not in said
