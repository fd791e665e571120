"""Nodes that sample together in rounds which the head times, and the rows that the head makes of them."""
