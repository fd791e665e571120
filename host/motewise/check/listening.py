"""Listens to a cluster for as long as it takes to judge it."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from motewise.boards.faults import not_measured
from motewise.check.batteries import VEHICLES_PER_DAY, battery_findings
from motewise.check.findings import (
    FAIL,
    MIN_SLICES,
    STEADY_NOISE_SLICES,
    Finding,
    NodeSamples,
    broadband_dbfs,
    head_findings,
    node_findings,
    order_finding,
)
from motewise.check.order import OrderEvidence, can_judge, judge_order
from motewise.cluster.classes import for_classes
from motewise.link import Clock, NodeStatus, connect
from motewise.link.stream import JOIN_S, Stream, streaming
from motewise.sensors import SENSORS
from motewise.sensors.microphone import Levels, Sighted
from motewise.site import Site
from motewise_core.model import Model
from motewise_core.radio import wire

_MAX_SIGHTINGS = 200
_MAX_SLICES = 5000


def check(
    site: Site,
    port: str | None = None,
    *,
    model: Model | None = None,
    days: float | None = None,
    vehicles_per_day: int = VEHICLES_PER_DAY,
    wait_s: float = 120,
    folder: str | Path = ".",
    stop: threading.Event | None = None,
    say: Callable[[str], None] = lambda text: None,
    clock: Clock = time,
) -> list[Finding]:
    """Test the head and every node, and set the head's time. Counting goes on meanwhile.

    It waits for the nodes, then up to `wait_s` for enough vehicles to show their order; `stop` cuts both short.
    """
    batteries = [] if days is None else battery_findings(site, days, vehicles_per_day, folder)
    stop = stop or threading.Event()
    with connect(port, clock) as link, streaming(link) as stream:
        soundless = {node.id for node in site.nodes if not SENSORS[node.sensor].streams_levels}
        listens = {node.id: bool(link.description.signal) and node.id not in soundless for node in link.latest.nodes}
        heard = {node_id: NodeSamples() for node_id in listens}
        say("Waiting for the nodes, which can take two minutes. Ctrl-C judges what is known by then.")
        while not stop.is_set() and stream.now_ms < 1000 * JOIN_S:
            _listen(stream, heard)
            if all(_has_enough(node, heard[node.id], listens[node.id]) for node in link.latest.nodes):
                break
        x_m = {node: x_cm / 100 for node, x_cm, _ in link.description.layout["nodes"] if heard[node].levels_dbfs}
        x_m = {node.id: x_m[node.id] for node in link.latest.nodes if node.id in x_m and node.up}
        evidence = _await_order(stream, heard, x_m, wait_s, stop, say) if can_judge(x_m) else None
    findings = list(head_findings(site, link, for_classes(model, site.classes).identity() if model else None))
    for node in link.latest.nodes:
        findings += node_findings(link, node, heard, listens[node.id])
    boards = list(dict.fromkeys(finding.board for finding in findings + batteries))
    findings = sorted(findings + batteries, key=lambda finding: boards.index(finding.board))
    nodes = link.latest.nodes
    if lacking := not_measured(sum(node.up for node in nodes), len(nodes), site.is_road):
        findings.append(Finding("site", "nodes", FAIL, lacking))
    return findings + ([order_finding(site, evidence)] if site.sensor.streams_levels else [])


def _has_enough(node: NodeStatus, heard: NodeSamples, listens: bool) -> bool:
    if node.silent_s is None or node.condition == "silent":
        return False
    enough = STEADY_NOISE_SLICES if heard.is_loud_and_steady else MIN_SLICES
    return not listens or bool(node.flags & wire.FLAG_DEAD_INPUT) or len(heard.slice_ends_ms) >= enough


def _listen(stream: Stream, heard: dict[int, NodeSamples]) -> bool:
    """True if a node sighted a vehicle."""
    sighted = False
    for time_ms, item in stream.poll():
        if not isinstance(item, Levels | Sighted):
            continue
        own = heard[item.node]
        if isinstance(item, Levels):
            if len(own.slice_ends_ms) < _MAX_SLICES:
                own.slice_ends_ms.append(time_ms)
                own.levels_dbfs.append(broadband_dbfs(item.levels_q4))
        elif item.odds_q4 > 0:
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
