"""Collects a head's journal and its live passes into a log.

from motewise.monitor import monitor
from motewise.site import load_site

monitor(load_site("site.toml"), "count.db", seconds=0)  # fetch what the head has kept, and return
"""

from motewise.monitor.corrections import date_run, logged_runs, rescale, shift_runs
from motewise.monitor.download import JournalDownload
from motewise.monitor.loop import Observer, Summary, Update, monitor

__all__ = [
    "JournalDownload",
    "Observer",
    "Summary",
    "Update",
    "date_run",
    "logged_runs",
    "monitor",
    "rescale",
    "shift_runs",
]
