"""The family's cases in NumPy and SciPy. Given f64 inputs, these also make the expected results."""

import itertools
import operator

import numpy as np
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view

cummax, cumlogsumexp = np.maximum.accumulate, np.logaddexp.accumulate
coo_product = csr_product = operator.matmul


def softmax(x, axis):
    terms = np.exp(x - x.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


def _norm_and_gradient(axes):
    def standardise(x):
        centred = x - x.mean(axes, keepdims=True)
        factor = ((centred * centred).mean(axes, keepdims=True) + 1e-5) ** -0.5
        return centred * factor, factor

    def gradient(x, scale, bias, dy):
        (z, factor), dz, leading = standardise(x), dy * scale, tuple(range(x.ndim - 1))
        dx = factor * (dz - dz.mean(axes, keepdims=True) - z * (dz * z).mean(axes, keepdims=True))
        return dx, (dy * z).sum(leading), dy.sum(leading)

    return lambda x, scale, bias: standardise(x)[0] * scale + bias, gradient


layer_norm, layer_norm_gradient = _norm_and_gradient(1)
batch_norm, batch_norm_gradient = _norm_and_gradient((0, 1, 2))


def rms_norm(x, scale):
    return x * ((x * x).mean(1, keepdims=True) + 1e-5) ** -0.5 * scale


def _squared_distances(x, y):
    return (x * x).sum(1)[:, None] - 2 * x @ y.T + (y * y).sum(1)


def nearest(x, y):
    return _squared_distances(x, y).argmin(1)


def density(x, y):
    return np.exp(-0.5 * _squared_distances(x, y)).mean(1)


def product_max(x, y):
    return (x @ y.T).max(1)


def product_logsumexp(x, y):
    scores = x @ y.T
    peak = scores.max(1)
    return np.log(np.exp(scores - peak[:, None]).sum(1)) + peak


def cumsum(x, axis):
    return np.cumsum(x, axis, x.dtype)


def _slide(reduce, x, window):
    for axis, size in enumerate(window):
        x = reduce(sliding_window_view(x, size, axis), -1) if size > 1 else x
    return x


def moving_mean(x, window):
    return _slide(np.mean, x, window)


def moving_max(x, window):
    return _slide(np.max, x, window)


def _padded(x, padding):
    return np.pad(x, ((0, 0), (padding, padding), (padding, padding), (0, 0)), constant_values=-np.inf)


def _taps(padded, size, stride):
    """For each place in a square window, the view of what the windows hold there."""
    height, width = (extent - size + 1 for extent in padded.shape[1:3])
    places = itertools.product(range(size), repeat=2)
    return [padded[:, i : i + height : stride, j : j + width : stride] for i, j in places]


def max_pool(x, size, stride, padding):
    return np.maximum.reduce(_taps(_padded(x, padding), size, stride))


def max_pool_gradient(x, dy, size, stride, padding):
    padded = _padded(x, padding)
    chosen, dx = np.argmax(_taps(padded, size, stride), 0), np.zeros_like(padded)
    for place, tap in enumerate(_taps(dx, size, stride)):
        tap += dy * (chosen == place)
    return dx[:, padding : -padding or None, padding : -padding or None]


def _segments(ufunc, identity, x, ids, count, ordered):
    result = np.full((count, *x.shape[1:]), identity, x.dtype)
    if ordered:
        starts = np.flatnonzero(np.diff(ids, prepend=-1))
        result[ids[starts]] = ufunc.reduceat(x, starts)
    else:
        ufunc.at(result, ids, x)
    return result


def segment_sum(x, ids, count, ordered):
    return _segments(np.add, 0, x, ids, count, ordered)


def segment_max(x, ids, count, ordered):
    return _segments(np.maximum, -np.inf, x, ids, count, ordered)


def bincount(x, count):
    return np.bincount(x, minlength=count)


def row_counts(x, count):
    return bincount((x + count * np.arange(len(x))[:, None]).ravel(), len(x) * count).reshape(-1, count)


def csr_matrix(values, rows, columns, size):
    return scipy.sparse.csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), (size, size))


coo_matrix = csr_matrix  # SciPy's faster form stands for both


def neighbour_sum(x, senders, receivers):
    return segment_sum(x[senders], receivers, len(x), ordered=True)


def top_k(x, k):
    places = np.argpartition(x, -k)[:, -k:]
    values = np.take_along_axis(x, places, 1)
    order = np.lexsort((places, -values))
    return np.take_along_axis(values, order, 1), np.take_along_axis(places, order, 1)


def sort(x, axis):
    return np.sort(x, axis)


def argsort(x, axis):
    return np.argsort(x, axis, kind="stable")


def median(x):
    return np.median(x, -1)
