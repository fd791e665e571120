"""Small helpers that several jobs share."""
