"""Train, simulate, flash, log and report. Each job is a subpackage; see docs/api.md."""
