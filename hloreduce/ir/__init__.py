"""The typed, immutable IR."""
