"""What batteries a count needs. Modelled, as in `replay` and the report, with naps that follow from the traffic."""

import math
from functools import partial
from pathlib import Path

from motewise.boards.energy import Usage, as_run, battery_days, head_work_ms, reply_ms
from motewise.check.findings import OK, WARN, Finding, board_name
from motewise.cluster.methods import only_sights
from motewise.errors import MotewiseError
from motewise.sensors import SENSORS
from motewise.site import Node, Site
from motewise_core.radio import wire
from motewise_core.radio.windows import GUARD_MS

VEHICLES_PER_DAY = 15_000
JOURNAL_DAYS = 14  # at that traffic
_EMPTY_NAP_SHARE = 0.72
_WAKEFUL_VEHICLES = 11_000  # a day; that share falls in a line to none here
_DAY_MS = 86_400_000
_OVERHEAD_VEHICLES = 3000  # coverage and health take as much of the journal as this many vehicles a day
_PASS_BYTES = 6
_JOURNAL_BYTES = JOURNAL_DAYS * (VEHICLES_PER_DAY + _OVERHEAD_VEHICLES) * _PASS_BYTES
_SENDS_PER_UNANSWERED = 20  # assumed
_MAX_DAYS = 3660


def battery_findings(
    site: Site, days: float, vehicles_per_day: int = VEHICLES_PER_DAY, folder: str | Path = "."
) -> list[Finding]:
    """Needs no hardware. `folder` is where the site's own board profiles are."""
    if not 0 < days <= _MAX_DAYS:
        raise MotewiseError(f"--days is {days:g}; give more than 0 and at most {_MAX_DAYS}")
    findings = [
        _finding(node_id, (site.node(node_id) if node_id else site.head).battery_mah, mean_ma, most_ma, days)
        for node_id, (mean_ma, most_ma) in expected_ma(site, vehicles_per_day, folder).items()
    ]
    if site.head.power == "battery" and not only_sights(site):
        text = "the head listens all the time, since only microphones under policy thrifty can wait for its windows"
        findings.append(Finding("head", "power", WARN, text))
    journal_days = JOURNAL_DAYS * (VEHICLES_PER_DAY + _OVERHEAD_VEHICLES) / (vehicles_per_day + _OVERHEAD_VEHICLES)
    if journal_bytes := site.sensor.radio_load(site, site.nodes[0], vehicles_per_day).journal_bytes:
        journal_days = _JOURNAL_BYTES / (journal_bytes + _PASS_BYTES * _OVERHEAD_VEHICLES)
    if days > journal_days:
        lasts = f"{journal_days:.0f} days" if journal_days >= 2 else f"{24 * journal_days:.0f} hours"
        text = f"holds about {lasts} of this traffic; run `motewise monitor --once` at least that often"
        findings.append(Finding("head", "journal", WARN, text))
    return findings


def expected_ma(site: Site, vehicles_per_day: int, folder: str | Path = ".") -> dict[int, tuple[float, float]]:
    """Each board's mean current with naps, and with none. The head's board is 0."""
    from motewise.boards import load_board

    has_windows = site.head.power == "battery" and only_sights(site)
    found = {}
    for node in [None, *(node for node in site.nodes if node.id != site.head.node)]:
        day = partial(_node_day, site, node) if node else partial(_head_day, site)
        sensing = node or (site.head.node and site.node(site.head.node))
        is_slow = only_sights(site) if node else has_windows
        currents = as_run(
            load_board((node or site.head).board, folder).currents, is_slow, bool(sensing and sensing.pair_m)
        )
        found[node.id if node else 0] = (
            day(vehicles_per_day, has_windows, _nap_share(vehicles_per_day)).mean_ma(currents),
            day(vehicles_per_day, has_windows, 0).mean_ma(currents),
        )
    return found


def _nap_share(vehicles_per_day: int) -> float:
    """Of a node's time, on a street with no other noise. At the low side of replays of validation scenes."""
    return _EMPTY_NAP_SHARE * max(1 - vehicles_per_day / _WAKEFUL_VEHICLES, 0)


def _node_day(site: Site, node: Node, vehicles_per_day: int, has_windows: bool, nap_share: float) -> Usage:
    load = SENSORS[node.sensor].radio_load(site, node, vehicles_per_day)
    replies = _DAY_MS // wire.REPLY_AFTER_MS
    if load.always_listens:
        return Usage(_DAY_MS, listening_ms=_DAY_MS)
    sends = _DAY_MS // load.period_ms if load.period_ms else load.event_sends + _DAY_MS // wire.HEARTBEAT_MS
    listening_ms = replies * reply_ms(has_windows)
    asleep_share = 1 - load.awake_share
    if only_sights(site):
        asleep_share, listening_ms = nap_share, listening_ms + load.event_sends * wire.OFFER_WAIT_MS
    return Usage(_DAY_MS, round(_DAY_MS * asleep_share), listening_ms, sends, sends // _SENDS_PER_UNANSWERED)


def _head_day(site: Site, vehicles_per_day: int, has_windows: bool, nap_share: float) -> Usage:
    if site.is_one_box and not site.wifi:
        return Usage(_DAY_MS, round(_DAY_MS * nap_share) * has_windows)
    if not has_windows:
        return Usage(_DAY_MS, listening_ms=_DAY_MS)
    windows = _DAY_MS // wire.WINDOW_PERIOD_MS
    replies = len(site.nodes) * _DAY_MS // wire.HEARTBEAT_MS
    listening_ms = windows * (wire.WINDOW_MS + 2 * GUARD_MS) + replies * reply_ms(True)
    free_ms = max(0, _DAY_MS - listening_ms - head_work_ms(windows, len(site.nodes) * vehicles_per_day))
    return Usage(_DAY_MS, round(free_ms * (1 if site.head.node is None else nap_share)), listening_ms, windows)


def _finding(node_id: int, battery_mah: float, mean_ma: float, most_ma: float, days: float) -> Finding:
    needed_mah = 100 * math.ceil(days / battery_days(100, mean_ma))
    lasts = battery_days(battery_mah, mean_ma)
    text = f"{days:g} days at {mean_ma:.0f} mA need {needed_mah} mAh; its {battery_mah:g} mAh give {lasts:.1f} days"
    noise = f"; noise that stops every nap makes it {most_ma:.0f} mA" if most_ma > mean_ma else ""
    return Finding(board_name(node_id), "battery", OK if lasts >= days else WARN, f"{text} (modelled{noise})")
