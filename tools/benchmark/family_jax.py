"""The family's cases in `jax.numpy` and `lax`, for both `jax.jit` and `hloreduce.jit`."""

import math
import operator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import sparse

cumsum, cummax, cumlogsumexp, top_k = jnp.cumsum, lax.cummax, lax.cumlogsumexp, lax.top_k
softmax, coo_product, csr_product = jax.nn.softmax, operator.matmul, operator.matmul


def _gradient(function):
    return lambda *arrays, **options: jax.vjp(partial(function, **options), *arrays[:-1])[1](arrays[-1])


def _norm(axes):
    def norm(x, scale, bias):
        return (x - x.mean(axes, keepdims=True)) * lax.rsqrt(x.var(axes, keepdims=True) + 1e-5) * scale + bias

    return norm


layer_norm, batch_norm = _norm(1), _norm((0, 1, 2))
layer_norm_gradient, batch_norm_gradient = _gradient(layer_norm), _gradient(batch_norm)


def rms_norm(x, scale):
    return x * lax.rsqrt((x * x).mean(1, keepdims=True) + 1e-5) * scale


def nearest(x, y):
    return ((x[:, None] - y) ** 2).sum(2).argmin(1)


def density(x, y):
    return jnp.exp(-0.5 * ((x[:, None] - y) ** 2).sum(2)).mean(1)


def product_max(x, y):
    return (x @ y.T).max(1)


def product_logsumexp(x, y):
    return jax.nn.logsumexp(x @ y.T, 1)


def moving_mean(x, window):
    return lax.reduce_window(x, 0.0, lax.add, window, (1,) * x.ndim, "VALID") / math.prod(window)


def moving_max(x, window):
    lowest = np.uint8(0) if x.dtype == np.uint8 else -np.inf
    return lax.reduce_window(x, lowest, lax.max, window, (1,) * x.ndim, "VALID")


def max_pool(x, size, stride, padding):
    margins = (0, 0), (padding, padding), (padding, padding), (0, 0)
    return lax.reduce_window(x, -np.inf, lax.max, (1, size, size, 1), (1, stride, stride, 1), margins)


max_pool_gradient = _gradient(max_pool)


def segment_sum(x, ids, count, ordered):
    return jax.ops.segment_sum(x, ids, count, indices_are_sorted=ordered)


def segment_max(x, ids, count, ordered):
    return jax.ops.segment_max(x, ids, count, indices_are_sorted=ordered)


def bincount(x, count):
    return jnp.bincount(x, length=count)


def row_counts(x, count):
    return jax.vmap(partial(bincount, count=count))(x)


def coo_matrix(values, rows, columns, size):
    return sparse.BCOO((values, jnp.stack([rows, columns], 1).astype(np.int32)), shape=(size, size))


def csr_matrix(values, rows, columns, size):
    starts = np.searchsorted(rows, np.arange(size + 1))
    return sparse.BCSR((values, columns.astype(np.int32), jnp.asarray(starts, np.int32)), shape=(size, size))


def neighbour_sum(x, senders, receivers):
    return segment_sum(x[senders], receivers, len(x), ordered=True)


def sort(x, axis):
    return jnp.sort(x, axis)


def argsort(x, axis):
    return jnp.argsort(x, axis)


def median(x):
    return jnp.median(x, -1)
