"""The accumulators of exact sums."""
