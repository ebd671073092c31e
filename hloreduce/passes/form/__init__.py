"""From StableHLO's reductions to the normal form."""
