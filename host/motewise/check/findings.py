"""Judges what `check` heard, one topic at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from motewise._common.decibels import dbfs
from motewise.boards.faults import FLAT_MV, LOW_MV, describe
from motewise.check.order import MIN_PASSES, OrderEvidence
from motewise.check.wifi import wifi_problem
from motewise.errors import MotewiseError
from motewise.link import Link, NodeStatus
from motewise.site import Site
from motewise_core.radio import wire
from motewise_core.store import telemetry

OK, UNKNOWN, WARN, FAIL = "ok", "unknown", "warn", "FAIL"
MIN_SLICES = 60
STEADY_NOISE_SLICES = 470  # a minute: dense traffic can be as steady as a fault for many seconds

_WEAK_DBM = -85
_SOME_LOSS, _HEAVY_LOSS = 0.25, 0.5
_MUFFLED_DB = 15
_LOUD_DBFS = -30  # 90 dB SPL
_STEADY_DB = 5
_CONSTANT_DB = 3  # white noise spans 1 dB and pink 2; the densest simulated street spans 5
_CLOCK_ERROR = 0.015
_RUN_SLICES = 24
_MAX_STEP_SLICES = 1.7  # a longer step between two slices means that one was lost
_MIN_FRAMES = 10  # for a loss rate
_UPDATE = "run `motewise update`, or flash both again"
_MANY_REFUSED = 20  # more than the nodes' own session set-up causes
_Q4_PER_BEL = 160
_FAILING_FLAGS = wire.FLAGS_DEAF | wire.FLAG_CLIPPING | wire.FLAG_MISSING_READING
_TOPIC_FLAGS = {
    "microphone": wire.FLAG_DEAD_INPUT,
    "clipping": wire.FLAG_CLIPPING,
    "inputs": wire.FLAG_MISSING_READING,
    "processor": wire.FLAG_TOO_SLOW | wire.FLAG_SELFTEST_FAILED | wire.FLAG_OVERRUN | wire.FLAG_WATCHDOG_RESET,
    "link": wire.FLAG_DROPPED | wire.FLAG_RADIO_ERRORS,
}


class Finding(NamedTuple):
    board: str  # "head", "node 3" or "site"
    topic: str
    verdict: str  # OK, UNKNOWN (could not be tested), WARN or FAIL
    text: str


@dataclass
class NodeSamples:
    """From one node, on the head's clock."""

    first: NodeStatus | None = None
    slice_ends_ms: list[int] = field(default_factory=list)
    levels_dbfs: list[float] = field(default_factory=list)
    rows: list[list[int]] = field(default_factory=list)  # of a pair, whole
    sightings_s: list[float] = field(default_factory=list)

    @property
    def is_loud_and_steady(self) -> bool:
        """Whether it has been both loud and steady throughout."""
        if not self.levels_dbfs:
            return False
        quiet, loud = np.percentile(self.levels_dbfs, [10, 99])
        return bool(quiet > _LOUD_DBFS and loud - quiet < _STEADY_DB)


def board_name(node_id: int) -> str:
    return f"node {node_id}" if node_id else "head"


def head_findings(site: Site, link: Link, identity: int | None) -> Iterator[Finding]:
    status, flashed = link.latest, link.description
    if flashed.layout != site.places():
        yield Finding("head", "site", FAIL, "its nodes or zone differ from the site file's; flash the head again")
    elif flashed.site != site.name:
        yield Finding("head", "site", FAIL, f"it is for {flashed.site!r}, not {site.name!r}; flash every board again")
    else:
        yield Finding(
            "head", "site", OK, f"{len(site.nodes)} node{'s' * (len(site.nodes) > 1)}, policy {flashed.policy}"
        )
    try:
        site.radio_channel()
    except MotewiseError as error:
        yield Finding("head", "channel", FAIL, str(error))
    if identity in (None, flashed.identity):
        yield Finding("head", "model", OK, f"{flashed.identity:04x}")
    else:
        yield Finding("head", "model", FAIL, f"has {flashed.identity:04x}, not {identity:04x}; flash every board again")
    if difference := site.class_difference(flashed.classes):
        yield Finding("head", "classes", WARN, f"{difference}; the log will have the model's")
    yield Finding("head", "clock", *_head_clock(site, link))
    yield Finding("head", "voltage", *_voltage(status.battery_mv))
    if site.wifi:
        problem = wifi_problem(status.flags)
        yield Finding("head", "wifi", FAIL if problem else OK, problem or "publishing")
    if status.flags & telemetry.FLAG_FLASH_FAILED:
        yield Finding("head", "journal", FAIL, "writing to flash failed; delete other files on it, or replace it")
    elif status.last_segment - status.first_segment > 1 and not site.wifi:
        yield Finding("head", "journal", WARN, "it holds an earlier count; fetch that with `motewise monitor --once`")
    else:
        yield Finding("head", "journal", OK, "has room")


