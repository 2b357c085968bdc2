"""Convolution, matrix products, reductions and indexing, with their gradients."""

from functools import partial

import numpy as np

from scratchnet import check, ops


def value_and_gradients(function, shapes, rng, dtype=np.float32, prepare=lambda x: x):
    inputs = [prepare(rng.standard_normal(shape).astype(dtype)) for shape in shapes]
    value, pullback = check.with_gradients(function)(*inputs)
    return [value, *pullback(rng.standard_normal(value.shape).astype(dtype)).values()]


def call(function, *shapes, **options):
    return partial(value_and_gradients, partial(function, **options), shapes)


CASES = {
    "im2col": call(ops.conv2d, (2, 3, 13, 17), (5, 3, 3, 2), (5,), stride=(2, 1), dilation=2, padding="same"),
    "pointwise": call(ops.conv2d, (2, 19, 9, 11), (21, 19, 1, 1), (21,)),
    "winograd": call(ops.conv2d, (2, 9, 13, 18), (8, 9, 3, 3), (8,), padding=1),
    "upsampling": call(ops.conv_transpose2d, (2, 9, 7, 5), (9, 4, 2, 2), (4,), stride=2),
    "transposed": call(ops.conv_transpose2d, (2, 3, 7, 5), (3, 4, 3, 3), (4,), stride=2, output_padding=1),
    "matmul": call(ops.matmul, (67, 45), (45, 33)),
    "matmul_of_stacks": call(ops.matmul, (3, 1, 21, 40), (2, 40, 19)),
    "linear": call(ops.linear, (5, 13, 70), (37, 70), (37,)),
    "linear_of_a_vector": partial(call(ops.linear, (7,), (3, 7)), dtype=np.float64),
    "sum": call(ops.sum, (7, 300, 5), axis=1),
    "mean": call(ops.mean, (7, 30, 50), axis=(0, 2), keepdims=True),
    "max_with_ties": partial(call(ops.max, (40, 70), axis=0), prepare=np.round),
    "index_with_repeats": call(ops.index, (4, 5, 3), key=([3, 0, 3, 3], [1, 1, 1, 4])),
}


def case_nan_and_infinity(rng):
    x, w = rng.standard_normal((1, 8, 16, 16), np.float32), rng.standard_normal((8, 8, 3, 3), np.float32)
    x[0, 0, 5, 5], x[0, 1, 11, 2], w[0, 0, 0, 0] = np.nan, np.inf, np.inf
    with np.errstate(invalid="ignore"):
        y, pullback = check.with_gradients(partial(ops.conv2d, padding=1))(x, w)
        extremes = [check.with_gradients(partial(op, axis=1))(x)[0] for op in (ops.sum, ops.max)]
        return [y, *pullback(np.ones_like(y)).values(), *extremes]
