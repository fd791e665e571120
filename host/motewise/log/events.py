"""One site's events, for the methods that work on a log."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from motewise._common.names import quoted, suggestion
from motewise.errors import MotewiseError
from motewise.log.reader import Reader
from motewise.log.records import SiteInfo
from motewise.log.writer import open_log

_SUFFIXES = (".db", ".sqlite", ".sqlite3")


class Events(NamedTuple):
    site: SiteInfo
    dated: list[Any]  # in order of time
    notes: list[str]

    def table(self) -> Iterator[list[object]]:
        """A header, and then rows that start with the local time. None is an empty cell."""
        rows = self.site.sensor_description.export(self.dated)
        yield ["time", *next(rows)[1:]]
        for time_ms, *cells in rows:
            yield [local_time(self.site, time_ms), *cells]


def is_log(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def local_time(site: SiteInfo, time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms / 1000, ZoneInfo(site.timezone)).isoformat(timespec="milliseconds")


def choose_site(log: Reader, name: str | None, sensor: str | None = None) -> SiteInfo:
    """The site of that name, or the only one. With `sensor`, only sites of that kind count."""
    sites = {info.name: info for info in log.sites() if sensor in (None, info.sensor_description.name)}
    if not sites:
        kind = f" of {sensor} nodes" if sensor else ""
        raise MotewiseError(f"{log.path} holds no site{kind} yet; fill it with `motewise monitor` or `replay --log`")
    if name is None and len(sites) == 1:
        (name,) = sites
    if name not in sites:
        raise MotewiseError(f"{log.path}: name one of its sites with --site; {suggestion(name or '', sites)}")
    return sites[name]


def read_events(path: str | Path, site: str | None = None, sensor: str | None = None) -> Events:
    with open_log(path) as log:
        info = choose_site(log, site, sensor)
        description = info.sensor_description
        events = list(log.records(description.event_type, info.name))
    field = description.time_field
    dated = sorted((each for each in events if getattr(each, field) is not None), key=lambda each: getattr(each, field))
    notes = []
    if undated := len(events) - len(dated):
        notes.append(
            f"{path}: {undated} events of {quoted(info.name)} have no date, and are left out; "
            "`motewise monitor --switched-on` dates them"
        )
    return Events(info, dated, notes)
