"""Collects training data in the street.

from motewise.record import record, terminal_keys
from motewise.site import load_site

tally = record(load_site("site.toml"), "street", minutes=30, keys=terminal_keys)
"""

from motewise.record.clip import Clip, record_clip
from motewise.record.keys import Keys, class_keys, terminal_keys
from motewise.record.levels import Recorded, record

__all__ = ["Clip", "Keys", "Recorded", "class_keys", "record", "record_clip", "terminal_keys"]