def _head_clock(site: Site, link: Link) -> tuple[str, str]:
    if not link.latest.flags & telemetry.FLAG_DS3231:
        if site.head.ds3231:
            return FAIL, "set, but the DS3231 does not answer; check its wires, and flash the head again if it is new"
        if site.wifi:
            return OK, "set; after a power cut it takes the time from NTP"
        if site.is_one_box and site.head.power == "battery":
            return WARN, 'set, but naps can put it 30 minutes a day out; fit a DS3231, or stop them: power = "mains"'
        return OK, "set; with no DS3231, keep the head powered from now until the count is fetched"
    if link.chip_error_s is None:
        return WARN, "set; the DS3231 had stopped, so unless it is new, replace its coin cell"
    return OK, f"set; the DS3231 was {abs(link.chip_error_s):.0f} s out"


def _voltage(battery_mv: int) -> tuple[str, str]:
    if not battery_mv:
        return UNKNOWN, "no battery divider is wired"
    verdict = FAIL if battery_mv < FLAT_MV else WARN if battery_mv < LOW_MV else OK
    return verdict, f"{battery_mv / 1000:.2f} V" + ("" if verdict == OK else "; charge or replace the battery")


def node_findings(
    link: Link, node: NodeStatus, heard: dict[int, NodeSamples], listens: bool, is_head: bool
) -> Iterator[Finding]:
    name, own = board_name(node.id), heard[node.id]
    if node.silent_s is None or node.condition == "silent":
        cure = "check its power and distance, and that it was flashed as this node from this site file"
        foreign = " (the head does hear boards with another key or id)" if link.latest.refused > _MANY_REFUSED else ""
        yield Finding(name, "link", FAIL, f"not heard; {cure}{foreign}")
        return
    topics = {"link": (OK, "on the head's board")}
    if not is_head:
        topics = {"link": _link(node, own), "voltage": _voltage(node.battery_mv)}
    if node.identity != link.description.identity:
        topics["model"] = FAIL, f"has {node.identity:04x}, the head {link.description.identity:04x}; {_UPDATE}"
    elif node.fault_flags & telemetry.FLAG_OTHER_MODEL:
        topics["model"] = FAIL, f"the head's, but with another firmware, policy or power setting; {_UPDATE}"
    else:
        topics["model"] = OK, "the head's"
    if listens and (signal := link.description.signal):
        topics["microphone"] = _microphone(own, heard, bool(node.flags & wire.FLAG_CLIPPING))
        topics["clipping"] = (OK, "none") if own.levels_dbfs else (UNKNOWN, "no sound arrived")
        topics["clock"] = _sample_clock(own, 1000 * signal["frame"] * signal["slice_frames"] / signal["rate_hz"])
        topics["processor"] = OK, "keeps up, with " + ("ulab" if node.flags & wire.FLAG_ULAB else "the integer FFT")
    for topic, flags in _TOPIC_FLAGS.items():
        if node.flags & flags and topics.get(topic, (OK,))[0] != FAIL:
            verdict = FAIL if node.flags & flags & _FAILING_FLAGS else WARN
            topics[topic] = verdict, "; ".join(describe(node.flags & flags))
    for topic, (verdict, text) in topics.items():
        yield Finding(name, topic, verdict, text)


