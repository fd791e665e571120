"""Topic names, and the messages that copy a log.

A broker's acknowledgement does not mean that a collector has a message: the broker may die with it. So each batch
says which stretch of its log it holds, and a collector that finds a hole asks the gateway for it again.
"""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable

from motewise.log import Entry, entry_to_json

ENTRIES, CURSOR, RESEND = "entries", "cursor", "resend"
MAX_BATCH_BYTES = 16 << 20
MAX_HEADER_BYTES = 4000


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


def batch(after: int, upto: int, entries: Iterable[Entry]) -> str:
    """JSON lines: the stretch of the log, and then all that the log has in it."""
    return "\n".join([json.dumps({"after": after, "upto": upto}), *map(entry_to_json, entries)])


def cursors(payload: bytes | bytearray, *names: str) -> list[int] | None:
    """Those numbers from a short JSON object, or None if it is anything else."""
    try:
        values = [json.loads(payload[:MAX_HEADER_BYTES])[name] for name in names]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    return values if all(type(value) is int and 0 <= value < 1 << 62 for value in values) else None
