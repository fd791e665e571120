"""Reads a meter's export: finds its column and unit, and turns volumes and changes into flows."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from motewise._common.names import fold, quoted, words
from motewise.errors import MotewiseError
from motewise.events.trace import HOLD_STEPS, MAX_ML_S, Trace, check_zone, clean_trace, possible_times
from motewise.events.units import CHOICES, Unit, find_unit, name_words
from motewise.tables import MAX_LINES, Table, read_table

ROWS = ("samples", "changes", "totals", "amounts")
_DAY_S = 86_400
_FLOW_WORDS = re.compile(r"flow|rate|discharge|durchfluss|d[eé]bit|caudal|portata", re.I)
_VOLUME_WORDS = re.compile(r"volum|total|cumul|consum|usage|index|register|verbrauch|^state$", re.I)
_TOTAL_WORDS = re.compile(r"total|cumul|index|register|reading|counter|stand", re.I)
_OTHER_COLUMNS = re.compile(r"\b(id|record|row|no|nr|serial|battery|rssi|temp|temperature|pressure|cost|status)\b")
_OTHER_SENSORS = re.compile(r"[(\[] ?(k?W|m?A|m?V|VA|lux|raw|a\.?u\.?) ?[)\]]")  # taken as they are
_OTHER_UNITS = re.compile(r"\b(rpm|freq|ounces?|oz|kg|percent|velocity|minutes?|hours?|cubic|barrels?)\b")
_PLAIN_WORDS = re.compile(r"rate|hot|cold|warm|tap|sink|bath|wc|main|in|out|raw|avg|mean|max|data|val|of|at|\d+|.{5,}")
_METERS = ("entity_id", "statistic_id", "meter", "meter id", "meter number", "serial", "device", "device id", "sensor")
_MAX_SURE_HOLD_S = 3600.0
_HOLD_STEP_S = 1.0


def read_trace(
    path: str | Path,
    *,
    column: str | None = None,
    unit: str | None = None,
    pulses_per_litre: float | None = None,
    rows: str | None = None,
    max_ml_s: float = MAX_ML_S,
    timezone: str = "UTC",
    decimal: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
    missing: Sequence[str] = (),
) -> Trace:
    """Read times with flows, volumes or pulses. The unit is `unit`, or else the file's, or else mL/s.

    `rows` says what each row is, where the file leaves that unclear. Flows are "samples", or "changes" that last
    until the next row. Volumes are running "totals", or "amounts" since the row before.
    """
    check_zone(timezone)
    if rows not in (None, *ROWS):
        raise MotewiseError(f"--rows takes one of {', '.join(ROWS)}")
    table = read_table(path, decimal=decimal, date_order=date_order, sheet=sheet, missing=missing)
    times_s = table.times(timezone=timezone, required=False)
    clock = (table.time_columns() or [0])[0]
    wraps = np.flatnonzero(np.diff(times_s) < -_DAY_S / 2)
    if len(wraps) and np.nanmax(times_s) <= _DAY_S and table.kind(clock) == "time":
        raise table.error(wraps[0] + 1, "the time of day goes past midnight; add a column of dates")
    own, meter = _one_meter(table, column)
    index = table.column(column) if column and fold(column) != fold(meter) else _value_column(table)
    times_s, values = times_s[own], table.numbers(index, rows=own)
    notes: list[str] = []
    ml, per_s = _unit(table, index, own, unit, meter, pulses_per_litre is not None, notes)
    ml = _pulse_ml(table, index, pulses_per_litre) if ml is None else ml
    if rows and (rows in ROWS[:2]) != bool(per_s):
        raise MotewiseError(f"--rows {rows} does not go with a {'flow' if per_s else 'volume'}; check --unit")
    if per_s:
        flows_ml_s = values * (ml / per_s)
    else:
        ahead = bool(re.search(r"start|begin|from", table.names[clock], re.I))
        name = f"{table.names[index]} {meter}"
        flows_ml_s = _flows_from_volumes(str(path), name, times_s, values * ml, rows, ahead, notes)
    trace = replace(clean_trace(str(path), times_s, flows_ml_s, max_ml_s, table), remarks=notes)
    if per_s and (rows == "changes" or (rows is None and _logs_changes(trace))):
        trace = _held(trace, np.sort(times_s[possible_times(times_s)]))
    return replace(trace, rows=own[trace.rows])


def _one_meter(table: Table, column: str | None) -> tuple[np.ndarray, str]:
    """The rows of one meter and its name, in a table such as Home Assistant's that may mix several."""
    at = table.find(*_METERS)
    every = np.arange(len(table))
    if at is None or (column and table.find(column) == at):
        return every, ""
    cells = table.texts(at)
    names = list(dict.fromkeys(cells.tolist()))
    if table.kind(at) == "number" and ("id" not in words(table.names[at]) or len(names) > len(table) / 2):
        return every, ""
    chosen = [name for name in names if column and fold(name) == fold(column)] or names
    if len(chosen) > 1:
        choices = ", ".join(map(quoted, names[:10]))
        raise MotewiseError(f"{table.path} mixes the readings of {choices}; choose one with --column")
    return np.flatnonzero(cells == chosen[0]), chosen[0]


