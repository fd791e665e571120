import pytest

from motewise.boards import CHIPS, board_names, load_board
from motewise.errors import MotewiseError


@pytest.fixture
def profile(tmp_path):
    def load(text):
        (tmp_path / "mine.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_board("mine.toml", tmp_path)

    return load


@pytest.mark.parametrize("name", CHIPS)
def test_each_chip_has_a_profile_for_every_job_with_no_pin_used_twice(name):
    board = load_board(name)
    assert board.chip.name == name and len(set(board.pins.values())) == len(board.pins) == 6 + board.chip.counts_pulses
    assert board.pins_for("microphone").keys() == {"sck", "ws", "sd", "battery"}
    assert all("assumed" in source or "github.com" in source for source in board.sources.values())


def test_the_default_has_the_energy_models_figures():
    assert (*vars(load_board().currents).values(), load_board().settle_ms) == (31.2, 2, 100, 4.4, 7.7, 7, 256)


def test_every_profile_can_be_a_head_however_its_name_is_typed():
    assert all(load_board(name).pins_for("head") for name in board_names())
    assert load_board("ESP32-S3") == load_board("esp32s3")


def test_a_users_profile_changes_only_what_it_names(profile):
    board = profile(
        b'\xef\xbb\xbfextends = "esp32c3"\r\n[pins]\r\nSD = 0\r\nbattery = false\r\n[currents]\r\nasleep_ma = 0.4\r\n'
    )
    assert board.pins_for("microphone") == {"sck": 4, "ws": 5, "sd": 0}
    assert (board.arch, board.currents.asleep_ma, board.sources["asleep_ma"]) == ("rv32imc", 0.4, "assumed")


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "no chip"),
        ('chip = "esp32"', "add awake_ma"),
        ('chip = "rp2040"', "unknown chip"),
        ('extends = "esp23"', "did you mean 'esp32'"),
        ('extends = "mine.toml"', "extends itself"),
        ('extends = "esp32"\nsettle = 3', "did you mean 'settle_ms'"),
        ('extends = "esp32"\npins = 3', "must be a table"),
        ('extends = "esp32"\n[pins]\nbattery = 4', "battery = 4 will not work.*32, 33"),
        ('extends = "esp32"\n[pins]\nsck = 35', "sck = 35 will not work"),
        ('extends = "esp32"\n[pins]\nws = 26', "sck and ws are both GPIO 26"),
        ('extends = "esp32"\n[currents]\nawake_ma = nan', "must be a number"),
        ("extends = esp32", "not valid TOML"),
        ('extends = "esp32"'.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_profile_names_the_fault(profile, text, message):
    with pytest.raises(MotewiseError, match=message):
        profile(text).pins_for("microphone")


def test_a_rate_outside_the_datasheet_is_refused():
    load_board().check_microphone(16000, "sph0645")
    with pytest.raises(MotewiseError, match="19840 Hz"):
        load_board().check_microphone(19840, "ics43434")
