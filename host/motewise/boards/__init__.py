"""Board profiles: which chip, which pins, and what it draws. `boards/` has one TOML file per board."""

import importlib.util
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from motewise._common.names import fold, quoted, suggestion
from motewise._common.textfile import read_text
from motewise.errors import MotewiseError
from motewise.sensors import SENSORS, Pin

DEFAULT_BOARD = "esp32"
# The sample rates that each part's datasheet allows.
MICROPHONES = {
    "inmp441": [(7800, 50_000)],
    "ics43434": [(6250, 18_750), (23_000, 51_600)],
    "sph0645": [(16_000, 64_000)],
}


@dataclass(frozen=True)
class Chip:
    """What follows from the chip, whatever board carries it."""

    name: str
    arch: str  # for mpy-cross -march
    image_offset: int  # where esptool writes MicroPython
    oldest_micropython: tuple[int, int]  # has I2S for this chip, and sound viper branches
    has_fpu: bool
    gpio: frozenset[int]  # those that flash memory and the usual serial link leave free
    input_only: frozenset[int]
    adc1: frozenset[int]  # ADC2 is unusable while Wi-Fi is on

    @property
    def counts_pulses(self) -> bool:
        return self.name != "esp32c3"

    @property
    def boot_pin(self) -> int:
        """The strapping pin that starts the bootloader if it is low at a reset."""
        return 9 if self.arch == "rv32imc" else 0

    @property
    def flash_voltage_pin(self) -> int | None:
        """The strapping pin that gives the flash memory 1.8 V if it is high at a reset."""
        return {"esp32": 12, "esp32s3": 45}.get(self.name)

    @property
    def adc_range_mv(self) -> tuple[int, int]:
        """In which a conversion at 11 dB can be believed. The ESP32's is documented; the others' are assumed."""
        return {"esp32": (150, 2450), "esp32c3": (0, 2500)}.get(self.name, (0, 3000))

    def usable(self, pin: Pin) -> frozenset[int]:
        """An input-only GPIO has no pull resistors either."""
        return self.adc1 if pin.is_analogue else self.gpio if pin.is_input else self.gpio - self.input_only

    def stops_boot(self, pin: Pin, number: int) -> bool:
        return (number == self.boot_pin and pin.may_idle_low) or (
            number == self.flash_voltage_pin and pin.may_idle_high
        )

    def may_fail_on_channel(self, channel: int) -> bool:
        """MicroPython's own test of changing channel fails on a C6. Every radio starts on 1."""
        return self.name == "esp32c6" and channel != 1


def _span(*ranges: tuple[int, int]) -> frozenset[int]:
    return frozenset(pin for low, high in ranges for pin in range(low, high + 1))


_ESP32_GPIO = _span((0, 0), (2, 2), (4, 5), (12, 23), (25, 27), (32, 39))
CHIPS = {
    chip.name: chip
    for chip in (
        Chip("esp32", "xtensawin", 0x1000, (1, 26), True, _ESP32_GPIO, _span((34, 39)), _span((32, 39))),
        Chip("esp32s3", "xtensawin", 0, (1, 26), True, _span((0, 18), (21, 21), (33, 48)), _span(), _span((1, 10))),
        Chip("esp32c3", "rv32imc", 0, (1, 26), False, _span((0, 10), (20, 21)), _span(), _span((0, 4))),
        Chip("esp32c6", "rv32imc", 0, (1, 27), False, _span((0, 11), (14, 23)), _span(), _span((0, 6))),
    )
}


@dataclass(frozen=True)
class Currents:
    """At 3.3 V. `Board.sources` says where each figure comes from."""

    awake_ma: float  # radio off, microphone on
    asleep_ma: float
    listen_ma: float
    radio_start_mc: float  # start, one send, stop
    unanswered_mc: float  # more, when no radio acknowledges
    slow_saving_ma: float = 0.0  # awake at 80 MHz, against 160


