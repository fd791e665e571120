"""Tells what a file holds from its first bytes, so that an output replaces only an earlier one of its own kind.

A kind is a phrase for messages. None quotes the file, which may hold a key.
"""

import re
from pathlib import Path

LOG = "a log"
SITE_WITH_KEY = "a site file with a key"
SITE = "a site file"
SOUND = "a recording"
LABELS = "a label file"
REPORT = "a report"
WORKBOOK = "a report's workbook"
DIAGNOSTIC = "a diagnostic page"
FIGURE = "a figure"
PASSES = "a replay's passes"
STATES = "a replay's zone states"
COUNTS = "a report's counts"
VEHICLES = "a report's vehicles"
COMPARISON = "a report's comparison with a hand count"
CONCLUSIONS = "a table of conclusions"
TABLE = "a table"
OTHER = "a file of another kind"

LABEL_ENDING = r"(\.txt|\.csv|\.tsv|(\.table\.\d+)?\.selections\.txt)"
WORKBOOK_COMMENT = b"Motewise report"  # of the zip file; a spreadsheet program drops it when it saves changes
_SAMPLE_BYTES = 1 << 16
_PAGE = rb"<!doctype html>.*content=\"default-src 'none';.*?<title>"
# The first match decides. A replay's tables need a row too, since labels and hand counts can have the same header.
_SIGNATURES = {
    LOG: rb"SQLite format 3\0",
    SOUND: rb"MLEV|RIFF|RF64|riff|FORM|fLaC|OggS|ID3|caff|\.snd|....ftyp",
    DIAGNOSTIC: _PAGE + rb"Replay against labels",
    REPORT: _PAGE,
    WORKBOOK: rb"PK.*" + WORKBOOK_COMMENT + rb"\Z",
    FIGURE: rb"(\x89PNG|<\?xml|%PDF).*Matplotlib ",
    PASSES: rb"time_s,class,direction,speed_kmh[^\n]*\n(-?\d+\.\d{3},|\Z)",
    STATES: rb"start_s,end_s,[^\n]*\n(\d+\.\d{3},\d+\.\d{3}(,\d+)+\r?\n|\Z)",
    COUNTS: rb"site,start,end,direction,status,coverage,",
    VEHICLES: rb"site,time,direction,class,speed_",
    COMPARISON: rb"site,start,end,status,coverage,by_hand,",
    LABELS: rb"\d+\.\d+\t\d+\.\d+\t",
    SITE_WITH_KEY: rb"(?m)(?=.*^[ \t]*key[ \t]*=).*^[ \t]*(\[\[ *nodes? *\]\]|nodes? *=)",
    SITE: rb"(?m).*^[ \t]*\[\[ *nodes? *\]\]",
    CONCLUSIONS: rb"(?mi).*^(?=[^\n]{0,200}\bactivity\b)[^\n]{0,200}\bpattern\b",
    TABLE: rb"[a-z_]+,[^\0]*\Z",
}


def model_kind(name: str) -> str:
    return f"a model for '{name}'"


def kind_of(path: Path) -> str | None:
    """None for an empty file."""
    sample = _sample(path)
    if not sample:
        return None
    if named := re.match(rb'MOTE.{6}\{"kind": "(\w+)"', sample, re.S):
        return model_kind(named[1].decode())
    return next((kind for kind, pattern in _SIGNATURES.items() if re.match(pattern, sample, re.S)), OTHER)


def is_named_as_labels(path: Path) -> bool:
    """A recording takes such a file for its labels whatever it holds, even if it is empty."""
    return bool(re.fullmatch(r"(.*[._ -])?labels" + LABEL_ENDING, path.name, re.I))


def first_columns(path: Path) -> list[bytes]:
    """What tells one TABLE from another. Later columns depend on classes and options."""
    return _sample(path).splitlines()[0].split(b",")[:3]


def _sample(path: Path) -> bytes:
    """The start of a file, without a byte-order mark; and the end of a PDF or zip file, which names its maker there."""
    with path.open("rb") as stream:
        sample = stream.read(_SAMPLE_BYTES)
        if sample.startswith((b"%PDF", b"PK")):
            stream.seek(max(0, path.stat().st_size - _SAMPLE_BYTES))
            sample += stream.read()
    return sample.removeprefix(b"\xef\xbb\xbf")
