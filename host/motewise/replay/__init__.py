"""Runs a whole cluster over a recording, in virtual time, with a lossy radio."""

from motewise.replay.results import Replay
from motewise.replay.run import replay, replay_levels

__all__ = ["Replay", "replay", "replay_levels"]
