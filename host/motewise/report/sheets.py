"""The report's data, with a row for each period or vehicle, and its CSV files. What is not known is empty, never 0."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from motewise._common import kinds
from motewise._common.output import spreadsheet_text
from motewise.report.bins import UNKNOWN, Bins
from motewise.report.figures import PERIODS, speed_bin
from motewise.report.survey import Survey

TEXT, TIME, EXACT_TIME = "text", "s", "ms"  # any other form is a number's format
COUNT_SHEETS = ("15min", "hourly", "daily", "speeds")  # every road has these
_COUNT, _SHARE, _DECIMAL = ".0f", "g", ".1f"
_WHEN = {"site": TEXT, "start": TIME, "end": TIME}
_STATE = {"direction": TEXT, "status": TEXT, "coverage": _SHARE, "unreliable": _SHARE, "total": _COUNT}
_UNDATED = {"undated_run": _COUNT, "elapsed_s": _COUNT}
_QUALITY = {"nodes_up": _SHARE, "cause": TEXT, "excluded": _COUNT}
_SPEED_STEP = 5
_CHUNK = 8192

Columns = dict[str, np.ndarray]


class Sheet(NamedTuple):
    """`chunks` can be read once. A column that a chunk lacks is empty, as is NaN; times are in UTC milliseconds."""

    name: str  # the CSV file's ending
    title: str  # in the workbook
    forms: dict[str, str]  # of each column
    chunks: Iterable[tuple[Survey, Columns]]
    kind: str = kinds.COUNTS  # of file that its CSV may replace


def sheets(surveys: Sequence[Survey], passes: bool) -> list[Sheet]:
    roads = [survey for survey in surveys if survey.is_road]
    if not roads:
        return []
    found = [
        _count_sheet("15min", "15 minutes", roads, "quarters"),
        _count_sheet("hourly", "Hourly", roads, "hours"),
        _count_sheet("daily", "Daily", roads, "days"),
    ]
    if any(survey.comparison for survey in roads):
        found.append(_hand_count_sheet(roads))
    return [*found, _speed_sheet(roads), *([_pass_sheet(roads)] if passes else [])]


def _unit(survey: Survey) -> str:
    return "mph" if survey.options.mph else "kmh"


def _speed_forms(survey: Survey) -> dict[str, str]:
    return {"speeds_measured": _COUNT, f"mean_{_unit(survey)}": _DECIMAL, "over_limit": _COUNT}


def _when(survey: Survey, starts_ms: np.ndarray, ends_ms: np.ndarray) -> Columns:
    if survey.run:
        return {"undated_run": np.array(survey.run_number), "elapsed_s": starts_ms // 1000}
    return {"start": starts_ms, "end": ends_ms}


def _bin_columns(survey: Survey, bins: Bins) -> Columns:
    """Each can be broadcast to [bin, direction]."""
    unit, per_kmh = _unit(survey), survey.options.per_kmh
    known = bins.direction_status != "missing"
    judged = _speeds_known(survey, bins) & bool(survey.limit_kmh)
    by_bin = _when(survey, bins.edges_ms[:-1], bins.edges_ms[1:]) | {
        # Coverage is rounded down, and the unreliable share up.
        "coverage": bins.observed_ms * 10_000 // bins.length_ms / 10_000,
        "unreliable": -(-bins.unreliable_ms * 10_000 // bins.length_ms) / 10_000,
        "nodes_up": np.floor(100 * bins.nodes_up + 1e-6) / 100,
        "cause": bins.causes,
        "excluded": 1 - survey.calendar_of(bins).kept,
    }
    return {name: values[..., None] for name, values in by_bin.items()} | {
        "direction": np.array(survey.directions, object),
        "status": bins.direction_status,
        "total": bins.by_direction,
        f"v85_{unit}": bins.v85_kmh[:, :-1] * per_kmh,
        f"mean_{unit}": bins.mean_kmh[:, :-1] * per_kmh,
        "speeds_measured": np.where(known, bins.measured[:, :-1], np.nan),
        "over_limit": np.where(judged, bins.over_limit[:, :-1], np.nan),
    }


def _in_chunks(survey: Survey, columns: Columns) -> Iterator[tuple[Survey, Columns]]:
    full = np.broadcast_arrays(np.array(survey.site.name, object), *columns.values())
    for first in range(0, len(full[0]), _CHUNK):
        parts = (values[first : first + _CHUNK].ravel() for values in full)
        yield survey, dict(zip(["site", *columns], parts, strict=True))


def _count_sheet(name: str, title: str, surveys: Sequence[Survey], period: str) -> Sheet:
    """A row for each site, period and direction, with a column for each class."""
    after = {f"v85_{_unit(surveys[0])}": _DECIMAL} | _UNDATED | _speed_forms(surveys[0]) | _QUALITY
    totals = {f"total_{hours}h": span for hours, span in PERIODS.items() if hours < 24 and period == "days"}
    after |= dict.fromkeys(totals, _COUNT)
    classes = sorted({each: None for survey in surveys for each in survey.classes}, key=UNKNOWN.__eq__)
    titles = {each: f"{each} (class)" if each in _WHEN | _STATE | after else each for each in classes}

    def chunks() -> Iterator[tuple[Survey, Columns]]:
        for survey in surveys:
            bins: Bins = getattr(survey, period)
            columns = _bin_columns(survey, bins)
            for at, each in enumerate(survey.classes):
                columns[titles[each]] = np.where(np.isnan(bins.by_direction), np.nan, bins.counts[:, :, at])
            for column, span in totals.items() if survey.clock.dated else ():
                grid = survey.hour_grid.between(*span)
                columns[column] = np.where(grid.partial, np.nan, grid.counts)[:, :-1]
            yield from _in_chunks(survey, columns)

    return Sheet(name, title, _WHEN | _STATE | dict.fromkeys(titles.values(), _COUNT) | after, chunks())


def _speed_sheet(surveys: Sequence[Survey]) -> Sheet:
    """A row for each site, hour and direction, with a column for each bin of speed."""
    unit = _unit(surveys[0])
    top = 100 if surveys[0].options.mph else 160
    titles = [*(f"{unit}_{low}_{low + _SPEED_STEP}" for low in range(0, top, _SPEED_STEP)), f"{unit}_{top}_up"]

    def chunks() -> Iterator[tuple[Survey, Columns]]:
        for survey in surveys:
            traffic, hours = survey.traffic, survey.hours
            inside, _, group = traffic.grouped(hours.edges_ms)
            speeds = traffic.speed_dkmh[inside]
            which = speed_bin(speeds, survey.options.per_kmh, _SPEED_STEP).clip(max=len(titles) - 1)
            shape = len(hours), len(survey.directions), len(titles)
            counts = np.bincount((group * len(titles) + which)[speeds > 0], minlength=int(np.prod(shape)))
            binned = np.where(_speeds_known(survey, hours)[..., None], counts.reshape(shape), np.nan)
            yield from _in_chunks(
                survey, _bin_columns(survey, hours) | dict(zip(titles, np.moveaxis(binned, 2, 0), strict=True))
            )

    figures = _speed_forms(surveys[0]) | {f"v85_{unit}": _DECIMAL} | dict.fromkeys(titles, _COUNT)
    return Sheet("speeds", "Speed bins", _WHEN | _STATE | figures | _QUALITY | _UNDATED, chunks())


def _speeds_known(survey: Survey, bins: Bins) -> np.ndarray:
    """[bin, direction]: some speed was measured, or would have been had a vehicle passed."""
    empty = (bins.by_direction == 0) & bins.complete[:, None] & bool(survey.traffic.speed_dkmh.any())
    return (bins.measured[:, :-1] > 0) | empty


def _pass_sheet(surveys: Sequence[Survey]) -> Sheet:
    speed = f"speed_{_unit(surveys[0])}"

    def chunks() -> Iterator[tuple[Survey, Columns]]:
        for survey in surveys:
            traffic = survey.traffic
            for first in range(0, len(traffic.time_ms), _CHUNK):
                part = slice(first, first + _CHUNK)
                times_ms, speeds = traffic.time_ms[part], traffic.speed_dkmh[part]
                days = np.searchsorted(survey.days.edges_ms, times_ms, "right") - 1
                columns = {
                    "direction": np.array(survey.directions, object)[traffic.direction_index[part]],
                    "class": np.array(survey.classes, object)[traffic.class_index[part]],
                    speed: np.where(speeds, speeds / 10 * survey.options.per_kmh, np.nan),
                    "nodes_up": traffic.nodes_up_at(times_ms),
                    "cause": traffic.causes_at(times_ms),
                    "excluded": 1 - survey.day_calendar.kept[days],
                }
                undated = {"undated_run": np.array(survey.run_number), "elapsed_s": times_ms / 1000}
                yield from _in_chunks(survey, columns | (undated if survey.run else {"time": times_ms}))

    forms = {"site": TEXT, "time": EXACT_TIME, "direction": TEXT, "class": TEXT, speed: _DECIMAL}
    return Sheet("passes", "Vehicles", forms | _QUALITY | _UNDATED | {"elapsed_s": ".3f"}, chunks(), kinds.VEHICLES)


def _hand_count_sheet(surveys: Sequence[Survey]) -> Sheet:
    def chunks() -> Iterator[tuple[Survey, Columns]]:
        for survey in surveys:
            if intervals := survey.comparison and survey.comparison.intervals:
                columns = {
                    "status": [each.status for each in intervals],
                    "coverage": [int(each.coverage * 10_000) / 10_000 for each in intervals],
                    "by_hand": [each.pair.by_hand for each in intervals],
                    "counted": [np.nan if each.status == "missing" else each.pair.counted for each in intervals],
                    "geh": [each.pair.geh if each.status == "complete" else np.nan for each in intervals],
                }
                when = _when(survey, *np.array([each[:2] for each in intervals]).T)
                yield from _in_chunks(survey, when | {name: np.array(values) for name, values in columns.items()})

    figures = {"status": TEXT, "coverage": _SHARE, "by_hand": _COUNT, "counted": _COUNT, "geh": ".2f"}
    return Sheet("against", "Hand count", _WHEN | figures | _UNDATED, chunks(), kinds.COMPARISON)


def _line(cells: Iterable[str]) -> str:
    text = io.StringIO()
    # With both characters as the line's end, either one in a name is quoted.
    csv.writer(text, lineterminator="\r\n").writerow(map(spreadsheet_text, cells))
    return text.getvalue()[:-2]


def _texts(survey: Survey, values: np.ndarray, form: str) -> list[str]:
    """Formats each distinct value once."""
    if form == TEXT:
        cells = {text: text and _line([text]) for text in set(values.tolist())}
        return list(map(cells.__getitem__, values.tolist()))
    distinct, which = np.unique(values, return_inverse=True)
    if form in (TIME, EXACT_TIME):
        texts = survey.clock.iso(distinct, "s" if form == TIME else "ms")
    else:
        texts = ["" if value != value else format(value, form) for value in distinct.tolist()]
    return np.array(texts, object)[which].tolist()


def write_csv(path: Path, sheet: Sheet) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # the byte-order mark makes Excel read it as UTF-8
        file.write(_line(sheet.forms) + "\n")
        for survey, columns in sheet.chunks:
            empty = [""] * len(columns["site"])
            texts = [
                _texts(survey, columns[name], form) if name in columns else empty for name, form in sheet.forms.items()
            ]
            file.write("\n".join(map(",".join, zip(*texts, strict=True))) + "\n")
