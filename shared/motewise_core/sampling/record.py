"""A round's record on the radio, and its entries in the journal."""

KIND = 5
VALUE = "<Bf"  # a record is any number of these: a channel, and its value or NaN
VALUE_BYTES = 5
MISSING = float("nan")

READINGS_TAG = 160  # every node's VALUEs; a channel is an index into the head's `names`
FUSED_CLASS_TAG = 161
FUSED_CLASS = "<BB"  # how many readings were usable, and the class's index
FUSED_NUMBER_TAG = 162
FUSED_NUMBER = "<Bf"  # the same, and the number
SIGNAL_TAG = 163  # every node's VALUE; a channel is a node's id, and a value is in dBm

_MAX_TOLERANCE_MS = 30_000


def tolerance_ms(every_ms: int) -> int:
    """A sample belongs to a round if it is nearer than this."""
    return min(every_ms >> 1, _MAX_TOLERANCE_MS)
