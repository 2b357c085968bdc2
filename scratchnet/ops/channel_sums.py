"""Sums down the columns of a tall matrix, for batch norm: in bands of rows, then over the bands."""

from typing import Any

import numpy as np

from scratchnet.kernels import Array, device_of, jit, kernel, lane_sum, lanes, on_cuda, prange
from scratchnet.kernels.scalar import ZERO, accumulate
from scratchnet.ops.rows import blank

SMALL = 1 << 15
WARPS = 4096  # about what keeps a GPU busy
# The rows of the table that holds what the loops need to know about each column.
MEAN, INVERSE_STD, SCALE, BETA, DY_MEAN, DY_SLOPE = range(6)


@jit(fuse=True, _nrt=False)
def normalised(x: float, table: Array, c: Any) -> Any:
    return table[SCALE, c] * (x - table[MEAN, c]) + table[BETA, c]


@jit(_nrt=False)
def before_relu(dy: float, x: float, table: Array, c: Any, relu: bool) -> Any:
    """The gradient at y itself. It is quicker to work y out again than to read it."""
    return ZERO if relu & (normalised(x, table, c) <= ZERO) else dy


def _band_shape(x: Array) -> tuple[int, int]:
    """The rows and columns of one job."""
    return (max(8, -(-x.size // (32 * WARPS))), 32) if device_of(x) == "cuda" else (128, 1024)


def band_sums(x: Array, dy: Array = None, table: Array = None, relu: bool = False) -> Array:
    """Two sums for each band and column: Σ dy and Σ dy (x - μ).

    Without dy they are Σ d and Σ d², with d measured from the band's first row: Σ x² would lose digits.
    """
    height, width = _band_shape(x)
    bands = blank(x, 2, -(-len(x) // height), x.shape[1])
    _sum_bands(x, dy, table, relu, height, width, bands)
    return bands


@kernel(serial_below=SMALL)
def _sum_bands(x: Array, dy: Array, table: Array, relu: bool, height: int, width: int, bands: Array) -> None:
    across = -(-x.shape[1] // width)
    for job in prange(bands.shape[1] * across):
        band, strip = divmod(np.int64(job), across)
        top, left = band * height, strip * width
        plain, weighted = bands[0, band, left : left + width], bands[1, band, left:]
        _sum_band(x, dy, table, relu, top, min(top + height, len(x)), left, plain, weighted)


@jit(fuse=True, _nrt=False)
def _terms(x: Array, dy: Array, table: Array, relu: bool, top: Any, row: Any, c: Any) -> Any:
    d = x[row, c] - (x[top, c] if table is None else table[MEAN, c])
    first = d if dy is None else before_relu(dy[row, c], x[row, c], table, c, relu)
    return first, first * d


@jit(fuse=True, _nrt=False)
def _sum_band(
    x: Array,
    dy: Array,
    table: Array,
    relu: bool,
    top: int,
    bottom: int,
    left: int,
    plain: Array,
    weighted: Array,
) -> None:
    for c in range(len(plain)):
        plain[c] = weighted[c] = ZERO
    for row in range(top, bottom):
        for c in range(len(plain)):
            first, second = _terms(x, dy, table, relu, top, row, np.uint64(left + c))
            plain[c] += first
            weighted[c] += second


@on_cuda(_sum_band)
def _sum_band_in_registers(
    x: Array,
    dy: Array,
    table: Array,
    relu: bool,
    top: int,
    bottom: int,
    left: int,
    plain: Array,
    weighted: Array,
) -> None:
    for c in lanes(len(plain)):
        a = b = ZERO
        for row in range(top, bottom):
            first, second = _terms(x, dy, table, relu, np.uint64(top), np.uint64(row), np.uint64(left + c))
            a, b = a + first, b + second
        plain[c], weighted[c] = a, b


def mean_and_variance(x: Array, channels: int) -> tuple[Array, Array]:
    """Of each channel, where a row of x holds the channels of one pixel or of several."""
    mean, variance = blank(x, channels), blank(x, channels)
    bands = band_sums(x).reshape(2, -1, channels)
    _join_bands(bands, x.reshape(len(x), -1, channels), _band_shape(x)[0], mean, variance)
    return mean, variance


@kernel(serial_below=8 * SMALL)
def _join_bands(bands: Array, x: Array, height: int, mean: Array, variance: Array) -> None:
    """The squared deviations from the mean are those within the bands, plus those of the bands' own means."""
    count = x.dtype.type(len(x) * x.shape[1])
    for c in prange(len(mean)):
        total = squares = ZERO
        for band in lanes(bands.shape[1]):
            n, start = _size_and_start(x, height, band, c)
            total = accumulate(total, n * (start - x[0, 0, c]) + bands[0, band, c])
        mu = x[0, 0, c] + lane_sum(total) / count
        for band in lanes(bands.shape[1]):
            (n, start), d = _size_and_start(x, height, band, c), bands[0, band, c]
            off = start - mu + d / n
            squares = accumulate(squares, bands[1, band, c] - d * d / n + n * off * off)
        mean[c], variance[c] = mu, lane_sum(squares) / count


@jit(_nrt=False, forceinline=True)
def _size_and_start(x: Array, height: int, band: int, c: int) -> Any:
    """How many values a band has, and its first. Each pixel of a row counts as a band of its own."""
    top, pixel = (
        np.int64(np.uint32(band) // np.uint32(x.shape[1])) * height,
        np.uint32(band) % np.uint32(x.shape[1]),
    )
    return x.dtype.type(min(height, len(x) - top)), x[top, pixel, c]
