"""When a recording began, by what its file says."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo

from motewise.recording import AudioFile

_FIRST_YEAR = 2005  # a recorder whose clock was never set says 1904, 1970, 1980 or 2000
_AUDIOMOTH = re.compile(r"Recorded at (\d\d:\d\d:\d\d) (\d\d)/(\d\d)/(\d{4}) \(UTC(?:([+-])(\d\d?)(?::(\d\d))?)?\)")
_IN_NAME = re.compile(r"(?<!\d)(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?:[-_ T]| at )?(\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)")


def start_time(audio: AudioFile, zone: tzinfo) -> tuple[datetime, str] | None:
    """The time, and where it was found. One with no offset is on the clock of `zone`.

    The time of the file's last change is not used, since copying changes it.
    """
    for text, origin, is_end in _claims(audio):
        try:
            when = datetime.fromisoformat(text)
        except ValueError:
            continue
        if _FIRST_YEAR <= when.year < 2100 and len(text) > len("2027-03-01"):
            when = when.replace(tzinfo=when.tzinfo or zone).astimezone(UTC)
            return (when - timedelta(seconds=audio.duration_s * is_end)).astimezone(zone), origin
    return None


def _claims(audio: AudioFile) -> Iterator[tuple[str, str, bool]]:
    """An ISO 8601 time, its origin, and whether it is that of the end; the most trustworthy first."""
    tags = {name.lower(): value.strip() for name, value in audio.tags.items()}
    yield tags.get("com.apple.quicktime.creationdate", ""), "tags", False  # an export renews creation_time
    if found := _AUDIOMOTH.search(tags.get("comment", "")):
        clock, day, month, year, sign, hours, minutes = found.groups(default="")
        yield f"{year}-{month}-{day} {clock}{sign or '+'}{hours:0>2}:{minutes:0>2}", "tags", False
    date, created = tags.get("date", ""), tags.get("creation_time", "")
    if len(date) == 10 and len(created) == 8:  # Broadcast WAV, which allows any separator
        yield re.sub(r"\D", "-", date) + " " + re.sub(r"\D", ":", created), "tags", False
    yield created, "tags", "com.android.version" in tags  # Android stamps a file when it closes it
    yield date, "tags", False
    if found := _IN_NAME.search(audio.path.stem):
        in_utc = audio.path.stem.startswith("PXL_")
        yield "{}-{}-{} {}:{}:{}".format(*found.groups()) + "Z" * in_utc, "name", False
