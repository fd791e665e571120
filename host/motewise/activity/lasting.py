"""Whether an activity goes on through the silence after an event, as sleep does once the mattress is pressed."""

from collections.abc import Sequence

import numpy as np

from motewise.activity.features import PAUSE_S, Vocabulary, indices_in
from motewise.activity.logs import UNLABELLED, Log, Names
from motewise.modelfile import get_table, put_table
from motewise_core.model import Model

MIN_SILENCE_S = 60.0  # a shorter one is the ordinary space between events
_ON_STATES = ("on", "open", "opened", "present", "true", "occupied", "detected", "pressed", "start", "high")
_LONGEST_TIMES = 3  # a silence this many times the longest in training is more likely a gap in the log
_TABLE = "host.silences"


def learn_lasting(model: Model, logs: Sequence[Log], vocabulary: Vocabulary, activities: Names) -> None:
    """For each activity and symbol: seconds of silence that the activity filled, of all silence, and the longest."""
    table = np.zeros((3, len(activities.names), len(vocabulary)), np.float32)
    for log in logs:
        labels = np.append(indices_in(activities, log.activities), UNLABELLED)[log.labels[:, 0]]
        symbols = vocabulary.symbols(log)
        used = (labels != UNLABELLED) & (symbols >= 0) & (log.silences_s > MIN_SILENCE_S)
        cells = labels[used], symbols[used]
        np.add.at(table[0], cells, log.labelled_s[used])
        np.add.at(table[1], cells, log.silences_s[used])
        np.maximum.at(table[2], cells, log.labelled_s[used])
    put_table(model, _TABLE, table)


class Lasting:
    """Where training says little, a sensor that has come on counts as a silence of PAUSE_S that was filled."""

    def __init__(self, model: Model, vocabulary: Vocabulary, activity_count: int) -> None:
        self._is_on = np.array([state.lower() in _ON_STATES for _, state in vocabulary.settings["cues"]] + [False])
        table = np.zeros((3, activity_count + 1, len(vocabulary) + 1))  # -1 is unknown, in both
        if _TABLE in model.tables:
            learnt = get_table(model, _TABLE)
            table[:, : learnt.shape[1], :-1] = learnt
        self._filled_s, self._all_s, longest_s = table
        self._most_s = np.maximum(_LONGEST_TIMES * longest_s.max(axis=1), PAUSE_S)

    def __call__(self, log: Log, symbols: np.ndarray, leaders: np.ndarray) -> np.ndarray:
        """For each event, whether its leading activity goes on through a silence after it."""
        silences_s = np.append(np.diff(log.times_s), log.silences_s[-1:])
        # A state's own end shows that the log has no gap.
        until_off = self._is_on[symbols] & np.append(log.sensors[1:] == log.sensors[:-1], False)
        share = (self._filled_s[leaders, symbols] + PAUSE_S * self._is_on[symbols]) / (
            self._all_s[leaders, symbols] + PAUSE_S
        )
        possible = until_off | (silences_s <= self._most_s[leaders])
        return (silences_s > MIN_SILENCE_S) & (share >= 0.5) & possible & (leaders >= 0)
