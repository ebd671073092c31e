"""The family's cases in NumPy. Given f64 inputs, these also make the expected results."""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

cummax, cumlogsumexp, bincount = np.maximum.accumulate, np.logaddexp.accumulate, np.bincount


def softmax(x):
    terms = np.exp(x - x.max(1, keepdims=True))
    return terms / terms.sum(1, keepdims=True)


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


def _padded(x):
    return np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=-np.inf)


def _taps(padded):
    """For each place in a 3x3 window, the view of what the windows hold there."""
    _, height, width, _ = padded.shape
    return [padded[:, i : i + height - 2 : 2, j : j + width - 2 : 2] for i, j in itertools.product(range(3), repeat=2)]


def max_pool(x):
    return np.maximum.reduce(_taps(_padded(x)))


def max_pool_gradient(x, dy):
    padded = _padded(x)
    chosen, dx = np.argmax(_taps(padded), 0), np.zeros_like(padded)
    for place, tap in enumerate(_taps(dx)):
        tap += dy * (chosen == place)
    return dx[:, 1:-1, 1:-1]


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


def neighbour_sum(x, senders, receivers):
    return segment_sum(x[senders], receivers, len(x), ordered=True)


def top_k(x, k):
    places = np.argpartition(x, -k)[:, -k:]
    values = np.take_along_axis(x, places, 1)
    order = np.lexsort((places, -values))
    return np.take_along_axis(values, order, 1), np.take_along_axis(places, order, 1)


def median(x):
    return np.median(x, -1)
