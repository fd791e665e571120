"""Recognises uses of water in a flow trace, and finds leaks. See docs/events.md.

examples = [from_class(read_trace("shower.csv"), "shower"), from_class(read_trace("tap.csv"), "tap")]
model = train_events(examples).model
events = classify(model, read_trace("house.csv")).events
"""

from motewise._common.metrics import Confusion
from motewise.events.classifying import LEAK, Classified, Event, classify
from motewise.events.daily import Daily, daily_use, plot_daily
from motewise.events.examples import Examples, class_files, from_class, from_labels
from motewise.events.meter_files import read_trace
from motewise.events.splitting import Splitting
from motewise.events.trace import Trace, make_trace
from motewise.events.training import METHODS, Trained, train_events

__all__ = [
    "LEAK",
    "METHODS",
    "Classified",
    "Confusion",
    "Daily",
    "Event",
    "Examples",
    "Splitting",
    "Trace",
    "Trained",
    "class_files",
    "classify",
    "daily_use",
    "from_class",
    "from_labels",
    "make_trace",
    "plot_daily",
    "read_trace",
    "train_events",
]
