import os
import re
import tomllib
from datetime import UTC, datetime

import pytest

from motewise.errors import MotewiseError
from motewise.log import SiteInfo, open_log
from motewise.site import load_site, save_site

KEY = "00112233445566778899aabbccddeeff"
TOP = 'classes = ["light", "heavy"]\nzone_m = [-10.0, 70]\n'
NODE = "[[node]]\nid = 1\nx_m = 0.0\ny_m = 6.0\n"


@pytest.fixture
def site(tmp_path):
    def load(text):
        (tmp_path / "site.toml").write_bytes(text.encode())
        return load_site(tmp_path)

    return load


def test_the_shortest_file_has_defaults(site, tmp_path):
    read = site("\ufeff" + (TOP + NODE + "[[node]]\nid = 9\nx_m = 20.25\ny_m = -6").replace("\n", "\r\n"))
    assert (read.name, read.policy, read.most_at_once, read.key) == (tmp_path.name, "thrifty", 2, None)
    assert read.layout() == {"zone_cm": [-1000, 7000], "nodes": [[1, 0, 600], [9, 2025, -600]]}


def test_boards_inherit_from_the_site(site):
    top = 'board = "esp32c3"\nbattery_mah = 900\nmicrophone = "ICS-43434"\n[head]\nds3231 = true\nbattery_mah = 5\n'
    read = site(TOP + top + NODE + '[[node]]\nid = 2\nx_m = 9\nboard = "mine.toml"')
    assert [(part.board, part.battery_mah) for part in [read.head, *read.nodes]] == [
        ("esp32c3", 5),
        ("esp32c3", 900),
        ("mine.toml", 900),
    ]
    assert read.head.ds3231 and read.node(2).microphone == "ics43434"


def test_flow_meters_need_no_road(site):
    read = site('[[node]]\nid = 4\nsensor = "flow"\npulses_per_litre = 330')
    assert not read.is_road and read.node(4).pulses_per_litre == 330


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('clases = ["a"]\nzone_m = [0, 9]\n' + NODE, "unknown setting 'clases'; did you mean 'classes'"),
        (TOP + NODE + "[[node]]\nid = 2\nX_m = 3", r"\[\[node\]\] number 2: .*did you mean 'x_m'"),
        (TOP + "[head]\nds3213 = true\n" + NODE, "did you mean 'ds3231'"),
        (TOP + NODE + "channel = 6", "move it above"),
        (TOP + NODE + NODE, "two nodes have the id 1"),
        (TOP + NODE + "[[node]]\nid = 2", "node 2 has no x_m"),
        (TOP + NODE.replace("id = 1", "id = 256"), "id should be less than or equal to 255"),
        (TOP + NODE.replace("0.0", "nan"), "x_m should be a finite number"),
        (TOP + NODE.replace("0.0", "0,5"), "not valid TOML.*line 5"),
        (TOP + NODE.replace("[[node]]", "[node]"), r"its own \[\[node\]\]"),
        (TOP + "".join(f"[[node]]\nid = {n}\nx_m = {n}\n" for n in range(1, 18)), "1 to 16 nodes"),
        (TOP.replace("heavy", "Light ") + NODE, "same name twice"),
        (TOP.replace("-10.0, 70", "70, -10") + NODE, "low x to high x"),
        (TOP.replace("-10.0, 70", "70") + NODE, "two values"),
        (f"classes = {list('abcdefghi')}\nzone_m = [0, 9]\n" + NODE, "at most 8"),
        (TOP + 'timezone = "Europe/Helsinky"\n' + NODE, "did you mean 'Europe/Helsinki'"),
        (TOP + 'timezone = "../../etc"\n' + NODE, "not a known time zone"),
        (NODE, "classes is missing"),
    ],
)
def test_a_fault_names_the_file_and_the_setting(site, text, message):
    with pytest.raises(MotewiseError, match=f"site.toml.*{message}"):
        site(text)


@pytest.mark.parametrize(
    "text",
    [f'{TOP}key = "{KEY}x"\n{NODE}', f'{TOP}kye = "{KEY}"\n{NODE}', f'{TOP}{NODE}key = "{KEY}"', f"{TOP}key = {KEY}\n"],
)
def test_no_message_shows_the_key(site, text):
    with pytest.raises(MotewiseError) as caught:
        site(text)
    assert KEY[8:20] not in str(caught.value) and caught.value.__cause__ is None


