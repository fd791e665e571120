"""Main loops. `boot` runs the one that a board's settings name."""
