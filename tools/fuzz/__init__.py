"""A fuzzer of whole JAX programs: `python -m tools.fuzz --help`."""
