"""Rows of JAX for check_frameworks.py, whose `Row` explains them.

These are the functions whose definition leaves a choice. Plain arithmetic and reshaping are left to
PyTorch's rows, since JAX compiles each function for each shape.
"""

from typing import Any

import numpy as np

import optim
from scratchnet import ops


def convolve(conv: Any, x: Any, weight: Any, bias: Any) -> Any:
    return conv(x, weight, (2, 2), "SAME_LOWER") + bias[:, None, None]


def convolve_as_flax(conv: Any, x: Any, weight: Any, bias: Any) -> Any:
    return conv(x, weight, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")) + bias


def convolve_transposed(conv: Any, x: Any, weight: Any, bias: Any) -> Any:
    return conv(x, weight, (2, 2), "VALID", dimension_numbers=("NCHW", "IOHW", "NCHW")) + bias[:, None, None]


def max_pool(reduce_window: Any, x: Any) -> Any:
    from jax import lax

    return reduce_window(x, -np.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")


def resized(mode: str, size: tuple[int, int]) -> tuple[Any, ...]:
    options = {"size": size, "mode": mode}
    return "jax.image.resize", ops.resize, options, lambda f, x: f(x, (*x.shape[:2], *size), mode)


def adam(adam: Any, weights: Any, gradients: Any) -> Any:
    start, update, current = adam(0.1, eps=1e-3)
    state = start(weights)
    for step, gradient in enumerate(gradients):
        state = update(step, gradient, state)
    return current(state).astype(weights.dtype)


ROWS: list[tuple[Any, ...]] = [
    *[
        (f"jax.nn.{op.__name__}", op)
        for op in (ops.relu, ops.leaky_relu, ops.sigmoid, ops.softmax, ops.log_softmax)
    ],
    *[(f"jax.numpy.{op.__name__}", op) for op in (ops.tanh, ops.abs, ops.maximum, ops.matmul)],
    ("jax.numpy.clip", ops.clip, {"min": -1, "max": 0.5}),
    ("jax.numpy.max", ops.max, {"axis": 3}),
    ("jax.lax.conv", ops.conv2d, {"stride": 2, "padding": "same"}, convolve),
    ("jax.lax.conv_general_dilated", ops.conv2d, {"padding": "same"}, convolve_as_flax),
    ("jax.lax.conv_transpose", ops.conv_transpose2d, {"stride": 2}, convolve_transposed),
    ("jax.lax.reduce_window", ops.max_pool2d, {"kernel_size": 2}, max_pool),
    resized("nearest", (16, 24)),
    resized("bilinear", (6, 7)),
    ("jax.example_libraries.optimizers.adam", optim.Adam, {"lr": 0.1, "eps": 1e-3}, adam),
]
