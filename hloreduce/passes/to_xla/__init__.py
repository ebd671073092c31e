"""From the normal form back to plain StableHLO."""
