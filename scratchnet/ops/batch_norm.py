"""Batch normalisation (Ioffe and Szegedy 2015). Over the P values of each channel,

    x̂ = (x - μ) / √(σ² + ε)        y = γ x̂ + β
    dβ = Σ dy        dγ = Σ dy x̂        dx = γ / √(σ² + ε) · (dy - dβ / P - x̂ dγ / P)

The last two terms of dx come from μ and σ², so they vanish when running statistics are used.
The sums are taken band by band of rows, in parallel, and then added up.
"""

from typing import Any

import numpy as np

from scratchnet.kernels import Array, device_of, kernel, lane_sum, lanes, prange
from scratchnet.kernels.elementwise import elementwise
from scratchnet.kernels.layout import contiguous, fill
from scratchnet.kernels.reduce import total
from scratchnet.kernels.scalar import ONE, ZERO, sqrt
from scratchnet.ops.checks import alike, refuse
from scratchnet.ops.rows import blank, rows_along
from scratchnet.tape import once
from scratchnet.tensor import Tensor

SMALL = 1 << 15


def batch_norm(
    x: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel of x (N, C, ...): by the batch's statistics in training, else by the running ones.

    Training also moves the running statistics toward the batch's, by `momentum`. As in PyTorch, the batch is
    normalised with the variance that divides by P, and `running_var` takes the one that divides by P - 1.
    """
    _check(x, running_mean, running_var, weight, bias, training)
    rows = rows_along(x.data, 1)
    values = rows.of(x.data)
    count, channels = values.shape
    if training:
        mean, variance = _statistics(values)
        if running_mean is not None and running_var is not None:
            running_mean.data = _blend(running_mean.data, mean, float(momentum), 1)
            running_var.data = _blend(running_var.data, variance, float(momentum), count / (count - 1))
    else:
        assert running_mean is not None and running_var is not None  # noqa: PT018
        mean, variance = contiguous(running_mean.data), contiguous(running_var.data)
    inverse_std = _inverse_std(variance, float(eps))
    gamma = fill(blank(mean), 1) if weight is None else contiguous(weight.data)
    beta = fill(blank(mean), 0) if bias is None else contiguous(bias.data)
    y = blank(values)
    _normalise(y, values, mean, inverse_std, gamma, beta)

    @once
    def sums(dy: Array) -> tuple[Array, ...]:
        dy, height = rows.of(dy), _band_height(values)
        bands = blank(values, -(-count // height), 2, channels)
        _gradient_sums(dy, values, mean, inverse_std, height, bands)
        both = total(bands, (0,))
        return dy, both[0], both[1]

    def input_gradient(upstream: Array) -> Array:
        dy, dbeta, dgamma = sums(upstream)
        dx = blank(values)
        _input_gradient(
            dx, dy, values, mean, inverse_std, gamma, dbeta, dgamma, dx.dtype.type(training and 1 / count)
        )
        return rows.restore(dx)

    gradients = (x, input_gradient), (weight, lambda dy: sums(dy)[2]), (bias, lambda dy: sums(dy)[1])
    return Tensor.from_op("batch_norm", rows.restore(y), *gradients)


def _check(x: Tensor, mean: Any, variance: Any, weight: Any, bias: Any, training: bool) -> None:
    alike("batch_norm", x, mean, variance, weight, bias)
    shape = x.data.shape
    for other in (mean, variance, weight, bias):
        if len(shape) < 2 or (other is not None and other.data.shape != shape[1:2]):
            refuse("batch_norm", "the input must be (N, C, ...), and the others (C,)", x, other)
    if (mean is None) != (variance is None) or (mean is None and not training):
        refuse("batch_norm", "running_mean and running_var are both needed, or in training neither", x)
    if training and x.data.size <= shape[1]:
        refuse("batch_norm", "training needs more than one value for each channel", x)


def _band_height(x: Array) -> int:
    """A GPU needs thousands of bands to keep busy."""
    return max(4, -(-len(x) // 8192)) if device_of(x) == "cuda" else 256


def _statistics(x: Array) -> tuple[Array, Array]:
    height, channels = _band_height(x), x.shape[1]
    bands, mean, variance = (
        blank(x, -(-len(x) // height), 2, channels),
        blank(x, channels),
        blank(x, channels),
    )
    _band_statistics(x, height, bands)
    _join_bands(bands, height, len(x), mean, variance)
    return mean, variance


@kernel(fuse=True, serial_below=SMALL)
def _band_statistics(x: Array, height: int, bands: Array) -> None:
    """Σ d and Σ d² in each band, with d measured from its first row: Σ x² itself would drown the variance."""
    for band in prange(len(bands)):
        first = np.int64(band) * height
        for c in lanes(x.shape[1]):
            bands[band, 0, c] = bands[band, 1, c] = ZERO
        for row in range(first + 1, min(first + height, len(x))):
            for c in lanes(x.shape[1]):
                d = x[row, c] - x[first, c]
                bands[band, 0, c] += d
                bands[band, 1, c] += d * d
        n = x.dtype.type(min(height, len(x) - first))
        for c in lanes(x.shape[1]):  # now the band's mean, and its squared deviations from that
            shift = bands[band, 0, c] / n
            bands[band, 0, c], bands[band, 1, c] = x[first, c] + shift, bands[band, 1, c] - n * shift * shift


@kernel(reorder=True, serial_below=SMALL)
def _join_bands(bands: Array, height: int, count: int, mean: Array, variance: Array) -> None:
    """The total squared deviation is that within the bands plus that of their means."""
    for c in prange(len(mean)):
        weighted = squares = ZERO
        for band in lanes(len(bands)):
            weighted += bands.dtype.type(min(height, count - band * height)) * bands[band, 0, c]
        mu = lane_sum(weighted) / bands.dtype.type(count)
        for band in lanes(len(bands)):
            n, d = bands.dtype.type(min(height, count - band * height)), bands[band, 0, c] - mu
            squares += bands[band, 1, c] + n * d * d
        mean[c], variance[c] = mu, lane_sum(squares) / bands.dtype.type(count)


@elementwise
def _blend(running: float, batch: float, momentum: float, correction: float) -> Any:
    return (ONE - momentum) * running + momentum * correction * batch


@elementwise
def _inverse_std(variance: float, eps: float) -> Any:
    return ONE / sqrt(variance + eps)


@kernel(fuse=True, serial_below=SMALL)
def _normalise(y: Array, x: Array, mean: Array, inverse_std: Array, gamma: Array, beta: Array) -> None:
    for row in prange(len(x)):
        for c in lanes(x.shape[1]):
            y[row, c] = gamma[c] * (x[row, c] - mean[c]) * inverse_std[c] + beta[c]


@kernel(fuse=True, serial_below=SMALL)
def _gradient_sums(dy: Array, x: Array, mean: Array, inverse_std: Array, height: int, bands: Array) -> None:
    for band in prange(len(bands)):
        first = np.int64(band) * height
        for c in lanes(x.shape[1]):
            bands[band, 0, c] = bands[band, 1, c] = ZERO
        for row in range(first, min(first + height, len(x))):
            for c in lanes(x.shape[1]):
                bands[band, 0, c] += dy[row, c]
                bands[band, 1, c] += dy[row, c] * (x[row, c] - mean[c]) * inverse_std[c]


@kernel(fuse=True, serial_below=SMALL)
def _input_gradient(
    dx: Array, dy: Array, x: Array, mean: Array, inverse_std: Array, gamma: Array,
    dbeta: Array, dgamma: Array, share: float,
) -> None:  # fmt: skip
    for row in prange(len(x)):
        for c in lanes(x.shape[1]):
            x_hat = (x[row, c] - mean[c]) * inverse_std[c]
            through_statistics = share * (dbeta[c] + x_hat * dgamma[c]) if share else ZERO
            dx[row, c] = gamma[c] * inverse_std[c] * (dy[row, c] - through_statistics)
