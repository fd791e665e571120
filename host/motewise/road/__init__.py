"""Road traffic: training a model, setting up a cluster with it, and scoring the results."""

from motewise.road.models import load_road_model

__all__ = ["load_road_model"]
