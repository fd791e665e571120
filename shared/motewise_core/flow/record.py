"""The record that a flow-meter node sends for each use or leak. The host decodes it from these three names."""

KIND = 4
FIELDS = "duration_ms volume_ml class_index confidence leak"  # class_index is -1 if unknown
LAYOUT = "<IIbBB"
