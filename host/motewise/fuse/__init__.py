"""Learns to fuse a table of sensor readings into a number or a class. See docs/fuse.md.

trained = train_table(read_table("readings.csv"), "field_mean")
fused = apply_table(trained.model, read_table("today.csv"))
"""

from motewise.fuse.columns import apply_table, train_table
from motewise.fuse.fusing import Fused, Trained, apply_readings, train_readings

__all__ = ["Fused", "Trained", "apply_readings", "apply_table", "train_readings", "train_table"]
