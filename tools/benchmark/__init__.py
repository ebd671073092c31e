"""The speed benchmark: `python -m tools.benchmark --help`."""
