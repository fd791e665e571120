"""Label tracks from Audacity, Raven or a spreadsheet."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from motewise._common import kinds
from motewise._common.names import fold, suggestion
from motewise._common.output import whole_file
from motewise.errors import MotewiseError
from motewise.tables import Table, read_table

_STARTS = ("start_s", "start", "begin time", "start time", "begin", "enter_s", "onset", "from", "start_ms")
_POINTS = ("time_s", "time", "t", "seconds", "timestamp", "time_ms")
_ENDS = ("end_s", "end", "end time", "stop", "stop time", "leave_s", "offset", "to", "end_ms")
_LENGTHS = ("duration_s", "duration", "delta time", "length")
_NAMES = ("class", "label", "annotation", "name", "type", "vehicle", "category", "species", "tags", "text")
_RAVEN = ("selection", "view", "channel", "begin file", "end file", "begin path", "end path")


class Label(NamedTuple):
    """A vehicle in the zone from `start_s` to `end_s`, or at the zone's middle if the two are equal."""

    start_s: float
    end_s: float
    name: str

    @property
    def is_point(self) -> bool:
        return self.start_s == self.end_s

    @property
    def middle_s(self) -> float:
        return (self.start_s + self.end_s) / 2


def read_labels(path: str | Path, classes: Sequence[str] | None = None, *, decimal: str | None = None) -> list[Label]:
    """The labels in order of time, named as `classes` spells them. With no `classes`, any name will do."""
    table = read_table(path, decimal=decimal, allow_empty=True)
    start, end, name = _columns(table)
    starts_s = table.durations(start, required=True)
    ends_s = starts_s if end is None else table.durations(end)
    if end is not None and end == table.find_time(*_LENGTHS):
        ends_s = starts_s + ends_s
    ends_s = np.where(np.isnan(ends_s), starts_s, ends_s)
    if (starts_s < 0).any():
        raise table.error(int((starts_s < 0).argmax()), "is before the recording begins; correct it", start)
    if (ends_s < starts_s).any():
        raise table.error(int((ends_s < starts_s).argmax()), "is before the label's start; correct it", end)
    labels = list(map(Label, starts_s.tolist(), ends_s.tolist(), _class_names(table, name, classes)))
    selection = table.find("selection")
    if selection is not None:  # Raven repeats a selection for each view and channel
        labels = list(dict(zip(zip(table.texts(selection), starts_s, strict=True), labels, strict=True)).values())
    return sorted(labels)


def _columns(table: Table) -> tuple[int, int | None, int]:
    """Where the start, the end (if any) and the class are."""
    width = len(table.names)
    if not table.has_header:
        return (0, 1, 2) if table.kind(1) != "text" else (0, None, 1)
    start = table.find_time(*_STARTS, *_POINTS, "minutes")
    if start is None:
        start = table.column(*_STARTS)
    end = table.find_time(*_ENDS)
    if end is None:
        end = table.find_time(*_LENGTHS)
    name = table.find(*_NAMES)
    if name is None:  # Raven's users name this column themselves
        own = [at for at in range(width) if fold(table.names[at]) not in map(fold, _RAVEN)]
        text_columns = [at for at in own if table.kind(at) == "text"]
        name = table.column("class") if len(text_columns) > 1 else text_columns[0] if text_columns else width
    return start, end, name


def _class_names(table: Table, column: int, classes: Sequence[str] | None) -> list[str]:
    cells = table.texts(column)
    if not table.has_header:  # between spaces, a name of several words fills several columns
        for extra in range(column + 1, len(table.names)):
            if table.separator == " ":
                cells = cells + " " + table.texts(extra)
    known = {fold(name): name for name in classes or ()}
    resolved: dict[str, str] = {}
    for row, cell in enumerate(cells):
        if cell in resolved:
            continue
        if not cell.strip():
            if classes is not None and len(classes) == 1:
                resolved[cell] = classes[0]
            elif classes is None and not any(map(str.strip, cells)):
                resolved[cell] = "vehicle"
            else:
                raise table.error(
                    row, f"the label has no class; {suggestion('', known.values()) if known else 'add one'}"
                )
        elif classes is None or fold(cell) in known:
            resolved[cell] = known.setdefault(fold(cell), cell.strip())
        elif fold(cell) == "unknown":
            raise table.error(row, f"the drafted label still needs its class; {suggestion('', classes)}")
        else:
            raise table.error(row, f"is not one of the site's classes; {suggestion(cell, classes)}", column)
    return [resolved[cell] for cell in cells]


def labels_text(labels: Iterable[Label]) -> str:
    """An Audacity label track."""
    lines = []
    for start_s, end_s, name in sorted(labels):
        if "\t" in name or "\n" in name:
            raise MotewiseError(f"the class {name!r} holds a tab or a line break; rename it")
        cell = '"' + name.replace('"', '""') + '"' if name.startswith('"') else name
        lines.append(f"{start_s:.6f}\t{end_s:.6f}\t{cell}\n")
    return "".join(lines)


def write_labels(labels: Iterable[Label], path: str | Path) -> None:
    """Write an Audacity label track, whole or not at all."""
    with whole_file(path, kinds.LABELS) as temporary:
        temporary.write_text(labels_text(labels), encoding="utf-8")
