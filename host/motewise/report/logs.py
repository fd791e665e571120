"""Finds each site in a set of logs, and gives one log that holds each of its records once."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from motewise._common.names import fold
from motewise.log import Log, SiteInfo, Source, open_log
from motewise.log.records import tables
from motewise.log.schema import stored_columns


@dataclass
class SiteLogs:
    """The logs that hold one layout of a site."""

    site: SiteInfo  # the latest description
    revision: int  # of that description
    paths: list[Path]
    sources: set[str]
    notes: list[str] = field(default_factory=list)


def _layout(site: SiteInfo) -> object:
    """What gives a pass its meaning."""
    places = sorted((node.id, node.x_m, node.y_m) for node in site.nodes if node.id)
    return site.timezone, [fold(name) for name in site.directions], places


def find_sites(paths: Sequence[Path]) -> dict[str, list[SiteLogs]]:
    """By name. Logs that differ in a site's layout stay apart, unless they hold some of the same records."""
    found: dict[str, list[SiteLogs]] = {}
    for path in {path.resolve(): path for path in paths}.values():
        with open_log(path) as log:
            for site in log.sites():
                query = "SELECT s.name, revision FROM sources s JOIN site_names n ON n.id = s.site WHERE n.name = ?"
                sources = dict(log.db.execute(query, (site.name,)))
                new = SiteLogs(site, sources.pop(f"site:{site.name}", -1), [path], set(sources))
                layouts = found.setdefault(site.name, [])
                for old in list(layouts):
                    if new.sources & old.sources or _layout(new.site) == _layout(old.site):
                        layouts.remove(old)
                        new = _joined(old, new)
                layouts.append(new)
    return dict(sorted(found.items()))


def _joined(*pair: SiteLogs) -> SiteLogs:
    older, newer = sorted(pair, key=lambda each: each.revision)
    notes = older.notes + newer.notes
    if older.revision >= 0 and _layout(older.site) != _layout(newer.site):
        notes.append(
            f"{older.paths[0].name} and {newer.paths[0].name} hold the same count with different layouts or "
            f"directions. The later description is used, from {newer.paths[0].name}."
        )
    return SiteLogs(newer.site, newer.revision, newer.paths + older.paths, older.sources | newer.sources, notes)


@contextmanager
def site_log(logs: SiteLogs) -> Iterator[Log]:
    """A site in several logs, such as a gateway's own and a collector's, is joined in a temporary one."""
    with ExitStack() as stack:
        if len(logs.paths) == 1:
            log = stack.enter_context(open_log(logs.paths[0]))
        else:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="motewise-"))
            log = stack.enter_context(open_log(Path(folder) / "joined.db", write=True))
            log.db.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -65536")
            for path in logs.paths:
                _copy_site(log, path, logs.site.name)
        with log.transaction():  # a consistent snapshot, since a monitor may be writing
            yield log


def _copy_site(log: Log, path: Path, site: str) -> None:
    """`Log.merge` for one site, without making a Python object of each record."""
    db = log.db
    db.execute("ATTACH ? AS other", (str(path.resolve()),))
    with log.transaction():
        other_sources = """SELECT s.id, s.name, s.revision, s.site FROM other.sources s
            JOIN other.site_names n ON n.id = s.site WHERE n.name = ?"""
        for their_id, name, revision, their_site in db.execute(other_sources, (site,)).fetchall():
            log.add(Source(name, site, revision), [])  # drops an earlier revision
            own_sources = db.execute("SELECT id, site FROM sources WHERE name = ? AND revision = ?", (name, revision))
            for our_id, our_site in own_sources.fetchall():
                for kind, table in tables().items():
                    stored = stored_columns(db, table, "other")  # an older log lacks later tables and columns
                    if not (columns := ", ".join(f"`{name}`" for name in kind._fields if name in stored)):
                        continue
                    db.execute(
                        f"""INSERT OR IGNORE INTO main.{table} (source, site, {columns})
                        SELECT ?, ?, {columns} FROM other.{table} WHERE source = ?""",
                        (our_id, our_site, their_id),
                    )
                names = "INSERT OR IGNORE INTO main.class_names SELECT ?, name FROM other.class_names WHERE site = ?"
                db.execute(names, (our_site, their_site))
    db.execute("DETACH other")
