"""Thin products and filters in PyTorch. Images stay in its `channels_last` order, in which it is fastest."""

import torch
from torch.nn import functional

matmul = torch.matmul


def dequantized(x, weights, scales):
    return x @ weights.to(x.dtype) * scales


def gram(x):
    return x.T @ x


def logistic_gradient(x, w, y):
    return (torch.sigmoid(x @ w) - y) @ x


def _settings(x, window):
    return {"padding": [size // 2 for size in window], "groups": x.shape[-1]}


def _as_kernel(w):
    return w.movedim(2, 0)[:, None].contiguous(memory_format=torch.channels_last)


def depthwise(x, w):
    if x.ndim == 3:
        return depthwise(x[:, None], w[None])[:, 0]
    return functional.conv2d(x.movedim(3, 1), _as_kernel(w), **_settings(x, w.shape[:2])).movedim(1, 3)


def input_gradient(dy, w):
    return functional.conv_transpose2d(dy.movedim(3, 1), _as_kernel(w), **_settings(dy, w.shape[:2])).movedim(1, 3)


def weight_gradient(x, dy, window):
    shape = (x.shape[-1], 1, *window)
    kernel = torch.nn.grad.conv2d_weight(x.movedim(3, 1), shape, dy.movedim(3, 1), **_settings(x, window))
    return kernel[:, 0].movedim(0, 2)


def convolve(x, taps):
    return functional.conv1d(x[None, None], taps.flip(0)[None, None], padding=len(taps) - 1)[0, 0]