@dataclass(frozen=True)
class Board:
    name: str
    title: str
    chip: Chip
    microphone: str  # a part, or "pdm" for a built-in one that cannot be used
    settle_ms: int
    battery_divider: float  # battery volts per volt at the pin
    pins: dict[str, int]
    currents: Currents
    sources: dict[str, str]
    psram: bool = False  # which then holds Python's heap

    @property
    def arch(self) -> str:
        return self.chip.arch

    def pins_for(self, job: str, inputs: Mapping[Pin, int] = {}) -> dict[str, int]:
        """The pins of the "head" or of a node with that sensor, or why this board cannot be one.

        `inputs` are further pins, which the site file names. They are only checked.
        """
        needed: tuple[Pin, ...] = ()
        optional = (*_I2C_PINS, _BATTERY_PIN) if job == "head" else (_BATTERY_PIN,)
        if job != "head":
            SENSORS[job].check_board(self)
            needed = SENSORS[job].pins
        if missing := [pin.name for pin in needed if pin.name not in self.pins]:
            raise MotewiseError(f"board {self.name}: add {' and '.join(missing)} under [pins]")
        wired = {pin.name: pin for pin in needed + optional if pin.name in self.pins}
        pins = {name: self.pins[name] for name in wired}
        users: dict[int, str] = {}
        for pin, number in [*zip(wired.values(), pins.values(), strict=True), *inputs.items()]:
            name = pin.name
            if number not in self.chip.usable(pin):
                free = ", ".join(map(str, self.free_pins(pin)))
                raise MotewiseError(f"board {self.name}: {name} cannot work on GPIO {number}; use one of {free}")
            if users.setdefault(number, name) != name:
                raise MotewiseError(f"board {self.name}: {users[number]} and {name} are both GPIO {number}; move one")
            if self.chip.stops_boot(pin, number):
                raise MotewiseError(
                    f"board {self.name}: {name} = {number} is a strapping pin of {self.chip.name}, and this wire "
                    "could stop it from booting; move it to another pin"
                )
        return pins

    def free_pins(self, pin: Pin) -> list[int]:
        """Where a node that has no pins in the profile can take such an input."""
        usable = self.chip.usable(pin) - {self.pins.get(_BATTERY_PIN.name)}
        return sorted(number for number in usable if not self.chip.stops_boot(pin, number))

    def check_microphone(self, rate_hz: int, part: str | None = None) -> None:
        """Raise unless that part, by default the board's own, can run at that rate."""
        name = part or self.microphone
        if not any(low <= rate_hz <= high for low, high in MICROPHONES[name]):
            raise MotewiseError(f"the {name} cannot run at the model's {rate_hz} Hz; use a model made for 16000 Hz")


_BATTERY_PIN = Pin("battery", may_idle_low=False, may_idle_high=False, is_analogue=True)
_I2C_PINS = Pin("sda", may_idle_low=False), Pin("scl", may_idle_low=False)
_CURRENTS = tuple(field.name for field in fields(Currents))
_KEYS = ("title", "extends", "chip", "psram", "microphone", "settle_ms", "battery_divider", "pins", "currents")


def _known_pins() -> dict[str, Pin]:
    pins = (*(pin for sensor in SENSORS.values() for pin in sensor.pins), _BATTERY_PIN, *_I2C_PINS)
    return {pin.name: pin for pin in pins}


def boards_folder() -> Path:
    """`boards/` in a checkout, or `motewise_boards` beside an installed package."""
    checkout = Path(__file__).resolve().parents[3]
    installed = importlib.util.find_spec("motewise_boards")
    if installed and installed.submodule_search_locations and not (checkout / "boards/esp32.toml").exists():
        return Path(next(iter(installed.submodule_search_locations)))
    return checkout / "boards"


def board_names() -> list[str]:
    return sorted(path.stem for path in boards_folder().glob("*.toml"))


