"""Road traffic: training and scoring."""