def _value_column(table: Table) -> int:
    timing = table.time_columns() or [0]
    others = [at for at in range(len(table.names)) if at not in timing]
    numeric = [at for at in others if table.kind(at) == "number"]
    if not table.has_header:
        if len(numeric) > 1:
            raise MotewiseError(f"{table.path} has several columns of numbers; add a header that names time and flow")
        return numeric[0] if numeric else table.column("flow", position=timing[-1] + 1)
    if (exact := table.find("flow", "flow rate")) is not None:
        return exact
    if table.find("entity_id") is not None:
        return table.column("state")
    numeric = [at for at in numeric if not _OTHER_COLUMNS.search(" ".join(words(table.names[at])))]
    units = {at: find_unit(table.unit(at)) for at in numeric}
    flows = [at for at, unit in units.items() if (unit.per_s if unit else _FLOW_WORDS.search(table.names[at]))]
    measured = [at for at, unit in units.items() if unit and unit.ml]
    named = [at for at in numeric if table.names[at] != f"column {at + 1}"]
    found = [at for at in flows if at in measured or not units[at]] or measured or [at for at in numeric if units[at]]
    found = found or named
    if len(found) != 1:
        choices = ", ".join(quoted(table.names[at]) for at in (found or others)[:10])
        problem = f"the flow could be any of {choices}" if found else f"no flow is among {choices or 'its columns'}"
        raise MotewiseError(f"{table.path}: {problem}; choose with --column")
    return found[0]


def _unit(
    table: Table, index: int, own: np.ndarray, given: str | None, meter: str, pulses: bool, notes: list[str]
) -> Unit:
    """From the option, the column's name, a column of units, the meter's name, or a line above the table."""
    written = table.unit(index)
    if given is not None:
        if unit := find_unit(given):
            return unit
        raise MotewiseError(f"--unit {quoted(given)} is not known; use {CHOICES}")
    if not (unit := find_unit(written)):
        at = table.find("unit", "units", "uom", "unit of measurement", "unit of measure", "einheit")
        stated = sorted(set(table.texts(at)[own]) - {""}) if at is not None else []
        stated = stated or [
            line for line in table.titles if re.search(r"\b(units?|einheit)\b|\w/\w", line, re.I) and find_unit(line)
        ]
        if len(stated) > 1:
            raise MotewiseError(
                f"{table.path} has the units {', '.join(map(quoted, stated[:5]))}; keep to one, or give --unit"
            )
        unit = find_unit(stated[0] if stated else meter)
        written = f"{written} ({stated[0]})" if stated else written
    if unit and pulses and unit.ml:
        raise MotewiseError(
            f"{table.path}: {quoted(written)} is not pulses; leave out --pulses-per-litre, or give --unit"
        )
    if unit or (pulses and not _FLOW_WORDS.search(written)):
        return unit or Unit(None, None)
    after_flow = re.split(r"\bflow\b", " ".join(name_words(written)), maxsplit=1)[1:]
    unclear = (
        pulses
        or re.search(r"[/(\[（]|\b(per|pro|par)\b", _OTHER_SENSORS.sub("", written).replace("_", " "), re.I)
        or _OTHER_UNITS.search(" ".join(name_words(written)))
        or written != table.unit(index)
        or (table.has_header and written != table.names[index])
        or (_VOLUME_WORDS.search(written) and not _FLOW_WORDS.search(written))
        or not all(map(_PLAIN_WORDS.fullmatch, "".join(after_flow).split()))
    )
    if unclear:
        raise MotewiseError(f"{table.path}: the unit of {quoted(written)} is not clear; give --unit: {CHOICES}")
    if table.has_header and fold(written) != "flow" and not _OTHER_SENSORS.search(written):
        notes.append(f"{quoted(written)} names no unit, and is taken as mL/s; --unit changes that")
    return Unit(1, 1)


def _pulse_ml(table: Table, index: int, pulses_per_litre: float | None) -> float:
    if pulses_per_litre is None:
        raise MotewiseError(
            f"{table.path}: {quoted(table.unit(index))} counts pulses; give the meter's --pulses-per-litre"
        )
    if not 0 < pulses_per_litre < 1e6:
        raise MotewiseError(f"--pulses-per-litre is {pulses_per_litre:g}; give more than 0, and less than a million")
    return 1000 / pulses_per_litre


