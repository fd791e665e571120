"""The report's CSV files. A cell with nothing known is empty, never 0."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from motewise._common.output import spreadsheet_text
from motewise.report.bins import UNKNOWN, Bins
from motewise.report.survey import Options, Survey

PERIODS = {"15min": "quarters", "hourly": "hours", "daily": "days"}
_WHEN = ["site", "start", "end"]
_UNDATED = ["undated_run", "elapsed_s"]
_CHUNK = 8192


def _line(cells: Iterable[object]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\r\n").writerow(cells)  # with both, either one in a name is quoted
    return text.getvalue()[:-2]


def _cell(text: str) -> str:
    return _line([spreadsheet_text(text)])


def _write(path: Path, header: Sequence[str], chunks: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # the byte-order mark makes Excel read it as UTF-8
        file.write(_line(map(spreadsheet_text, header)) + "\n")
        file.writelines(chunks)


def write_counts(path: Path, surveys: Sequence[Survey], period: str, options: Options) -> None:
    """A row for each site, period and direction, with a column for each class."""
    classes = sorted({name: None for survey in surveys for name in survey.classes}, key=UNKNOWN.__eq__)
    before = [*_WHEN, "direction", "status", "coverage", "unreliable", "total"]
    after = ["v85_mph" if options.mph else "v85_kmh", *_UNDATED]
    titles = [f"{name} (class)" if name in before + after else name for name in classes]
    chunks = (
        chunk
        for survey in surveys
        for chunk in _count_rows(survey, getattr(survey, PERIODS[period]), classes, options.per_kmh)
    )
    _write(path, [*before, *titles, *after], chunks)


def _times(survey: Survey, edges_ms: np.ndarray) -> tuple[list[str], list[str]]:
    """The cells before and after the figures of each period."""
    site = _cell(survey.site.name)
    if survey.run:
        return [f"{site},,"] * (len(edges_ms) - 1), [f"{survey.run_number},{ms // 1000}" for ms in edges_ms[:-1]]
    stamps = survey.clock.iso(edges_ms)
    return [f"{site},{start},{end}" for start, end in zip(stamps, stamps[1:], strict=False)], [","] * (len(stamps) - 1)


def _texts(values: np.ndarray, form: str) -> np.ndarray:
    """Formats each distinct value once. NaN is an empty cell."""
    distinct, which = np.unique(values, return_inverse=True)
    return np.array(["" if value != value else format(value, form) for value in distinct.tolist()], object)[
        which.reshape(values.shape)
    ]


def _count_rows(survey: Survey, bins: Bins, classes: list[str], per_kmh: float) -> Iterator[str]:
    directions = len(survey.directions)
    for first in range(0, len(bins), _CHUNK):
        part = slice(first, first + _CHUNK)
        before, after = _times(survey, bins.edges_ms[first : first + _CHUNK + 1])
        counts = np.where(bins.direction_status[part, :, None] == "missing", np.nan, bins.counts[part])
        cells = np.full((len(before), directions, len(classes) + 8), "", object)
        cells[:, :, 0] = np.array(before, object)[:, None]
        cells[:, :, 1] = [_cell(name) for name in survey.directions]
        cells[:, :, 2] = bins.direction_status[part]
        # Coverage is rounded down, and the unreliable share up.
        cells[:, :, 3] = _texts(bins.observed_ms[part] * 10_000 // bins.length_ms[part] / 10_000, "g")[:, None]
        cells[:, :, 4] = _texts(-(-bins.unreliable_ms[part] * 10_000 // bins.length_ms[part]) / 10_000, "g")[:, None]
        cells[:, :, 5] = _texts(counts.sum(axis=2), ".0f")
        cells[:, :, [6 + classes.index(name) for name in survey.classes]] = _texts(counts, ".0f")
        cells[:, :, -2] = _texts(bins.v85_kmh[part, :directions] * per_kmh, ".1f")
        cells[:, :, -1] = np.array(after, object)[:, None]
        yield "\n".join(map(",".join, cells.reshape(len(before) * directions, -1).tolist())) + "\n"


def write_comparison(path: Path, surveys: Sequence[Survey]) -> None:
    def rows() -> Iterator[str]:
        for survey in surveys:
            for each in survey.comparison.intervals if survey.comparison else ():
                (before,), (after,) = _times(survey, np.array(each[:2]))
                counted = "" if each.status == "missing" else each.pair.counted
                geh = f"{each.pair.geh:.2f}" if each.status == "complete" else ""
                coverage = int(each.coverage * 10_000) / 10_000
                yield f"{before},{each.status},{coverage:g},{each.pair.by_hand},{counted},{geh},{after}\n"

    _write(path, [*_WHEN, "status", "coverage", "by_hand", "counted", "geh", *_UNDATED], rows())
