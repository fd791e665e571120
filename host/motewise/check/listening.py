"""Listens to a cluster for as long as it takes to judge it."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from motewise.boards.faults import not_measured
from motewise.check.batteries import VEHICLES_PER_DAY, battery_findings
from motewise.check.findings import (
    FAIL,
    MIN_SLICES,
    STEADY_NOISE_SLICES,
    Finding,
    NodeSamples,
    board_name,
    broadband_dbfs,
    head_findings,
    node_findings,
    order_finding,
)
from motewise.check.order import OrderEvidence, can_judge, judge_order
from motewise.check.pairs import HISS_S, examine_heard, pair_findings
from motewise.check.wifi import is_starting
from motewise.cluster.classes import for_classes
from motewise.errors import MotewiseError
from motewise.link import Clock, NodeStatus, connect
from motewise.link.stream import JOIN_S, Stream, streaming
from motewise.recording.levels import band_count, column_count
from motewise.sensors import SENSORS
from motewise.sensors.microphone import Levels, Sighted
from motewise.site import Node, Site
from motewise_core.model import Model
from motewise_core.radio import wire

if TYPE_CHECKING:
    from motewise.pair.findings import PairFindings

_MAX_SIGHTINGS = 200
_MAX_SLICES = 5000
_SAME_S = 0.4  # a pair sights each vehicle twice
_EXAMINE_MS = 10_000
_REACH_MS = 4000  # for the user to get to the bar


def check(
    site: Site,
    port: str | None = None,
    *,
    model: Model | None = None,
    days: float | None = None,
    vehicles_per_day: int = VEHICLES_PER_DAY,
    wait_s: float = 120,
    hiss: int | None = None,
    folder: str | Path = ".",
    stop: threading.Event | None = None,
    say: Callable[[str], None] = lambda text: None,
    clock: Clock = time,
) -> list[Finding]:
    """Test the head and every node, and set the head's time. Counting goes on meanwhile.

    It waits for the nodes, then up to `wait_s` for enough vehicles to show their order; `stop` cuts both short.
    `hiss` is the id of a node with two microphones, at one end of which the user is asked to hiss.
    """
    if hiss is not None and not site.node(hiss).pair_m:
        raise MotewiseError(f"--hiss tests a pair of microphones, and node {hiss} has no pair_m; leave it out")
    batteries = [] if days is None else battery_findings(site, days, vehicles_per_day, folder)
    stop = stop or threading.Event()
    with connect(port, clock) as link, streaming(link) as stream:
        soundless = {node.id for node in site.nodes if not SENSORS[node.sensor].streams_levels}
        listens = {node.id: bool(link.description.signal) and node.id not in soundless for node in link.latest.nodes}
        heard = {node_id: NodeSamples() for node_id in listens}
        say("Waiting for the nodes, which can take four minutes if one is asleep. Ctrl-C judges what is known by then.")
        while not stop.is_set() and stream.now_ms < 1000 * JOIN_S:
            _listen(stream, heard)
            if is_starting(link.latest.flags, link.latest.uptime_s):
                continue
            if all(_has_enough(node, heard[node.id], listens[node.id]) for node in link.latest.nodes):
                break
        x_m = {node: x_cm / 100 for node, x_cm, _ in link.description.layout["nodes"] if heard[node].levels_dbfs}
        x_m = {node.id: x_m[node.id] for node in link.latest.nodes if node.id in x_m and node.up}
        pairs = [node for node in site.nodes if node.pair_m and node.id in x_m]
        sides = {
            node.id: _await_hiss(site, node, stream, heard, stop, say)
            for node in pairs
            if node.id == hiss and heard[node.id].rows
        }
        deadline_ms = stream.now_ms + 1000 * wait_s
        evidence = _await_order(stream, heard, x_m, wait_s, stop, say) if can_judge(x_m) else None
        examined = _await_sweeps([node for node in pairs if heard[node.id].rows], stream, heard, deadline_ms, stop, say)
    findings = list(head_findings(site, link, for_classes(model, site.classes).identity() if model else None))
    for node in link.latest.nodes:
        findings += node_findings(link, node, heard, listens[node.id], node.id == site.head.node)
    flags = {node.id: node.flags for node in link.latest.nodes}
    for place in pairs:
        if place.id in examined:
            findings += pair_findings(site, place, flags[place.id], examined[place.id], heard, sides.get(place.id))
        else:
            findings.append(
                Finding(board_name(place.id), "pair", FAIL, "it was flashed without pair_m; flash it again")
            )
    boards = list(dict.fromkeys(finding.board for finding in findings + batteries))
    findings = sorted(findings + batteries, key=lambda finding: boards.index(finding.board))
    nodes = link.latest.nodes
    if lacking := not_measured(sum(node.up for node in nodes), len(nodes), site.is_road):
        findings.append(Finding("site", "nodes", FAIL, lacking))
    return findings + ([order_finding(site, evidence)] if site.sensor.streams_levels and len(site.nodes) > 1 else [])


def _has_enough(node: NodeStatus, heard: NodeSamples, listens: bool) -> bool:
    if node.silent_s is None or node.condition == "silent":
        return False
    enough = STEADY_NOISE_SLICES if heard.is_loud_and_steady else MIN_SLICES
    return not listens or bool(node.flags & wire.FLAG_DEAD_INPUT) or len(heard.slice_ends_ms) >= enough


def _listen(stream: Stream, heard: dict[int, NodeSamples]) -> bool:
    """True if a node sighted a vehicle."""
    sighted, signal = False, stream.link.description.signal
    for time_ms, item in stream.poll():
        if not isinstance(item, Levels | Sighted):
            continue
        own = heard[item.node]
        if isinstance(item, Levels):
            if signal and len(own.slice_ends_ms) < _MAX_SLICES:
                own.slice_ends_ms.append(time_ms)
                own.levels_dbfs.append(broadband_dbfs(item.levels_q4[: band_count(signal)]))
                if len(item.levels_q4) >= column_count(signal, True):
                    own.rows.append(item.levels_q4[: column_count(signal, True)])
        elif item.odds_q4 > 0 and all(abs(time_ms / 1000 - other_s) > _SAME_S for other_s in own.sightings_s[-4:]):
            own.sightings_s = [*own.sightings_s[-_MAX_SIGHTINGS:], time_ms / 1000]
            sighted = True
    for node in stream.link.latest.nodes:
        if heard[node.id].first is None and node.silent_s is not None:
            heard[node.id].first = node
    return sighted


def _await_order(
    stream: Stream,
    heard: dict[int, NodeSamples],
    x_m: dict[int, float],
    wait_s: float,
    stop: threading.Event,
    say: Callable[[str], None],
) -> OrderEvidence:
    def judge() -> OrderEvidence:
        return judge_order(x_m, {node: heard[node].sightings_s for node in x_m})

    evidence, deadline_ms = judge(), stream.now_ms + 1000 * wait_s
    if evidence.order is None and wait_s and not stop.is_set():
        say(f"Waiting up to {wait_s:g} s for a few vehicles, to check the nodes' order.")
    while evidence.order is None and stream.now_ms < deadline_ms and not stop.is_set():
        if _listen(stream, heard):
            evidence = judge()
    return evidence


def _listen_until(stream: Stream, heard: dict[int, NodeSamples], until_ms: float, stop: threading.Event) -> None:
    while stream.now_ms < until_ms and not stop.is_set():
        _listen(stream, heard)


def _await_hiss(
    site: Site,
    node: Node,
    stream: Stream,
    heard: dict[int, NodeSamples],
    stop: threading.Event,
    say: Callable[[str], None],
) -> int:
    """The side from which it came, as `PairFindings.side`."""
    end = f"the end of node {node.id}'s bar that {site.directions[0]!r} traffic passes first"
    say(f"For the next {HISS_S + _REACH_MS // 1000} s, hiss or crumple paper half a metre beyond {end}.")
    since_ms, signal = stream.now_ms + _REACH_MS, stream.link.description.signal
    _listen_until(stream, heard, since_ms + 1000 * HISS_S, stop)
    say("That will do.")
    assert signal
    return examine_heard(node, heard[node.id], signal, since_ms).side


def _await_sweeps(
    pairs: list[Node],
    stream: Stream,
    heard: dict[int, NodeSamples],
    deadline_ms: float,
    stop: threading.Event,
    say: Callable[[str], None],
) -> dict[int, "PairFindings"]:
    """Until each pair's spacing is known."""
    signal, is_told = stream.link.description.signal, False
    while signal:
        examined = {node.id: examine_heard(node, heard[node.id], signal) for node in pairs}
        is_known = all(found.spacing_m or found.dead_channel is not None for found in examined.values())
        if is_known or stream.now_ms >= deadline_ms or stop.is_set():
            return examined
        if not is_told:
            say(f"Waiting up to {(deadline_ms - stream.now_ms) / 1000:.0f} s for a few vehicles, to check pair_m.")
        is_told = True
        _listen_until(stream, heard, min(deadline_ms, stream.now_ms + _EXAMINE_MS), stop)
    return {}
