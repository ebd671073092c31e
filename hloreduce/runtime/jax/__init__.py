"""The primitive, and all else that imports JAX as it loads."""
