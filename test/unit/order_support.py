"""Rows that are hard to put in order, and NumPy's order for them."""

import jax.numpy as jnp
import numpy as np

RNG = np.random.default_rng(0)


def rows_of_every_kind(length, dtype):
    """Random, sorted, reversed, constant, tied, periodic, and at the edges of the type."""
    bits = RNG.integers(0, 256, (length, np.dtype(dtype).itemsize), "u1").view(dtype)[:, 0]
    if jnp.issubdtype(dtype, jnp.floating):
        edges = np.array([np.nan, -np.nan, 0.0, -0.0, np.inf, -np.inf], dtype)
        random, ends = RNG.standard_normal(length).astype(dtype), np.array([-1, 2**63 - 1]).astype(f"i{bits.itemsize}")
        ends = np.array([-1, np.iinfo(ends.dtype).max], ends.dtype).view(dtype)
    else:
        random, edges = bits, np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0], dtype)
        ends = edges[:2]
    ordered, spikes = (
        np.sort(random.astype("f8")).astype(random.dtype) if bits.itemsize < 8 else np.sort(random),
        np.arange(length),
    )
    rows = [
        random,
        ordered,
        ordered[::-1],
        np.ones(length),
        RNG.integers(0, 3, length),
        spikes * (spikes % 16 < 2) % 101,
    ]
    rows += [bits, RNG.choice(edges, length), *(np.full(length, end) for end in ends)]
    return np.stack([row.astype(dtype) for row in rows])


def total_order(x):
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return x
    bits = x.view(f"i{x.itemsize}")
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def stable_order(x):
    with np.errstate(invalid="ignore"):
        return np.argsort(x.astype("f8") if jnp.issubdtype(x.dtype, jnp.floating) else x, -1, kind="stable")
