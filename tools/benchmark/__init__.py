"""The one speed benchmark: `python -m tools.benchmark --help`."""
