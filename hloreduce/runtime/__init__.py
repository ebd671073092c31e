"""Running modules under JAX. Only the files that need JAX import it, so the reference back end starts quickly."""