def load_board(name: str | Path = DEFAULT_BOARD, folder: str | Path = ".") -> Board:
    """A built-in profile by name, or a user's own by a path, relative to `folder`, that ends in .toml."""
    path = _locate(str(name), Path(folder))
    profile = _read(path, ())
    chip = CHIPS[_choice(path, "chip", profile.get("chip"), tuple(CHIPS))]
    pins = {key: _pin(path, chip, key, value) for key, value in profile["pins"].items() if value is not False}
    given = {*_CURRENTS} - {"slow_saving_ma"} | {*profile["currents"]}  # the others are required
    figures = {key: _current(path, key, profile["currents"].get(key)) for key in _CURRENTS if key in given}
    return Board(
        name=path.stem,
        title=str(profile.get("title", path.stem)),
        chip=chip,
        microphone=_choice(path, "microphone", profile.get("microphone", "inmp441"), (*MICROPHONES, "pdm")),
        settle_ms=round(_number(path, "settle_ms", profile.get("settle_ms", 256), 0, 2000)),
        battery_divider=_number(path, "battery_divider", profile.get("battery_divider", 2), 1, 20),
        pins=pins,
        currents=Currents(**{key: value for key, (value, _) in figures.items()}),
        sources={key: source for key, (_, source) in figures.items()},
        psram=_choice(path, "psram", profile.get("psram", False), ("true", "false")) == "true",
    )


def _locate(name: str, folder: Path) -> Path:
    if name.lower().endswith(".toml"):
        if not (folder / name).is_file():
            raise MotewiseError(f"{folder / name}: no such board profile")
        return folder / name
    known = {fold(known): known for known in board_names()}.get(fold(name))
    if known is None:
        hint = suggestion(name, board_names())
        raise MotewiseError(f"unknown board {quoted(name)}, and a profile of your own must end in .toml; {hint}")
    return boards_folder() / f"{known}.toml"


def _read(path: Path, extenders: tuple[Path, ...]) -> dict[str, Any]:
    """The file's keys over those of the profile that it extends."""
    if path.resolve() in extenders:
        raise MotewiseError(f"{path}: extends itself")
    try:
        own = tomllib.loads(read_text(path, max_mb=1))
    except (ValueError, RecursionError) as error:
        raise MotewiseError(f"{path} is not valid TOML: {error}; compare it with a built-in profile") from error
    own = {_choice(path, "key", key, _KEYS): value for key, value in own.items()}
    base: dict[str, Any] = {"pins": {}, "currents": {}}
    if "extends" in own:
        base = _read(_locate(str(own["extends"]), path.parent), (*extenders, path.resolve()))
        base.pop("title", None)
    for table, keys in (("pins", tuple(_known_pins())), ("currents", _CURRENTS)):
        if not isinstance(own.setdefault(table, {}), dict):
            raise MotewiseError(f"{path}: {table} must be a table, under [{table}]")
        own[table] = base[table] | {_choice(path, f"[{table}] key", key, keys): v for key, v in own[table].items()}
    return base | own


def _choice(path: Path, what: str, value: Any, choices: tuple[str, ...]) -> str:
    if value is None:
        raise MotewiseError(f"{path}: no {what}; add one of {', '.join(choices)}")
    if fold(str(value)) not in (spelt := {fold(choice): choice for choice in choices}):
        raise MotewiseError(f"{path}: unknown {what} {quoted(str(value))}; {suggestion(str(value), choices)}")
    return spelt[fold(str(value))]


def _number(path: Path, key: str, value: Any, low: float, high: float) -> float:
    if type(value) not in (int, float) or not low <= value <= high:
        raise MotewiseError(f"{path}: {key} must be a number from {low} to {high}")
    return float(value)


def _pin(path: Path, chip: Chip, key: str, value: Any) -> int:
    usable = chip.usable(_known_pins()[key])
    if type(value) is not int or value not in usable:
        raise MotewiseError(
            f"{path}: [pins] {key} = {value!r} will not work on {chip.name}; "
            f"use one of {', '.join(map(str, sorted(usable)))} without quotes, or false if it is not wired"
        )
    return value


def _current(path: Path, key: str, figure: Any) -> tuple[float, str]:
    """A bare number counts as assumed."""
    if figure is None:
        raise MotewiseError(f"{path}: add {key} under [currents], or take it from another board with extends")
    value, source = (figure.get("value"), figure.get("source")) if isinstance(figure, dict) else (figure, None)
    return _number(path, f"[currents] {key}", value, 0.001, 1000), str(source or "assumed")
