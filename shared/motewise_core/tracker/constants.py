"""The tracker's fitted constants. `python -m tools.road.refit` rewrites the values, from validation streets.

Each comment starts with the range that the fit may use. Scores are log-likelihood ratios in 1/16 nat, and weights
are in 1/16. A `_Q6` is 64 times a natural logarithm.
"""

from motewise_core.viper import const

# A sighting's log-odds.
NODE_ODDS_Q4 = const(20)  # 8..24: weight of the node's own odds
SURE_Q4 = const(46)  # 32..112: from which it updates its node's usual level
LOUD_Q4 = const(22)  # 0..64: added for being as loud as the node's usual vehicle
LANE_TOLERANCE_Q4 = const(33)  # 16..128: how far below the usual level that still holds, as the far lane is quieter
QUIET_Q4 = const(4)  # 0..16: taken off for each further decibel
CLUTTER_Q4 = const(7)  # 0..32: weight of the logarithm of its node's recent clutter,
FEW_CLUTTER_Q4 = const(14)  # 0..32: or with under three nodes, where any sightings lie on a line
DISTANT_Q4 = const(-16)  # -24..32: taken off while its node hears another road
WEATHER_Q4 = const(15)  # -16..32: and while it hears gusts,
GUSTS_Q4 = const(9)  # 0..64: when clutter has this weight instead
TAIL_Q4 = const(26)  # 20..48: taken off for lying on the tail of another sighting's peak,
CLEAR_Q4 = const(152)  # 32..160: and nothing from this far over that tail
WEAK_Q4 = const(59)  # -16..64: a sighting is weak below these odds
BURST_Q4 = const(10)  # 0..20: taken off a weak sighting for each other one close in time,
BURST_TRAFFIC_Q4 = const(9)  # 0..32: beyond this fraction of the vehicles to be expected in that time
AT_ONCE_Q4 = const(40)  # 0..64: taken off for each other node that heard a peak at the same moment,
AT_ONCE_MS = const(380)  # 150..600: or within this,
AT_ONCE_PER_HOUR = const(390)  # 80..480: on an empty road, and nothing from this rate of traffic

# Its error in time is JITTER_MS, plus its `sigma_q8` times its width, plus the drift in a vehicle's speed.
JITTER_MS = const(40)  # 16..128
MIN_SIGMA_Q8 = const(29)  # 8..96: at the best odds
SIGMA_SLOPE_Q8 = const(123)  # 16..128: more for each 16 nat below them
DRIFT_Q10 = const(22)  # 0..40: of the time that the track spans

# Its benefit to a track.
HIT_Q4 = const(49)  # 8..88: for being right on the line; a track's first earns nothing
ODDS_WEIGHT_Q4 = const(23)  # 8..44: of its odds, since the nodes' mistakes go together
WIDTH_SIGMA_Q4 = const(4)  # 4..24: of ln(width), as a multiple of its `sigma_q8`
LEVEL_SIGMA_Q4 = const(29)  # 16..72: of one vehicle's levels
WIDENING_Q6 = const(11)  # 0..32: of a real pass over a point source's, by its axles and echoes, until that is learned
SHARED_Q4 = const(0)  # 0..40: lost if another track wins it: the two vehicles made one peak

# A track's cost.
PAIR_Q4 = const(40)  # 0..112: for a free choice of slowness
RANGE_SIGMA_Q6 = const(18)  # 6..40: of its mean error in ln(width): peaks that are all too narrow or wide for its speed
SINGLE_Q4 = const(7)  # -24..64: for being heard at one place of several
LONE_Q4 = const(16)  # -16..64: for being heard where all nodes stand at one place
UNPROVEN_Q4 = const(40)  # 0..48: more for that, halved by each sure vehicle: there may be no traffic at all
BIRTH_WEIGHT_Q4 = const(25)  # 8..48: of the logarithm of the rate of traffic
MIN_PER_HOUR = const(44)  # 4..120: added to that rate, which bounds the cost on an empty road,
LONE_PER_HOUR = const(12)  # 4..80: or where all nodes stand at one place
FAR_COST_Q4 = const(-38)  # -64..80: for being on another road
START_DEVIATION_Q10 = const(234)  # 200..800: of ln(slowness), until vehicles have been timed
SPREAD_Q4 = const(10)  # 8..64: the sigma of ln(slowness), as a multiple of the traffic's mean deviation
MISS_WEIGHT_Q4 = const(24)  # 4..40: of a miss: a listening node with no sighting
SINGLE_MISS_Q4 = const(61)  # 0..64: more for each miss of a track heard at one place
REPORT_MS = const(1608)  # 1000..3400: from which it is a miss, plus the time to go 6 m
MASKED_Q4 = const(1)  # 0..24: the least cost of a miss
MASK_Q4 = const(-28)  # -32..112: a peak no more than this over another vehicle's sound is hidden
UNMASK_Q4 = const(134)  # 48..320: and with this much more it is fully visible

# Whether a chosen track is a vehicle of its own on this road.
LENGTH_DM = const(88)  # 40..140: tracks in one lane that stay closer than this are the ends of one vehicle,
LONGER_DM = const(40)  # 0..64: or this much more, if either is of a loud class
FAR_Q6 = const(53)  # 24..128: a track whose range is this far over its lane's is on another road
FAR_TRAFFIC_Q4 = const(3)  # -2..8: less this times ln(1 + the other road's traffic over this one's)

# Classes.
WIDTH_WEIGHT_Q4 = const(22)  # 0..32: of width, as a long vehicle makes a wide peak
WIDTH_SPEED_Q4 = const(8)  # 0..16: the part of a vehicle's speed taken out of its width, as both err together
START_SIGMA_Q4 = const(50)  # 40..64: of level within a class
CAUTION_Q4 = const(12)  # 0..16: the part of the model's offsets in level that is added to them at first
VARIANCE_Q4 = const(9)  # 8..20: of spectral odds within a class, over `apart_q4`; 16 if they were true log-odds
VARIANCE_PRIOR = const(20)  # 8..64: the vehicles that these two count as
OFFSET_PRIOR = const(8)  # 2..24: and the vehicles of a class that its trained offsets count as
