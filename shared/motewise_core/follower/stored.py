"""The follower's part of a model file: the names of its tables, and its settings. The file format fixes both."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    class FollowerSettings(TypedDict):
        """A model's `meta["follower"]`."""

        least_odds_q4: int  # the minimum log-odds of a sighting that is sent
        calm_q8: int  # the minimum log-odds of a clear road for a nap
        longest_nap: int  # in slices
        usual_q4: int  # the usual vehicle's level at power-on
        usual_width_q4: int  # and its width, in slices


# Each name below follows this. On a board, strings of over 10 characters cost more heap than short ones.
PREFIX = "node.follower."

CLASS_NETWORK = "class."  # the start of its tables' names
DETECTOR_TABLE = "detector"  # two rows, each as in `convolution`: the usual network, and one for gusts
ARCS_TABLE = "arcs"  # the activity HMM's transitions
LOG_ADD_TABLE = "gains"  # see `kernels.class_features`
