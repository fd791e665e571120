"""The road's records: those that nodes send, and those that the head keeps in its journal."""

import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.sighting import Sighting
    from motewise_core.tracker import Pass

# From a node. Kind 1 is the zone scheme's report.
SIGHTING_KIND = 2  # SIGHTING, then a cost u8 per class
LEVELS_KIND = 3  # levels_q4 i16 per band
SIGHTING = "<bHH"  # odds_q4, width_ms, level_q4 in 12 bits; then direction and lane, each in 2 signed bits
SIGHTING_BYTES = 5
NO_SWEEP = 1  # the lane of a sighting with no direction, from a pair that has lost a microphone
MAX_POLICY_BYTES = 48  # of a record that a policy posts

# Why time is unreliable. Journals store these codes, and logs the texts.
RELIABLE = 0
DENSE = 1
QUEUE = 2
WEATHER = 3
OTHER_TRAFFIC = 4
TOO_FEW_NODES = 5
WRONG_SPACING = 6
CAUSES = ("", "dense", "queue", "wind or rain", "other traffic", "too few nodes", "wrong pair_m")  # by code

# In the journal. A pass is a short entry whose tag is its confidence.
PASS = "<HB"  # (speed_dkmh * PASS_CLASSES + class + 1) * 3 + direction + 1, nodes that heard it
PASS_CLASSES = 9  # unknown, and eight more
MINUTE_LEVELS_TAG = 134
MINUTE_LEVEL = "<BH"  # node id, level_q4; one for each node that is up
UNRELIABLE_SWITCH = 0  # no node has this id; its value is 0, or 1 with no known cause, or else 1 plus the cause
_MAX_SPEED_DKMH = 2400  # keeps PASS within 16 bits


def pack_sweep(level_q4: int, direction: int, lane: int) -> int:
    """What a pair sends in a level's place."""
    return level_q4 | (direction & 3) << 12 | (lane & 3) << 14


def unpack_sighting(payload: bytes, sighting: "Sighting") -> None:
    sighting.odds_q4, sighting.width_ms, packed = struct.unpack_from(SIGHTING, payload)
    sighting.level_q4 = packed & 4095
    sighting.direction = ((packed >> 12) + 2 & 3) - 2
    sighting.lane = ((packed >> 14) + 2 & 3) - 2
    sighting.class_costs_q4[:] = payload[SIGHTING_BYTES:]


def pack_pass(vehicle: "Pass") -> bytes:
    speed_dkmh = vehicle.speed_dkmh if vehicle.speed_dkmh <= _MAX_SPEED_DKMH else 0
    packed = (speed_dkmh * PASS_CLASSES + vehicle.class_index + 1) * 3 + vehicle.direction + 1
    return struct.pack(PASS, packed, bin(vehicle.nodes).count("1"))


def unpack_pass(body: bytes) -> "tuple[int, int, int, int]":
    """Class index, direction, speed_dkmh, and how many nodes heard it."""
    packed, heard_by = struct.unpack(PASS, body)
    return packed // 3 % PASS_CLASSES - 1, packed % 3 - 1, packed // 3 // PASS_CLASSES, heard_by


def pack_levels(levels: bytes) -> bytes:
    """16-bit levels as 12 bits each, which lets 16 nodes record through a UART."""
    packed = bytearray()
    levels += b"\0\0"
    for at in range(0, len(levels) - 3, 4):
        packed.append(levels[at])
        packed.append(levels[at + 2])
        packed.append(levels[at + 1] & 15 | (levels[at + 3] & 15) << 4)
    return bytes(packed)


def unpack_levels(packed: bytes) -> "list[int]":
    """An odd number of bands comes back with a zero after it."""
    levels_q4 = []
    for at in range(0, len(packed) - 2, 3):
        levels_q4.append(packed[at] | (packed[at + 2] & 15) << 8)
        levels_q4.append(packed[at + 1] | packed[at + 2] >> 4 << 8)
    return levels_q4
