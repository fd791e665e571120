"""What nodes and a head are given at start-up, whether they run on boards or in a replay."""

from motewise.cluster.methods import TRACKS, Methods, choose_methods
from motewise.cluster.settings import head_config, node_config, settings_json

__all__ = ["TRACKS", "Methods", "choose_methods", "head_config", "node_config", "settings_json"]
