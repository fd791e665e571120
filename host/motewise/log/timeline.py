"""The core's timeline of coverage, with its causes as a log has them."""

from motewise.log.records import Stretch as Stretch
from motewise_core.road.records import CAUSES
from motewise_core.store.timeline import UNRELIABLE as UNRELIABLE
from motewise_core.store.timeline import Timeline as Timeline


def cause_of(code: int) -> bool | str:
    """The head's code for a cause, as a `Stretch` has it. One that this release does not know is only True."""
    return CAUSES[code] if 0 < code < len(CAUSES) else bool(code)


def journaled_cause(value: int) -> bool | str:
    """The same for the value of the journal's UNRELIABLE switch."""
    return cause_of(value - 1) if value > 1 else value > 0
