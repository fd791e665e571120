"""The record that a flow-meter node sends for each use or leak."""

KIND = 4
LAYOUT = "<IIbBB"  # duration_ms, volume_ml, class (-1 if unknown), confidence, leak
BYTES = 11
