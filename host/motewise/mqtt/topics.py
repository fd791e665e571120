"""Topic names, and the messages that copy a log.

A broker's acknowledgement does not mean that a collector has a message: the broker may die with it. So each batch
says which stretch of its log it holds, and a collector that finds a hole asks the gateway for it again.
"""

import bisect
import hashlib
import itertools
import json
import re
import unicodedata
from collections.abc import Sequence

from motewise.log import Entry, entry_to_json

ENTRIES, CURSOR, RESEND = "entries", "cursor", "resend"
JOURNAL, SITE = "journal", "site"  # from a head on Wi-Fi, in place of the first two
MAX_BATCH_BYTES = 16 << 20
MAX_HEADER_BYTES = 4000
_BATCH_HEADER_BYTES = 80


def slug(name: str) -> str:
    """A name as one topic level and a Home Assistant id. Any that had to change ends in a hash, to stay its own."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    words = "-".join(re.findall("[a-z0-9]+", plain))[:40].rstrip("-")
    if name and words == name:
        return name
    return f"{words}_{hashlib.sha256(name.encode()).hexdigest()[:8]}".lstrip("_")


def site_topic(prefix: str, site: str, leaf: str) -> str:
    return f"{prefix}/{slug(site)}/{leaf}"


def log_topic(prefix: str, log_id: str, leaf: str) -> str:
    return f"{prefix}/logs/{log_id}/{leaf}"


def batch(after: int, upto: int, rows: Sequence[tuple[int, Entry]], max_bytes: int) -> tuple[int, list[str]]:
    """Where the first batch of those rows ends, and its messages: a line with the stretch, then one for each record.

    A record that is too long for a message is a batch by itself, in numbered parts. Only the last has `upto`.
    """
    room_bytes = max(1, min(max_bytes, MAX_BATCH_BYTES) - _BATCH_HEADER_BYTES)
    lines = [entry_to_json(entry) for _, entry in rows]
    count = max(1, bisect.bisect(list(itertools.accumulate(len(line) + 1 for line in lines)), room_bytes))
    if count < len(rows):
        upto = rows[count - 1][0]
    body = "\n".join(lines[:count])
    parts = [body[at : at + room_bytes] for at in range(0, len(body) or 1, room_bytes)]
    headers = [{"after": after} | ({"part": at} if len(parts) > 1 else {}) for at in range(len(parts))]
    headers[-1]["upto"] = upto
    return upto, [f"{json.dumps(header)}\n{part}" for header, part in zip(headers, parts, strict=True)]


def cursors(payload: bytes | bytearray, *names: str) -> list[int] | None:
    """Those numbers from a short JSON object, or None if it is anything else."""
    try:
        values = [json.loads(payload[:MAX_HEADER_BYTES])[name] for name in names]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    return values if all(type(value) is int and 0 <= value < 1 << 62 for value in values) else None
