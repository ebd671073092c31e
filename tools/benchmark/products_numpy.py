"""Thin products and filters in NumPy. Given f64 inputs, these also make the expected results."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

matmul, convolve = np.matmul, np.convolve


def dequantized(x, weights, scales):
    return x @ weights.astype(x.dtype) * scales


def gram(x):
    return x.T @ x


def logistic_gradient(x, w, y):
    return (1 / (1 + np.exp(-(x @ w))) - y) @ x


def _shifted(x, window):
    """For each place in the window, the padded input as it is seen from there."""
    padded = np.pad(x, [(0, 0), *((size // 2, size // 2) for size in window), (0, 0)])
    windows = sliding_window_view(padded, window, tuple(range(1, x.ndim - 1)))
    return {place: windows[..., *place] for place in np.ndindex(window)}


def depthwise(x, w):
    return sum(seen * w[place] for place, seen in _shifted(x, w.shape[:-1]).items())


def input_gradient(dy, w):
    return depthwise(dy, w[::-1, ::-1])


def weight_gradient(x, dy, window):
    return np.reshape([np.einsum("nhwc,nhwc->c", seen, dy) for seen in _shifted(x, window).values()], (*window, -1))
