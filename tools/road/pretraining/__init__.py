"""Trains the follower's detector from random weights, on streets simulated in the band-power domain."""
