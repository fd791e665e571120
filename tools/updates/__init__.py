"""`motewise update` on virtual boards: `python -m tools.updates`."""
