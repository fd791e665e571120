"""Trains the paper's zone scheme: its HMM and the neural fuser."""
