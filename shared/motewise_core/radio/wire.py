"""The radio packets' layouts, all little-endian. docs/formats.md describes them.

up:    UP_HEADER | status.LAYOUT, CLOCK and SLEEP, each if flagged | (RECORD_HEADER | payload)... | tag
down:  kind, node id | REPLY, and WINDOWS from a head on a battery; or a session | tag
"""

MAX_PACKET_BYTES = 250
TAG_BYTES = 8

UP_HEADER = "<BB4sH"  # kind, node id, session, sequence
UP_HEADER_BYTES = 8
KIND_UP = 0x10
WANTS_REPLY = 0x01
HAS_STATUS = 0x02
CONTINUES = 0x08  # the node has restarted, but its records' serials run on
HAS_CLOCK = 0x04
# From a node that retains records: its boot id and ticks, for how many ms it has listened and still has every record,
# and the serial and number of those not yet delivered.
CLOCK = "<HIIHB"
CLOCK_BYTES = 13
HAS_SLEEP = 0x40
SLEEP = "<IIh"  # from a node that keeps to windows: its raw ticks, those spent asleep, and its SleepClock.error_q20
SLEEP_BYTES = 10
UP_FLAGS = WANTS_REPLY | HAS_STATUS | HAS_CLOCK | CONTINUES | HAS_SLEEP

DOWN_HEADER_BYTES = 2  # kind, node id
KIND_REPLY = 0x20
KIND_OFFER = 0x21
REPLY = "<IBB"  # rsv as milliseconds to idle, st, mode
REPLY_BYTES = 6
# The ms from the frame's arrival to the next window; the seconds for which the head listens anyway; the node's
# SleepClock.error_q20; and after how many seconds of sleep to ask again, where 0 means staying awake.
WINDOWS = "<HBhB"
SESSION_BYTES = 4

KIND_BEACON = 0x30  # kind | tag, broadcast for other nodes to measure

KIND_TO_RECEIVER = 0x40  # from the host to a node that is being updated; the head only relays these two
KIND_FROM_RECEIVER = 0x41

RECORD_HEADER = "<BBHI"  # kind, payload bytes, serial, age_ms; each application declares its kinds, 1 to 127
RECORD_HEADER_BYTES = 8
MAX_AGE_MS = 0x0FFFFFFF  # three days
RETAINED = 0x80  # added to a kind: the record is sent again in each new session, and has serials of its own
RETAIN_MS = 180_000

MODE_COUNT = 0
MODE_UPDATE = 1  # nodes stay awake, and report their health often
MODE_RECORD = 2  # they also send their raw readings
MODE_SETTLE = 3  # as MODE_UPDATE, and a node on trial keeps the version that the head accepts
MODE_MASK = 3  # the rest of a reply's mode byte is for that node alone:
CALLED = 0x40  # restart as the receiver of an update
DISOWNED = 0x80  # it has another model or version than the head

FLAG_DEAD_INPUT = 0x01
FLAG_CLIPPING = 0x02
FLAG_OVERRUN = 0x04
FLAG_TOO_SLOW = 0x08
FLAG_SELFTEST_FAILED = 0x10
FLAG_SUSTAINED = 0x20  # loud, with no passes to tell apart
FLAG_DROPPED = 0x40  # records were lost while the head was out of reach
FLAG_ULAB = 0x80
FLAG_RADIO_ERRORS = 0x100
FLAG_WATCHDOG_RESET = 0x200
FLAG_WEATHER = 0x400  # gusts nearly as loud as vehicles; with FLAG_SUSTAINED, that sound is wind or rain
FLAG_DISTANT = 0x800  # another road's vehicles are nearly as loud as this one's
FLAG_DEAD_CHANNEL = 0x1000  # a pair hears with one microphone only
FLAG_WRONG_SPACING = 0x2000  # a pair's delays do not fit its pair_m
FLAG_MISSING_READING = 0x4000  # in the last round
FLAGS_SOUND = FLAG_SUSTAINED | FLAG_WEATHER | FLAG_DISTANT  # about the place, and no fault of the node
FLAGS_DEAF = FLAG_DEAD_INPUT | FLAG_TOO_SLOW | FLAG_SELFTEST_FAILED

REPLY_AFTER_MS = 40_000  # this long after its last reply, a node asks for one along with its records
HEARTBEAT_MS = 60_000  # and this long after, it asks even with no records
SHIFT_MS = 240_000  # the sleep that a head orders; also the longest that a sleeper takes to cover for a node that dies
OFFER_WAIT_MS = 20  # how long a node listens after retained records, in case the head has rebooted
QUICK_REPLY_MS = 80  # how long a node waits for a reply that the head does not hold for the epoch's end

# A head on a battery. With the age of its horizon, the period bounds what a power cut loses.
WINDOW_PERIOD_MS = 5120
SLICE_MS = 128  # a node has a chance to send at least this often
WINDOW_MS = SLICE_MS + 12
RETRIES_MS = 2 * SLICE_MS  # a node whose frame is lost goes on trying for this long after the window
LINGER_MS = 2 * SLICE_MS + 80  # the head listens on after an offer or a full packet
