"""What each of a node's health flags means, and what to do about it."""

from motewise_core.radio import wire
from motewise_core.store import telemetry

FLAT_MV, LOW_MV = 3200, 3600  # for a 3.3 V regulator, whatever the cells

_ADVICE = {
    wire.FLAG_DEAD_INPUT: "dead input: connect the microphone's L/R pin to ground, then check its power and SD wire",
    wire.FLAG_DEAD_CHANNEL: "one microphone is dead: run `motewise check`, which says which",
    wire.FLAG_WRONG_SPACING: "wrong pair_m: measure between the microphones' sound holes, and flash again",
    wire.FLAG_CLIPPING: "clipping: move the microphone back from the road, fit a windscreen, or check the SD wire",
    wire.FLAG_OVERRUN: "lost audio in the last minute: if it lasts, check the power supply and the link to the head",
    wire.FLAG_TOO_SLOW: "cannot keep up with the audio: use a smaller model or a faster board",
    wire.FLAG_SELFTEST_FAILED: "the kernels give wrong answers: install a released MicroPython, and flash again",
    wire.FLAG_MISSING_READING: (
        "a reading is missing: check that each pin is wired and within the ADC's range, and look for a function's error"
        " on the node's console"
    ),
    wire.FLAG_DROPPED: "lost records while the head was out of reach: move it nearer the head, or raise both",
    wire.FLAG_RADIO_ERRORS: "radio errors in the last minute: check the power supply, which must give 500 mA bursts",
    wire.FLAG_WATCHDOG_RESET: "restarted by its watchdog in the last minute: read /motewise/data/crash.txt on it",
    telemetry.FLAG_OTHER_MODEL: "another model or version than the head's: run `motewise update`",
}


def not_measured(nodes_up: int, nodes: int, is_road: bool) -> str:
    """What a cluster lacks with only so many nodes up; empty if all are."""
    if nodes_up >= nodes:
        return ""
    if not nodes_up:
        return "no node up, so nothing is counted"
    lacking = "more vehicles may be missed" if is_road else "the others' events are missed"
    if is_road and nodes_up == 1:
        lacking = "direction and speed are not measured, and vehicles are missed"
    return f"{nodes_up} of {nodes} nodes up, so {lacking}"


def describe(flags: int) -> list[str]:
    """One line for each fault among `wire.FLAG_` bits."""
    return [advice for flag, advice in _ADVICE.items() if flags & flag]


def reasons(flags: int) -> list[str]:
    """The same without the cures."""
    return [advice.partition(":")[0] for advice in describe(flags)]
