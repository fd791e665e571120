"""The papers' experiments, and each method's accuracy on public data."""