def _flows_from_volumes(
    path: str, name: str, times_s: np.ndarray, volumes_ml: np.ndarray, rows: str | None, ahead: bool, notes: list[str]
) -> np.ndarray:
    """Each row's water came since the row before, whose flow it becomes; or if `ahead`, it comes until the next.

    A total that is reset comes out negative.
    """
    known = np.flatnonzero(possible_times(times_s) & ~np.isnan(volumes_ml))
    stamps_s, first, which = np.unique(times_s[known], return_index=True, return_inverse=True)
    flows_ml_s = np.full(len(times_s), np.nan)
    if len(stamps_s) < 2:
        return flows_ml_s
    apart_s = np.diff(stamps_s)
    if rows == "totals" or (rows is None and _is_total(path, name, volumes_ml[known[first]])):
        passed_ml = np.diff(volumes_ml[known[first]])
    elif ahead:
        spans_s = np.minimum(np.append(apart_s, np.inf), np.median(apart_s))
        flows_ml_s[known] = (np.bincount(which, volumes_ml[known]) / spans_s)[which]
        return flows_ml_s
    else:
        passed_ml = np.bincount(which, volumes_ml[known])[1:]
    passed_ml = np.round(passed_ml, 4)
    # A meter that writes only when water passes is silent until a use has begun, so that water belongs to the use.
    step_s = np.median(apart_s[passed_ml > 0]) if (passed_ml > 0).any() else np.inf
    silent = (apart_s > HOLD_STEPS * step_s) & (passed_ml > 0)
    begins = np.flatnonzero(silent[:-1] & ~silent[1:] & (passed_ml[:-1] <= 2 * passed_ml[1:]))
    passed_ml[begins + 1] += passed_ml[begins]
    passed_ml[begins] = 0
    if lost_ml := passed_ml[silent].sum():
        notes.append(f"{lost_ml / 1000:.1f} L passed in long gaps between rows, and is in no use")
    flows_ml_s[known] = np.append(passed_ml / apart_s, 0)[which]
    return flows_ml_s


def _is_total(path: str, name: str, volumes_ml: np.ndarray) -> bool:
    """A running total hardly ever falls. Amounts fall about as often as they rise, and mostly to zero."""
    steps = np.diff(volumes_ml)
    rises, falls = (steps > 0).sum(), (steps < 0).sum()
    named = bool(_TOTAL_WORDS.search(name))
    if not volumes_ml.any() or (falls <= 0.05 * rises and (named or rises > 2)):
        return True
    if falls and (falls >= 0.3 * rises or (not named and np.mean(volumes_ml == 0) >= 0.3)):
        return False
    if named:
        return True
    raise MotewiseError(
        f"{path}: {quoted(name.strip())} could be a running total, or the water since the row before; "
        "give --rows totals or --rows amounts"
    )


def _logs_changes(trace: Trace) -> bool:
    """Whether the logger writes only when the flow changes: it hardly repeats a value, and falls silent after a 0."""
    flows, apart_s = trace.flows_ml_s, np.diff(trace.times_s)
    repeats, wet = np.diff(flows) == 0, flows[:-1] > 0
    even = not len(apart_s) or np.mean(np.abs(apart_s - trace.step_s) < 0.2 * trace.step_s) > 0.8
    long = apart_s > HOLD_STEPS * (trace.step_s if even else min(trace.step_s, 10))
    if (
        not (long & wet).any()
        or not (wet & (flows[1:] == 0)).any()
        or (repeats & ~long).sum() > max(3, 0.02 * len(long))
    ):
        return False
    if (~wet).any() and np.mean(long[~wet]) < 0.5:
        return False
    if repeats.sum() <= max(1, 0.02 * len(repeats)) and apart_s[wet].max() <= _MAX_SURE_HOLD_S:
        return True
    held_ml, sampled_ml = flows[:-1] @ apart_s, flows @ trace.spans_s
    if held_ml <= 1.05 * sampled_ml or not (long & wet & (flows[1:] > 0)).any():
        return False
    raise MotewiseError(
        f"{trace.name} has gaps while water flows: {held_ml / 1000:.0f} L passed if each reading lasts until the next, "
        f"and {sampled_ml / 1000:.0f} L if not; give --rows changes or --rows samples"
    )


def _held(trace: Trace, all_times_s: np.ndarray) -> Trace:
    """Each flow again at every step until the next row, even if that row has no value."""
    times_s = trace.times_s
    until_s = np.append(all_times_s, all_times_s[-1])[np.searchsorted(all_times_s, times_s, side="right")]
    counts = np.where(trace.flows_ml_s > 0, np.maximum(np.rint((until_s - times_s) / _HOLD_STEP_S), 1), 1).astype(int)
    if counts.sum() > MAX_LINES:
        raise MotewiseError(f"{trace.name} has flow for over {MAX_LINES:,} seconds; split it")
    source = np.repeat(np.arange(len(counts)), counts)
    offsets = np.arange(len(source)) - np.repeat(np.cumsum(counts) - counts, counts)
    return replace(
        trace,
        times_s=times_s[source] + offsets * ((until_s - times_s) / counts)[source],
        flows_ml_s=trace.flows_ml_s[source],
        rows=trace.rows[np.minimum(source + (offsets > 0), len(counts) - 1)],  # a use ends at the row that stops it
        remarks=[*trace.remarks, "each flow is taken to last until the next row; --rows samples changes that"],
    )
