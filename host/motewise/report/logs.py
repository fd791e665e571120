"""Finds each site in a set of logs, and gives one log that holds each of its records once."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from motewise.log import Log, SiteInfo, Source, open_log
from motewise.log.records import tables
from motewise.log.schema import stored_columns


def site_names(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """The logs that hold each site."""
    found: dict[str, list[Path]] = {}
    for path in {path.resolve(): path for path in paths}.values():
        with open_log(path) as log:
            for site in log.sites():
                found.setdefault(site.name, []).append(path)
    return dict(sorted(found.items()))


@contextmanager
def site_log(name: str, paths: Sequence[Path]) -> Iterator[tuple[Log, SiteInfo]]:
    """A site in several logs, such as a gateway's own and a collector's, is joined in a temporary one."""
    with ExitStack() as stack:
        if len(paths) == 1:
            log = stack.enter_context(open_log(paths[0]))
        else:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="motewise-"))
            log = stack.enter_context(open_log(Path(folder) / "joined.db", write=True))
            log.db.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -65536")
            for path in paths:
                _copy_site(log, path, name)
        with log.transaction():  # a consistent snapshot, since a monitor may be writing
            yield log, next(site for site in log.sites() if site.name == name)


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
