"""The tracker's settings in a road model."""

from collections.abc import Sequence
from typing import Any

from motewise_core.model import Model


def default_tracker() -> dict[str, Any]:
    """Settings for a street of which nothing is known."""
    return {"usual_dkmh": 450}


def train_tracker(model: Model, examples: Sequence[Any]) -> None:
    """Set `meta["tracker"]`."""
    model.meta["tracker"] = default_tracker()
