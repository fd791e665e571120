"""The geometry of the page's charts. The template draws them: marks stretch with the page, and text does not."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from motewise.report import tables
from motewise.report.bins import UNKNOWN, Bins
from motewise.report.clock import DAY_MS, QUARTER_MS, QUARTERS_PER_DAY, Clock
from motewise.report.html import picture, ramp

HEIGHT = 1000  # in SVG units
BAR = 20  # the width of one bin, in SVG units
_MAX_TICKS = 12
_COLOURS = ("#22577a", "#e8872e", "#3aa6a0", "#8e5ea2", "#6a994e", "#b5838d", "#8d6e4a", "#5b8def")
_GREY = "#9aa5b1"
_DIRECTION_COLOURS = ("#3d405b", "#4fb3a9")
PROFILE_COLOURS = ("#e8872e", *_DIRECTION_COLOURS)
SPEED_COLOURS = ("#22577a", "#4fb3a9", "#c1365b")
_HEAT = ("#eef5f9", "#a5cbdd", "#4a94b8", "#22577a", "#0b2236")
_PARTIAL_RGBA = (242, 193, 78, 255)
_UNRELIABLE_RGBA = (193, 54, 91, 255)


@dataclass
class Chart:
    """x positions are percentages from the left, and y positions percentages from the top."""

    width: int
    y_ticks: list[tuple[float, str]]
    x_ticks: list[tuple[float, str]]
    fills: list[tuple[str, str]] = field(default_factory=list)  # colour and path
    lines: list[tuple[str, str]] = field(default_factory=list)
    legend: list[tuple[str, str]] = field(default_factory=list)  # colour and name
    bands: list[tuple[str, float, float]] = field(default_factory=list)  # state, left and width
    markers: list[tuple[float, str]] = field(default_factory=list)
    tips: list[str] = field(default_factory=list)  # one for each bin
    image: str = ""


def class_colours(names: Sequence[str]) -> list[str]:
    return [_GREY if name == UNKNOWN and at else _COLOURS[at % len(_COLOURS)] for at, name in enumerate(names)]


def direction_colours(names: Sequence[str]) -> list[str]:
    return [*_DIRECTION_COLOURS, _GREY][: len(names)]


def _scale(max_value: float, integer: bool = True) -> tuple[float, list[tuple[float, str]]]:
    """A round top for the axis, and its ticks."""
    min_step = max(max_value / 5, 1 if integer else 0.01)
    power = 10 ** math.floor(math.log10(min_step))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= min_step)
    steps = max(1, math.ceil(max_value / step))
    return steps * step, [(100 - 100 * at / steps, f"{at * step:,.10g}") for at in range(steps + 1)]


def _stacked(values: np.ndarray, names: Sequence[str], colours: Sequence[str]) -> Chart:
    top, y_ticks = _scale(float(values.sum(axis=1).max()))
    levels = HEIGHT - np.rint(np.cumsum(np.pad(values, ((0, 0), (1, 0))), axis=1) * HEIGHT / top).astype(int)
    gap = 0 if len(values) > 150 else 2 if len(values) > 8 else 4
    chart = Chart(BAR * len(values), y_ticks, [], legend=list(zip(colours, names, strict=True)))
    for layer, colour in enumerate(colours):
        bars = enumerate(levels[:, layer : layer + 2].tolist())
        path = "".join(
            f"M{BAR * at + gap} {low}V{high}h{BAR - 2 * gap}V{low}z" for at, (low, high) in bars if high < low
        )
        chart.fills.append((colour, path))
    return chart


def runs(flags: np.ndarray) -> Iterator[tuple[int, int]]:
    """The start and end of each run of True."""
    edges = np.flatnonzero(np.diff(flags.astype(np.int8), prepend=0, append=0)).tolist()
    return zip(edges[::2], edges[1::2], strict=True)


def volume_chart(bins: Bins, clock: Clock, classes: Sequence[str], labels: Sequence[str]) -> Chart:
    chart = _stacked(bins.counts.sum(axis=1), classes, class_colours(classes))
    chart.x_ticks = _time_ticks(bins, clock)
    states = {
        "complete": bins.complete & (bins.degraded_ms * 20 <= bins.length_ms),  # a node down for at most 5%
        "short": bins.complete & (bins.degraded_ms * 20 > bins.length_ms),
        "partial": bins.status == "partial",
        "missing": bins.status == "missing",
        "unreliable": bins.unreliable_ms > 0,
    }
    for state, flags in states.items():
        chart.bands += [
            (state, 100 * first / len(bins), 100 * (last - first) / len(bins)) for first, last in runs(flags)
        ]
    for at, label in enumerate(labels):
        count = tables.count(bins.totals[at], not bins.complete[at]).text
        seen = f"{count}, coverage {tables.coverage(bins.coverage[at], bins.unbroken[at]).text}"
        seen += f", unreliable: {bins.causes[at]}" if bins.causes[at] else ""
        chart.tips.append(f"{label}: {seen if bins.seen[at] else 'not observed'}")
    return chart


def _time_ticks(bins: Bins, clock: Clock) -> list[tuple[float, str]]:
    starts_ms = bins.edges_ms[:-1].tolist()
    times = list(map(clock.at, starts_ms))
    # Each unit of the calendar, as a running number at the bins that start one, with the steps that are round.
    units: list[tuple[dict[int, int], tuple[int, ...]]] = [
        ({at: when.toordinal() - 1 for at, when in enumerate(times)}, (1, 2, 7, 14)),
        ({at: when.month - 1 for at, when in enumerate(times) if when.day == 1}, (1, 2, 3, 6, 12)),
    ]
    if bins.length_ms[0] < DAY_MS // 2:
        minutes = {at: 1440 * when.toordinal() + 60 * when.hour + when.minute for at, when in enumerate(times)}
        units = [(minutes, (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880))]
    choices = ([at for at, value in unit.items() if value % step == 0] for unit, steps in units for step in steps)
    chosen = next((choice for choice in choices if len(choice) <= _MAX_TICKS), [0])

    def label(at: int) -> str:
        when = times[at]
        if not clock.dated:
            return clock.time(starts_ms[at])
        if bins.length_ms[0] < DAY_MS // 2 and (when.hour or when.minute):
            return f"{when:%H:%M}"
        if all(times[each].day == 1 for each in chosen) and len(chosen) > 1:
            return f"{when:%b %Y}" if when.month == 1 or at == chosen[0] else f"{when:%b}"
        return f"{when.day} {when:%b}"

    return [(100 * at / len(bins), label(at)) for at in chosen]


def day_chart(lines: dict[str, np.ndarray], colours: Sequence[str], max_value: float) -> Chart:
    """Lines over equal parts of a day. A line breaks at NaN, and the chart is hatched where the first one does."""
    top, y_ticks = _scale(max_value, integer=False)
    first_line = next(iter(lines.values()))
    x_ticks = [(100 * hour / 24, f"{hour:02}:00") for hour in range(0, 25, 6)]
    chart = Chart(BAR * len(first_line), y_ticks, x_ticks, legend=list(zip(colours, lines, strict=False)))
    for colour, values in zip(colours, lines.values(), strict=False):
        heights = HEIGHT - values * HEIGHT / top
        pieces = (
            "M" + "L".join(f"{BAR * at + BAR // 2} {heights[at]:.0f}" for at in range(first, last)) + "h1"
            for first, last in runs(~np.isnan(values))
        )
        chart.lines.append((colour, "".join(pieces)))
    width_percent = 100 / len(first_line)
    chart.bands = [
        ("missing", width_percent * first, width_percent * (last - first)) for first, last in runs(np.isnan(first_line))
    ]
    return chart


def speed_chart(counts: np.ndarray, directions: Sequence[str], per_kmh: float, markers: dict[str, float]) -> Chart:
    """`counts` is [direction, speed in 0.1 km/h]. The last bar also holds the fastest thousandth."""
    shown = np.arange(1, counts.shape[1]) / 10 * per_kmh
    measured = np.cumsum(counts[:, 1:].sum(axis=0))
    fastest = max(shown[np.searchsorted(measured, 0.999 * measured[-1])], *markers.values())
    step = 2 if measured[-1] > 1000 and fastest < 120 else 5
    bars = (int(fastest // 10) + 1) * 10 // step
    which = np.minimum(shown // step, bars - 1).astype(int)
    values = np.column_stack([np.bincount(which, row[1:], bars) for row in counts])
    used = values.any(axis=0)
    colours = np.array(direction_colours(directions))[used].tolist()
    chart = _stacked(values[:, used], np.array(directions, object)[used].tolist(), colours)
    end = bars * step
    chart.x_ticks = [(100 * speed / end, str(speed)) for speed in range(0, end + 1, 10 * math.ceil(end / 120))]
    chart.markers = [(100 * speed / end, name) for name, speed in markers.items()]
    chart.tips = [f"{at * step}–{(at + 1) * step}: {total:,.0f}" for at, total in enumerate(values.sum(axis=1))]
    return chart


def calendar_chart(quarters: Bins, days: Bins, clock: Clock) -> Chart:
    """Every quarter of an hour as one pixel, with a column for each day. Time not observed is transparent."""
    starts_ms = quarters.edges_ms[:-1]
    max_value = max(1, int(np.quantile(quarters.totals, 0.998)))
    colours = np.pad(
        ramp(_HEAT)[np.minimum(quarters.totals * 255 // max_value, 255)], ((0, 0), (0, 1)), constant_values=255
    )
    colours[~quarters.complete] = _PARTIAL_RGBA
    colours[quarters.unreliable_ms * 10 > QUARTER_MS] = _UNRELIABLE_RGBA
    colours[~quarters.seen] = 0
    pixels = np.zeros((QUARTERS_PER_DAY, len(days), 4), np.uint8)
    columns = np.searchsorted(days.edges_ms, starts_ms, "right") - 1
    pixels[clock.local_ms(starts_ms) % DAY_MS // QUARTER_MS, columns] = colours
    y_ticks = [(100 * hour / 24, f"{hour:02}:00") for hour in range(0, 25, 6)]
    legend = [(_HEAT[0], "0"), (_HEAT[2], f"{max_value / 2:,.0f}"), (_HEAT[4], f"{max_value:,} or more")]
    # Not every PDF viewer keeps pixels square-edged, so a short count gets wide ones.
    pixels = np.repeat(pixels, max(1, 360 // len(days)), axis=1)
    return Chart(len(days), y_ticks, _time_ticks(days, clock), legend=legend, image=picture(pixels))
