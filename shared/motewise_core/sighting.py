"""What one node says about one passing vehicle."""

MAX_CLASSES = 8


class Sighting:
    """Reused in place, so that listening allocates nothing."""

    # The head sets these for a pair's sweep, whose width is distance / speed.
    direction = 0  # 1 towards larger x, or -1
    lane = 0  # -1 for the nearer, 1 for the further, or 0 if unknown

    def __init__(self, classes: int) -> None:
        self.time_ms = 0  # of closest approach, in the holder's ticks
        self.odds_q4 = 0  # log-odds of a vehicle against noise, in 1/16 nat: -128..127
        self.width_ms = 0  # from closest approach to half power, about distance / speed: up to 32767
        self.level_q4 = 0  # at closest approach, as in `levels_q4`
        self.class_costs_q4 = bytearray(classes)  # 1/16 nat above the likeliest class
