"""A collector's copy of the journal of one head on Wi-Fi.

Pieces may come in any order and more than once. They stay in the log until all of their segment has been logged, so a
collector that starts again reads them again, as `monitor` reads a head's.
"""

from motewise.log import Log, SiteInfo
from motewise.monitor.importing import JournalImport
from motewise.monitor.witnesses import find_dispute
from motewise_core.store.telemetry import MAX_OFFSET, OFFSET_BITS

_REJOIN_MS = 100_000
_TABLE = """CREATE TABLE IF NOT EXISTS journal_pieces (
    head TEXT, after INTEGER, upto INTEGER, settled_ms INTEGER, data BLOB, PRIMARY KEY (head, after, upto))"""


class JournalCopy(JournalImport):
    """Use it within a transaction of the log. After an error, roll that back and make another."""

    _TIME_GIVER = "NTP's"

    def __init__(self, log: Log, head_id: str) -> None:
        log.db.execute(_TABLE)
        self._head_id, self._setting = head_id, f"collected journal {head_id}"
        super().__init__(log, SiteInfo(""), log.setting(self._setting, 0))
        self._settled_ms = 0
        self.awaits_time = False  # its present run cannot be dated yet, so nothing more is logged

    @property
    def received(self) -> int:
        """The place up to which nothing is missing."""
        return (self._reader.segment << OFFSET_BITS) + self._reader.offset

    def add(self, after: int, upto: int, settled_ms: int, data: bytes) -> None:
        """`upto` is where the next piece starts, and `settled_ms` is 0 if the head had more."""
        if upto > self.received and (upto == after + len(data) or upto >> OFFSET_BITS > after >> OFFSET_BITS):
            row = self._head_id, after, upto, settled_ms, data
            self._log.db.execute("INSERT OR REPLACE INTO journal_pieces VALUES (?, ?, ?, ?, ?)", row)

    def read(self) -> int:
        """Log what follows on from what has been read, and say how many records were new."""
        query = """SELECT after, upto, settled_ms, data FROM journal_pieces
            WHERE head = ?1 AND after <= ?2 AND upto > ?2 ORDER BY after DESC LIMIT 1"""
        before = self.received
        while piece := self._log.db.execute(query, (self._head_id, self.received)).fetchone():
            after, upto, self._settled_ms, data = piece
            self._take(data[self.received - after :])
            if upto > self.received:
                self._go_to(self._next_segment(upto))
        if self.received == before or not self._runs:
            return 0
        self.awaits_time = not self._has_time()
        if self.awaits_time or self._awaits_bridge():
            return 0
        added = len(self._commit(self._settled_ms))
        self._log.remember(self._setting, self._needed_segment)
        self._log.db.execute(
            "DELETE FROM journal_pieces WHERE head = ?1 AND after < ?2 AND upto <= ?2",
            (self._head_id, self._needed_segment << OFFSET_BITS),
        )
        return added

    def _next_segment(self, upto: int) -> int:
        """The head skips those that it has dropped, but their pieces may be here."""
        query = "SELECT min(after) FROM journal_pieces WHERE head = ? AND after > ? AND after & ? = 0"
        (start,) = self._log.db.execute(query, (self._head_id, self.received, MAX_OFFSET)).fetchone()
        return min(upto, start or upto) >> OFFSET_BITS

    def _awaits_bridge(self) -> bool:
        """NTP answers sooner than the nodes rejoin, and their clocks may date a run before that had no time."""
        *earlier, last = (run.times for run in self._runs)
        return last.length_ms < _REJOIN_MS and not last.bridge and not all(run.host or run.chip for run in earlier)

    def _has_time(self) -> bool:
        """Nobody is there to settle a dispute, so NTP is believed before any computer that came with a cable."""
        times = [run.times for run in self._runs]
        for run in times:
            for uptime_ms in run.host.keys() - run.ntp_errors_ms.keys() if run.ntp_errors_ms else ():
                del run.host[uptime_ms]
        self._bridge()
        return bool(times[-1].ntp_errors_ms or (times[-1].host or times[-1].chip) and not find_dispute(times))
