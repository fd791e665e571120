"""Litres by class and day, as a table and as a plot."""

import datetime
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from motewise._common.figures import check_figure_path, save_figure
from motewise.errors import MotewiseError
from motewise.events.classifying import LEAK, Event
from motewise.events.trace import Trace

MAX_DAYS = 3660
_DAY_S = 86_400


class Daily(NamedTuple):
    days: list[datetime.date] | list[int]  # numbered from 0 if the trace has no dates
    litres: dict[str, np.ndarray]  # by class; NaN on a day with no reading


def daily_use(trace: Trace, events: Sequence[Event], timezone: str = "UTC") -> Daily:
    """An event that crosses midnight is shared between its days."""
    first_s, last_s = trace.times_s[0], trace.times_s[-1]
    if last_s - first_s > MAX_DAYS * _DAY_S:
        raise MotewiseError(f"{trace.name} spans more than {MAX_DAYS} days; plot a part of it")
    days: list[datetime.date] | list[int]
    if trace.is_dated:
        zone = ZoneInfo(timezone)
        first, last = (datetime.datetime.fromtimestamp(time_s, zone).toordinal() for time_s in (first_s, last_s))
        midnights = [datetime.datetime.fromordinal(day).replace(tzinfo=zone) for day in range(first, last + 2)]
        days, edges_s = [each.date() for each in midnights[:-1]], np.array([each.timestamp() for each in midnights])
    else:
        edges_s = _DAY_S * np.arange(first_s // _DAY_S, last_s // _DAY_S + 2)
        days = list(range(len(edges_s) - 1))
    blank = np.where(np.diff(np.searchsorted(trace.times_s, edges_s)) > 0, 0, np.nan)
    litres = {name: blank.copy() for name in sorted({event.name for event in events})}
    within = np.searchsorted(edges_s, np.reshape([event[:2] for event in events], (-1, 2)), side="right") - 1
    for event, (start, end) in zip(events, within.tolist(), strict=True):
        shares = 1
        if end > start:
            shares = np.diff(np.clip(edges_s[start : end + 2], *event[:2])) / (event.end_s - event.start_s)
        litres[event.name][start : end + 1] += event.volume_l * shares
    return Daily(days, litres | ({} if litres else {"no use": blank}))


def plot_daily(daily: Daily, path: str | Path) -> None:
    """Stack the classes, with leaks in red at the bottom. Days with no reading are hatched."""
    check_figure_path(path, "plot")
    from matplotlib import colormaps, dates
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(10, 4.5), layout="constrained")
    axes = figure.subplots()
    first = daily.days[0]
    edges = (first if isinstance(first, int) else dates.date2num(first)) + np.arange(len(daily.days) + 1) - 0.5
    colours = (colormaps["tab20"](at) for at in [*range(0, 20, 2), *range(1, 20, 2)] if at not in (6, 7))
    below = np.zeros(len(daily.days))
    shown = {}
    for name in sorted(daily.litres, key=lambda name: name != LEAK):
        litres = np.nan_to_num(daily.litres[name])
        colour = "red" if name == LEAK else next(colours)
        shown[f"{name}: {litres.sum():,.0f} L"] = axes.stairs(
            below + litres, edges, baseline=below, fill=True, color=colour
        )
        below = below + litres
    missing = np.isnan(next(iter(daily.litres.values())))
    top = 1.05 * below.max() or 1
    if missing.any():
        shown["no readings"] = axes.stairs(top * missing, edges, fill=True, fc="0.95", ec="0.8", hatch="//", lw=0)
    axes.set(xlim=edges[[0, -1]], ylim=(0, top), ylabel="litres a day", xlabel="day")
    if isinstance(first, int) or len(edges) < 9:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    else:
        axes.xaxis.set_major_locator(dates.AutoDateLocator(maxticks=9))
    if not isinstance(first, int):
        axes.xaxis.set_major_formatter(dates.DateFormatter("%Y-%m-%d"))
    legend = figure.legend(shown.values(), [""] * len(shown), loc="outside right upper", frameon=False)
    for text, label in zip(legend.get_texts(), shown, strict=True):  # as labels, $ and _ would be markup
        text.set(text=label, parse_math=False)
    save_figure(figure, path)
