"""Labelled recordings of a simulated road. See docs/road.md."""

from motewise.synth.folder import synthesise
from motewise.synth.road import Road, Vehicle, street
from motewise.synth.scene import Scene
from motewise.synth.sound import RATE_HZ

__all__ = ["RATE_HZ", "Road", "Scene", "Vehicle", "street", "synthesise"]
