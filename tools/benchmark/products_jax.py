"""Thin products and filters in `jax.numpy` and `lax`, for both `jax.jit` and `hloreduce.jit`."""

import jax
import jax.numpy as jnp
from jax import lax

matmul, convolve = jnp.matmul, jnp.convolve


def dequantized(x, weights, scales):
    return x @ (weights.astype(x.dtype) * scales)


def gram(x):
    return x.T @ x


def logistic_gradient(x, w, y):
    return (jax.nn.sigmoid(x @ w) - y) @ x


def depthwise(x, w):
    axes = "HW"[4 - x.ndim :]
    numbers = f"N{axes}C", f"{axes}IO", f"N{axes}C"
    return lax.conv_general_dilated(
        x, w[..., None, :], (1,) * len(axes), "SAME", dimension_numbers=numbers, feature_group_count=x.shape[-1]
    )


def input_gradient(dy, w):
    return jax.linear_transpose(lambda x: depthwise(x, w), dy)(dy)


def weight_gradient(x, dy, window):
    return jax.linear_transpose(lambda w: depthwise(x, w), jnp.zeros((*window, x.shape[-1]), x.dtype))(dy)