def _link(node: NodeStatus, heard: NodeSamples) -> tuple[str, str]:
    first = heard.first or node
    frames, lost = (node.frames - first.frames) & 0xFFFF, (node.unanswered - first.unanswered) & 0xFFFF
    if frames > 0x8000 or lost > frames:  # it rebooted meanwhile
        frames, lost = node.frames, node.unanswered
    loss = lost / frames if frames >= _MIN_FRAMES else 0
    verdict = FAIL if loss > _HEAVY_LOSS else WARN if loss > _SOME_LOSS or node.rssi_dbm < _WEAK_DBM else OK
    cure = "" if verdict == OK else "; move it nearer the head, raise both, or try another channel"
    return verdict, f"{node.rssi_dbm} dBm, {lost} of {frames} frames lost{cure}"


def _microphone(own: NodeSamples, heard: dict[int, NodeSamples], clips: bool) -> tuple[str, str]:
    if not own.levels_dbfs:
        return UNKNOWN, "no sound arrived; run check again"
    quiet, loud = np.percentile(own.levels_dbfs, [10, 99])
    text = f"{quiet:.0f} to {loud:.0f} dBFS"
    if own.is_loud_and_steady and not clips:  # which fails by itself
        cure = "check the SD wire and its resistor, or move it away from wind or a machine"
        return FAIL if loud - quiet < _CONSTANT_DB else WARN, f"a steady roar, {text}; {cure}"
    others = [
        np.percentile(other.levels_dbfs, 10) for other in heard.values() if other is not own and other.levels_dbfs
    ]
    below_db = np.median(others) - quiet if others else 0
    if below_db > _MUFFLED_DB:
        return WARN, f"{text}, {below_db:.0f} dB below the others; see that nothing covers its sound hole"
    if below_db < -_MUFFLED_DB and len(others) > 1:
        return WARN, f"{text}, {-below_db:.0f} dB above the others; look for wind, a machine or a loose wire"
    return OK, text


def broadband_dbfs(levels_q4: list[int]) -> float:
    return dbfs(_Q4_PER_BEL * np.log10(np.sum(10 ** (np.array(levels_q4) / _Q4_PER_BEL))))


def _sample_clock(heard: NodeSamples, slice_ms: float) -> tuple[str, str]:
    """Speeds rest on the nodes' timing, and their bands on the true sample rate."""
    steps_ms = np.diff(np.sort(heard.slice_ends_ms))
    # Runs that span several packets, so that the head's clock counts, but no lost slice.
    runs = [steps_ms[at : at + _RUN_SLICES] for at in range(len(steps_ms) - _RUN_SLICES)]
    means_ms = [run.mean() for run in runs if run.max() < _MAX_STEP_SLICES * slice_ms and run.any()]
    if len(means_ms) < _RUN_SLICES // 2:
        return UNKNOWN, "too little sound arrived"
    error = slice_ms / np.median(means_ms) - 1
    if abs(error) > _CLOCK_ERROR:
        return FAIL, f"samples {error:+.1%} against the head's clock; install a released MicroPython, and flash again"
    return OK, f"within {_CLOCK_ERROR:.1%} of the head's"


def order_finding(site: Site, evidence: OrderEvidence | None) -> Finding:
    if evidence is None:
        return Finding("site", "order", UNKNOWN, "needs three working nodes along the road; check their ids by eye")
    if evidence.order is None:
        text = f"fewer than {MIN_PASSES} vehicles fitted clearly; if more passed, check each x_m, or else --wait longer"
        return Finding("site", "order", UNKNOWN, text)
    order = ", ".join(map(str, evidence.order))
    if evidence.as_written:
        direction = f"see that {site.directions[0]!r} traffic meets node {evidence.order[0]} first"
        return Finding("site", "order", OK, f"{evidence.passes} vehicles fit the order {order}; {direction}")
    text = f"nodes are swapped: {evidence.passes} vehicles fit the order {order} (or its mirror image)"
    return Finding("site", "order", FAIL, f"{text}; move them, or correct x_m and flash the head")
