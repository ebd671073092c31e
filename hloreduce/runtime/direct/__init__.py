"""Calling kernels on NumPy arrays where they lie, with no JAX."""
