"""Figures as the page and the terminal write them."""

import math
import re

from motewise.report.clock import duration
from motewise.report.survey import Options, Survey

NOTHING = "–"
AT_LEAST = "≥\u202f"


def number(value: float | None, places: int = 0) -> str:
    return NOTHING if value is None or value != value else f"{value:,.{places}f}"


def percent(share: float | None, places: int = 0) -> str:
    return NOTHING if share is None else f"{share:.{places}%}"


def coverage(share: float, complete: bool) -> str:
    """Never rounded up to all, nor down to none."""
    if complete or share <= 0:
        return "100%" if complete else "0%"
    tenths = min(999, math.floor(1000 * share + 1e-9))
    return "<1%" if tenths < 10 else f"{tenths / 10:.1f}%" if tenths >= 990 else f"{tenths // 10}%"


def observed(survey: Survey) -> str:
    return coverage(
        survey.observed_ms / (survey.end_ms - survey.start_ms), bool(survey.observed_ms and not survey.outages)
    )


def one_line(text: str) -> str:
    """For a terminal: names in a collected log were never checked by a site file."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def summary_line(survey: Survey, options: Options) -> str:
    parts = [f"{duration(survey.observed_ms)} observed ({observed(survey)})"]
    if not survey.is_road:
        parts.append(f"{sum(use.volume_l for use in survey.water):,.1f} litres")
    elif survey.total or survey.observed_ms:
        parts.insert(0, f"{survey.total:,} vehicles")
    if peak := survey.peak():
        parts.append(f"peak hour {peak.vehicles:,}")
    if speeds := survey.speeds:
        parts.append(f"V85 {speeds.v85_kmh * options.per_kmh:.1f} {options.speed_unit}")
    if survey.comparison and (total := survey.comparison.total):
        error = "" if total.error is None else f" ({total.error:+.1%})"
        parts.append(f"{total.counted:,} against {total.by_hand:,} by hand{error}")
    return f"{one_line(survey.title)}: {', '.join(parts)}."
