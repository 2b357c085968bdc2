"""Batch normalisation (Ioffe and Szegedy 2015). Over the P values of each channel,

    x̂ = (x - μ) / √(σ² + ε)        y = γ x̂ + β
    dβ = Σ dy        dγ = Σ dy x̂        dx = γ / √(σ² + ε) · (dy - dβ / P - x̂ dγ / P)

The last two terms of dx come from μ and σ², so they vanish when running statistics are used.
The loops see x as a matrix with a column for each channel. For speed, k pixels share a row: read them with
k = 1. The sums are in channel_sums.py.
"""

from typing import Any

import numpy as np

from scratchnet.kernels import Array, kernel, lane_sum, lanes, prange
from scratchnet.kernels.arrays.layout import contiguous
from scratchnet.kernels.scalar import ONE, ZERO, accumulate, sqrt
from scratchnet.ops._fast.reductions import rows_side_by_side
from scratchnet.ops.channel_sums import (
    BETA,
    DY_MEAN,
    DY_SLOPE,
    INVERSE_STD,
    MEAN,
    SCALE,
    SMALL,
    band_sums,
    before_relu,
    mean_and_variance,
    normalised,
)
from scratchnet.ops.checks import alike, refuse
from scratchnet.ops.rows import blank, rows_along
from scratchnet.tape import once
from scratchnet.tensor import Tensor


def batch_norm(
    x: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    relu: bool = False,
) -> Tensor:
    """Normalise each channel of x (N, C, ...): by the batch's statistics, or else the running ones.

    Training also moves the running statistics toward the batch's, by `momentum`. As in PyTorch, the batch is
    normalised with the variance that divides by P, and `running_var` takes the one that divides by P - 1.
    `relu=True` gives `relu(batch_norm(x))`, with half the trips through memory and one array less to keep.
    """
    _check(x, running_mean, running_var, weight, bias, training)
    relu = bool(relu)
    rows, number = rows_along(x.array, 1), x.array.dtype.type
    count, C = rows.matrix
    k = rows_side_by_side(count, C)  # pixels in a row of `values`; the table repeats each channel as often
    values = rows.of(x.array).reshape(count // k, k * C)
    gamma, beta, mean, variance = (
        t if t is None else contiguous(t.array) for t in (weight, bias, running_mean, running_var)
    )
    if training:
        running = mean, variance
        mean, variance = mean_and_variance(values, C)
        if running_mean is not None and running_var is not None:
            updated = blank(mean), blank(mean)
            _move_toward(
                *updated, *running, mean, variance, number(float(momentum)), number(count / (count - 1))
            )
            running_mean.replace(updated[0])
            running_var.replace(updated[1])
    table, y = blank(values, 6, k * C), blank(values)
    _fill_table(table, mean, variance, gamma, beta, number(float(eps)))
    _normalise(y, values, table, relu)

    @once
    def sums(dy: Array) -> tuple[Array, Array, Array]:
        dy, dgamma, dbeta = rows.of(dy).reshape(values.shape), blank(table, C), blank(table, C)
        bands = band_sums(values, dy, table, relu).reshape(2, -1, C)
        _join_gradients(bands, table, dgamma, dbeta, number(1 / count if training else 0))
        return dy, dgamma, dbeta

    def input_gradient(dy: Array) -> Array:
        dx = blank(values)
        _input_gradient(dx, sums(dy)[0], values, table, relu)
        return rows.restore(dx)

    gradients = (x, input_gradient), (weight, lambda dy: sums(dy)[1]), (bias, lambda dy: sums(dy)[2])
    return Tensor.from_op("batch_norm", rows.restore(y), *gradients)


def _check(x: Tensor, mean: Any, variance: Any, weight: Any, bias: Any, training: bool) -> None:
    alike("batch_norm", x, mean, variance, weight, bias)
    shape = x.array.shape
    for other in (mean, variance, weight, bias):
        if len(shape) < 2 or (other is not None and other.array.shape != shape[1:2]):
            refuse("batch_norm", "the input must be (N, C, ...), and the others (C,)", x, other)
    if (mean is None) != (variance is None) or (mean is None and not training):
        refuse("batch_norm", "running_mean and running_var are both needed, or in training neither", x)
    if training and x.array.size <= shape[1]:
        refuse("batch_norm", "training needs more than one value for each channel", x)


@kernel(serial_below=SMALL)
def _move_toward(
    new_mean: Array, new_variance: Array, old_mean: Array, old_variance: Array, mean: Array, variance: Array,
    momentum: float, unbias: float,
) -> None:  # fmt: skip
    for c in prange(len(mean)):
        new_mean[c] = (ONE - momentum) * old_mean[c] + momentum * mean[c]
        new_variance[c] = (ONE - momentum) * old_variance[c] + momentum * unbias * variance[c]


@kernel(serial_below=8 * SMALL)
def _fill_table(table: Array, mean: Array, variance: Array, gamma: Array, beta: Array, eps: float) -> None:
    for column in prange(table.shape[1]):
        c = np.int64(column) % len(mean)
        inverse_std = ONE / sqrt(variance[c] + eps)
        table[MEAN, column], table[INVERSE_STD, column] = mean[c], inverse_std
        table[SCALE, column] = inverse_std if gamma is None else inverse_std * gamma[c]
        table[BETA, column] = ZERO if beta is None else beta[c]


@kernel(fuse=True, serial_below=SMALL)
def _normalise(y: Array, x: Array, table: Array, relu: bool) -> None:
    for row in prange(len(x)):
        for c in lanes(x.shape[1]):
            value = normalised(x[row, c], table, c)
            y[row, c] = ZERO if relu and value <= ZERO else value


@kernel(serial_below=8 * SMALL)
def _join_gradients(bands: Array, table: Array, dgamma: Array, dbeta: Array, share: float) -> None:
    """From each band's Σ dy and Σ dy (x - μ). `share` is 1 / P, or 0 with running statistics."""
    for c in prange(len(dbeta)):
        plain = weighted = ZERO
        for band in lanes(bands.shape[1]):
            plain, weighted = accumulate(plain, bands[0, band, c]), accumulate(weighted, bands[1, band, c])
        plain, weighted = lane_sum(plain), lane_sum(weighted) * table[INVERSE_STD, c]
        dbeta[c], dgamma[c] = plain, weighted
        for column in range(c, table.shape[1], len(dbeta)):
            table[DY_MEAN, column] = share * plain if share else ZERO
            table[DY_SLOPE, column] = share * weighted * table[INVERSE_STD, c] if share else ZERO


@kernel(fuse=True, serial_below=SMALL)
def _input_gradient(dx: Array, dy: Array, x: Array, table: Array, relu: bool) -> None:
    for row in prange(len(x)):
        for c in lanes(x.shape[1]):
            through_statistics = table[DY_MEAN, c] + table[DY_SLOPE, c] * (x[row, c] - table[MEAN, c])
            dx[row, c] = table[SCALE, c] * (
                before_relu(dy[row, c], x[row, c], table, c, relu) - through_statistics
            )