def test_a_saved_site_has_everything_but_the_key(site, tmp_path):
    top = f'key = "{KEY}"\nname = "=\\"Sörnäs\\" 🚗"\ntimezone = "helsinki"\nboard = "esp32s3"\n[head]\nds3231 = true\n'
    read = site(TOP + top + NODE)
    assert read.key_bytes() == bytes.fromhex(KEY)
    save_site(read, tmp_path / "copy.toml", recorded_at=datetime(2024, 7, 1, 12))
    assert KEY not in repr(read) + str(read) + read.model_dump_json() + (tmp_path / "copy.toml").read_text("utf-8")
    copy = load_site(tmp_path / "copy.toml")
    assert copy.model_dump(exclude={"recorded_at"}) == read.model_dump(exclude={"recorded_at"})
    assert copy.start_utc_s == datetime(2024, 7, 1, 9, tzinfo=UTC).timestamp()
    with pytest.raises(MotewiseError, match="no key"):
        copy.key_bytes()


def test_init_writes_a_private_file_with_a_fresh_key_once(cli, tmp_path):
    done = cli("init", "--nodes", 3, "--classes", 'car, "{big}" lorry', cwd=tmp_path)
    path = tmp_path / "site.toml"
    before, read = path.read_bytes(), load_site(path)
    assert read.classes == ["car", '"{big}" lorry'] and read.zone_m == (-10, 50) and read.node_ids == [1, 2, 3]
    assert os.name == "nt" or path.stat().st_mode & 0o777 == 0o600
    assert read.key_bytes().hex() not in done.stdout + done.stderr + cli("inspect", path).stdout
    assert "exists" in cli("init", path, status=2).stderr and path.read_bytes() == before
    cli("init", tmp_path / "kitchen", "--flow")
    other = load_site(tmp_path / "kitchen")
    assert not other.is_road and other.name == "kitchen" and other.key_bytes() != read.key_bytes()
    # Each setting that is offered in a comment works once it is uncommented. Wi-Fi's asks for mains power.
    on_mains = before.decode().replace('power = "battery"', 'power = "mains"')
    path.write_text("\n".join(re.sub(r"^# (?=\w+ = |\[\w+\]$)", "", line) for line in on_mains.split("\n")))
    assert "policy" in tomllib.loads(path.read_text()) and load_site(path).microphone == "inmp441"


def test_survey_details_reach_the_log_and_a_recording(site, tmp_path):
    details = (
        'speed_limit_mph = 30\nlatitude = 51.5\nlongitude = -0.12\njob = 1407\nnotes = """\nDry.\n  Term time."""\n'
    )
    read = site(TOP + details + NODE)
    save_site(read, tmp_path / "copy.toml")
    with open_log(tmp_path / "count.db", write=True) as log:
        log.describe(SiteInfo.of(load_site(tmp_path / "copy.toml")))
        (info,) = log.sites()
    assert (info.speed_limit_mph, info.longitude, info.job, info.notes) == (30, -0.12, "1407", "Dry.\nTerm time.")
    for line, words in {
        "speed_limit_kmh = 50\nspeed_limit_mph = 30": "both given",
        "latitude = 51.5": "give both",
        "latitude = 151.2\nlongitude = -33.9": "latitude should be less",
        "speed_limit = 30": "did you mean 'speed_limit_",
    }.items():
        with pytest.raises(MotewiseError, match=words):
            site(f"{TOP}{line}\n{NODE}")


def test_a_pair_reaches_the_layout_but_not_the_journal(site):
    read = site(TOP + NODE + "[[node]]\nid = 9\nx_m = 20\npair_m = 0.3\n")
    assert read.layout() == read.places() | {"pairs_mm": [0, 300]}


def test_a_head_on_a_node_has_that_node_s_board(site):
    read = site(TOP + "[head]\nnode = 1\n" + NODE + 'board = "esp32s3"\nbattery_mah = 900\n')
    assert (read.head.board, read.head.battery_mah, read.head.power, read.is_one_box) == ("esp32s3", 900, "mains", True)


@pytest.mark.parametrize(
    ("head", "node", "message"),
    [
        ("node = 2", "", r"no \[\[node\]\] has that id"),
        ('node = "one"', "", r"\[head\]: node should be a valid integer"),
        ("node = 1\nbattery_mah = 5", "", r"move battery_mah from \[head\]"),
        ('power = "solar"', "", "'mains' or 'battery'"),
        ("", "pair_m = 30", "pair_m should be less than or equal to 0.6"),
    ],
)
def test_a_head_or_a_pair_that_cannot_be_is_refused(site, head, node, message):
    with pytest.raises(MotewiseError, match=message):
        site(f"{TOP}[head]\n{head}\n{NODE}{node}")
