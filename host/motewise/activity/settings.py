"""The settings of an activity model, under their stored names."""

from typing import NotRequired, TypedDict

from motewise_core.model import Model


class VocabularySettings(TypedDict):
    sensors: list[str]
    cues: list[tuple[int, str]]  # the symbols, as (sensor, state)
    medians: list[float]  # of each sensor's readings; 0 if it has none


class ActivitySettings(VocabularySettings):
    activities: list[str]
    on_object: list[bool]  # for each sensor; otherwise it watches a place
    notes: list[str]
    drafted: NotRequired[bool]  # whether the ontology was drafted from the labels
    done_nats: NotRequired[float]  # the penalty on a completed activity, which is fitted last


def settings_of(model: Model) -> ActivitySettings:
    return model.meta["host"]
