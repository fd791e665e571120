"""A node's status: unsigned 16-bit fields, and how the head sums each up over a period for its journal.

Uplink, head, serial link, journal and host all follow this file. To add a field, give it the next index, raise COUNT,
and name it in one of the three masks. It reaches the log's `Health` column of the same name in lower case. Stored
journals know a field by its index, so never reorder or remove one. The radio packet grows, so flash every board.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    Field = int  # an index into `Uplink.status` and `Peer.status`; the host finds the names by this annotation

FLAGS: "Field" = 0  # wire.FLAG_ bits
BATTERY_MV: "Field" = 1  # 0 if unknown
IDENTITY: "Field" = 2  # of the node's model
FLOOR_Q4: "Field" = 3  # noise floor
LEVEL_Q4: "Field" = 4  # latest sound level
FRAMES: "Field" = 5  # sent
UNANSWERED: "Field" = 6  # frames that no radio acknowledged
ASLEEP_S: "Field" = 7
VERSION: "Field" = 8  # of what all boards must share beside the model: firmware, policy and channel
BUILD: "Field" = 9  # of all this node's files; odd while it is on trial after an update
COUNT = 10  # at most 30, so that a mask is a small integer on a board
HEAD_LISTENING_S = UNANSWERED  # in the journal's row for a head with windows, whose FRAMES are its radio's starts

# A field in none of these masks is only shown live.
ORED = 1 << FLAGS  # every bit that was set in the period
LAST = 1 << BATTERY_MV | 1 << FLOOR_Q4  # the period's last value
DIFFERENCED = 1 << FRAMES | 1 << UNANSWERED | 1 << ASLEEP_S  # the increase of a total that runs from boot and wraps

JOURNALED = ORED | LAST | DIFFERENCED
LAYOUT = "<" + "H" * COUNT
BYTES = 2 * COUNT
