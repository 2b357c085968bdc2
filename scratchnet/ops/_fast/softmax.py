"""Softmax in one kernel, and its gradient in another.

The definition makes an array at each of its five steps, and autodiff keeps most of them. Here a row is
finished while it is in the cache, and the gradient needs only the output y:

    softmax        dxᵢ = yᵢ (dyᵢ - Σⱼ dyⱼ yⱼ)
    log softmax    dxᵢ = dyᵢ - exp(yᵢ) Σⱼ dyⱼ

It is chosen for every input.
"""

from scratchnet.dispatch import accelerates
from scratchnet.kernels import Array, kernel, lane_max, lane_sum, lanes, prange
from scratchnet.kernels.scalar import INFINITY, ONE, ZERO, accumulate, exp, log, maximum
from scratchnet.ops._fast.rows import blank, rows_along
from scratchnet.ops.softmax import normalised_exponential
from scratchnet.tensor import Tensor


@accelerates(normalised_exponential, fused=True)
def row_by_row(x: Tensor, axis: int, logarithm: bool) -> Tensor:
    op, rows = "log_softmax" if logarithm else "softmax", rows_along(x.array, axis)
    y = blank(x.array, *rows.matrix)
    _softmax(y, rows.of(x.array), logarithm)

    def gradient(dy: Array) -> Array:
        dx = blank(y)
        _softmax_gradient(dx, rows.of(dy), y, logarithm)
        return rows.restore(dx)

    return Tensor.from_op(op, rows.restore(y), (x, gradient), keeps_inputs=False)


@kernel(serial_below=1 << 12)
def _softmax(y: Array, x: Array, logarithm: bool) -> None:
    for row in prange(len(x)):
        m, total = -INFINITY, ZERO
        for j in lanes(x.shape[1]):
            m = maximum(m, x[row, j])
        m = lane_max(m)
        for j in lanes(x.shape[1]):
            y[row, j] = exp(x[row, j] - m)
            total = accumulate(total, y[row, j])
        total = lane_sum(total)
        if logarithm:
            log_total = log(total)
            for j in lanes(x.shape[1]):
                y[row, j] = x[row, j] - m - log_total
        else:
            scale = ONE / total
            for j in lanes(x.shape[1]):
                y[row, j] *= scale


@kernel(serial_below=1 << 12)
def _softmax_gradient(dx: Array, dy: Array, y: Array, logarithm: bool) -> None:
    for row in prange(len(y)):
        total = ZERO
        for j in lanes(y.shape[1]):
            total = accumulate(total, dy[row, j] if logarithm else dy[row, j] * y[row, j])
        total = lane_sum(total)
        if logarithm:
            for j in lanes(y.shape[1]):
                dx[row, j] = dy[row, j] - exp(y[row, j]) * total
        else:
            for j in lanes(y.shape[1]):
                dx[row, j] = y[row, j] * (dy[row, j] - total)
