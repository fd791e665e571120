"""A pair's first vehicles teach it the lanes and its bar, and get rough speeds. A file can be heard twice instead."""

from array import array
from collections.abc import Iterable
from itertools import chain, islice
from typing import Any

import numpy as np

from motewise.replay.in_process import HostNode, HostRuntime
from motewise_core.model import Model
from motewise_core.road.pair_node import PairNode

_ENOUGH_SWEEPS = 16
_MAX_MS = 30 * 60_000


class FirstPass(HostRuntime):
    """Makes a node that has already heard the start of these blocks of rows."""

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self._blocks = blocks
        self.knows_lanes = False

    def node(self, part: Model, config: dict[str, Any], entropy: bytes) -> HostNode:
        scout = PairNode(part, config, entropy)
        lanes, end_ms = scout.judge.lanes, 0
        for row in islice(chain.from_iterable(self._blocks), _MAX_MS // scout.slice_ms):
            scout.hear(array("h", row.tobytes()), end_ms := end_ms + scout.slice_ms)
            if scout.finder.measured >= _ENOUGH_SWEEPS and lanes.is_known():
                break
        scout.hear(array("h", bytes(2 * scout.columns)), end_ms + scout.slice_ms)  # silence finishes its search
        self.knows_lanes = lanes.is_known()
        host = super().node(part, config, entropy)
        assert isinstance(host.node, PairNode)
        host.node.finder, host.node.judge = scout.finder, scout.judge
        return host
