"""Accuracy of road counting, and the making of the starter model."""
