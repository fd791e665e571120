"""Decodes the journal's HEALTH entries, whose fields are declared in motewise_core/radio/status.py."""

import struct
from collections.abc import Iterator
from typing import Any

from motewise._common.decibels import dbfs
from motewise.link.messages import STATUS_FIELDS, head_faults, node_faults
from motewise.log import Health
from motewise_core.store import journal

_FIXED_MASK = 0b11101011  # the status fields that the first release journaled


def with_mask(body: bytes) -> bytes:
    """A FIXED_HEALTH entry's body, as a HEALTH entry has it."""
    return struct.pack(journal.HEALTH_HEADER, int.from_bytes(body[:2], "little"), _FIXED_MASK) + body[2:]


def read_health(serial: int, end_ms: int, body: bytes, has_windows: bool = False) -> Iterator[Health]:
    """A record for each board. A field that the head lacks is None, and one that this host lacks is skipped."""
    seconds, mask = struct.unpack_from(journal.HEALTH_HEADER, body)
    indices = [index for index in range(mask.bit_length()) if mask >> index & 1]
    boards = struct.iter_unpack(f"<B{len(indices)}HH", body[struct.calcsize(journal.HEALTH_HEADER) :])
    for node, *values, replies in boards:
        fields = {STATUS_FIELDS[at]: value for at, value in zip(indices, values, strict=True) if at in STATUS_FIELDS}
        columns: dict[str, Any] = _node_columns(fields, replies) if node else {"flags": head_faults(fields["flags"])}
        if has_windows and not node:  # see status.HEAD_LISTENING_S
            columns |= {"frames_up": fields["frames"], "listening_ms": 1000 * fields["unanswered"]}
            columns["asleep_ms"] = 1000 * fields["asleep_s"]
        columns["battery_mv"] = fields["battery_mv"] or None
        yield Health(serial << 8 | node, end_ms - 1000 * seconds, end_ms, node, **columns)


def _node_columns(fields: dict[str, int], replies: int) -> dict[str, Any]:
    """A field goes to the column of its own name as it is, unless it is converted here."""
    return {name: value for name, value in fields.items() if name in Health._fields} | {
        "flags": node_faults(fields["flags"]),
        "frames_up": fields["frames"],
        "frames_down": replies,
        "frames_unanswered": fields["unanswered"],
        "asleep_ms": 1000 * fields["asleep_s"],
        "floor_dbfs": dbfs(fields["floor_q4"]) if fields["floor_q4"] else None,
    }
