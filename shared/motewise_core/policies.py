"""The built-in policies, by the names that site files and `--policy` use."""

from motewise_core.road.policy import Policy
from motewise_core.road.thrifty import Thrifty
from motewise_core.zone.policies import Always, Paper

POLICIES: "dict[str, type[Policy]]" = {"always": Always, "paper": Paper, "thrifty": Thrifty}
