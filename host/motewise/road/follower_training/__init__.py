"""Trains a node's pass follower from labelled band levels.

train_follower(model, examples, seed=0)
rows = listen(model, levels_q4, naps=True).sightings
"""

from motewise.road.follower_training.fitting import train_follower
from motewise.road.follower_training.playback import listen

__all__ = ["listen", "train_follower"]
