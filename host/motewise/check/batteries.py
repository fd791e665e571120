"""What batteries a count needs. Modelled, and on the safe side: no road node is assumed to sleep."""

import math
from pathlib import Path

from motewise.boards.energy import REPLY_MS, Usage, battery_days
from motewise.check.findings import OK, WARN, Finding, board_name
from motewise.errors import MotewiseError
from motewise.sensors import RadioLoad
from motewise.site import Site
from motewise_core.radio import wire

VEHICLES_PER_DAY = 15_000
JOURNAL_DAYS = 14  # at that traffic
_MARGIN = 1.25  # for cold, age, and the charge left when the voltage gets too low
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
    from motewise.boards import load_board

    if not 0 < days <= _MAX_DAYS:
        raise MotewiseError(f"--days is {days:g}; give more than 0 and at most {_MAX_DAYS}")
    head_ma = load_board(site.head.board, folder).currents.listen_ma
    findings = [_finding(0, site.head.battery_mah, head_ma, days)]
    for node in site.nodes:
        usage = _day(site.sensor.radio_load(site, node, vehicles_per_day))
        findings.append(
            _finding(node.id, node.battery_mah, usage.mean_ma(load_board(node.board, folder).currents), days)
        )
    journal_days = JOURNAL_DAYS * (VEHICLES_PER_DAY + _OVERHEAD_VEHICLES) / (vehicles_per_day + _OVERHEAD_VEHICLES)
    if journal_bytes := site.sensor.radio_load(site, site.nodes[0], vehicles_per_day).journal_bytes:
        journal_days = _JOURNAL_BYTES / (journal_bytes + _PASS_BYTES * _OVERHEAD_VEHICLES)
    if days > journal_days:
        lasts = f"{journal_days:.0f} days" if journal_days >= 2 else f"{24 * journal_days:.0f} hours"
        text = f"holds about {lasts} of this traffic; run `motewise monitor --once` at least that often"
        findings.append(Finding("head", "journal", WARN, text))
    return findings


def _day(load: RadioLoad) -> Usage:
    replies = _DAY_MS // wire.REPLY_AFTER_MS
    if load.always_listens:
        return Usage(_DAY_MS, listening_ms=_DAY_MS)
    sends = _DAY_MS // load.period_ms if load.period_ms else load.event_sends + _DAY_MS // wire.HEARTBEAT_MS
    asleep_ms = round(_DAY_MS * (1 - load.awake_share))
    return Usage(_DAY_MS, asleep_ms, replies * REPLY_MS, sends, sends // _SENDS_PER_UNANSWERED)


def _finding(node_id: int, battery_mah: float, mean_ma: float, days: float) -> Finding:
    needed_mah = 100 * math.ceil(mean_ma * 24 * days * _MARGIN / 100)
    lasts = battery_days(battery_mah / _MARGIN, mean_ma)
    text = (
        f"{days:g} days at up to {mean_ma:.0f} mA need {needed_mah} mAh; its {battery_mah:g} mAh give {lasts:.1f} days"
    )
    return Finding(board_name(node_id), "battery", OK if lasts >= days else WARN, text + " (modelled)")
