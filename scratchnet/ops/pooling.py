"""Pooling: the maximum or the mean of each window of an image (N, C, H, W)."""

from typing import Any

import numpy as np

from scratchnet.kernels import Array, empty, kernel, lanes, prange
from scratchnet.kernels.arrays.memory import remembered
from scratchnet.kernels.scalar import INFINITY, ZERO
from scratchnet.ops import reductions
from scratchnet.ops.checks import check_images, pair, refuse
from scratchnet.ops.resampling import both_ways, resample
from scratchnet.ops.rows import blank, channels_first, channels_last
from scratchnet.tensor import Tensor

JOB = {"cpu": 4096, "cuda": 512}  # elements in a strip of pixels
index = np.uint64  # an unsigned index needs no test for a[-1]


def _windows(op: str, x: Tensor, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool) -> Any:
    """For the rows and for the columns: the window's size, stride and padding, and their number."""
    check_images(op, x)
    sizes = pair(op, "kernel_size", kernel_size)
    strides = sizes if stride is None else pair(op, "stride", stride)
    axes = []
    for n, k, s, p in zip(x.array.shape[2:], sizes, strides, pair(op, "padding", padding, 0), strict=True):
        count = (n + 2 * p - k + (s - 1 if ceil_mode else 0)) // s + 1
        if (count - 1) * s >= n + p:  # a window must start before the far padding
            count -= 1
        if count < 1 or 2 * p > k:
            refuse(
                op, f"the window {sizes} must fit the image and be at least twice the padding {padding}", x
            )
        axes.append((k, s, p, count))
    return axes


def max_pool2d(
    x: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, *, ceil_mode: bool = False
) -> Tensor:
    """The largest value of each window, which gets its gradient.

    As in PyTorch, the first of equal values wins, NaN beats all, and padding never wins. `stride` is
    `kernel_size` by default. `ceil_mode` keeps the windows that hang over the far edge.
    """
    rows, columns = _windows("max_pool2d", x, kernel_size, stride, padding, ceil_mode)
    N, C, H, W = x.array.shape
    y = blank(x.array, N, rows[3], columns[3], C)
    winners, strip = empty(y.shape, np.int32, x.device), -(-JOB[x.device] // C)
    by_pixel = (array.reshape(-1, C) for array in (channels_last(x.array), y, winners))
    _max_pool(*by_pixel, H, W, rows, columns, strip)

    def gradient(dy: Array) -> Array:
        dx = blank(dy, N, H, W, C)
        _max_pool_gradient(dx, channels_last(dy), winners, rows, columns, strip)
        return channels_first(dx)

    return Tensor.from_op("max_pool2d", channels_first(y), (x, gradient), keeps_inputs=False)


@kernel(serial_below=1 << 13)
def _max_pool(
    x: Array, y: Array, winners: Array, H: int, W: int, rows: Any, columns: Any, strip: int
) -> None:
    """The arrays have a row for each pixel. A winner is a pixel's number in its image."""
    (kh, sh, ph, down), (kw, sw, pw, across) = rows, columns
    strips = -(-across // strip)
    for job in prange(len(y) // across * strips):
        line, part = divmod(np.int64(job), strips)
        n, i = divmod(line, down)
        top, bottom = max(i * sh - ph, 0), min(i * sh - ph + kh, H)
        for j in range(part * strip, min((part + 1) * strip, across)):
            left, right, out = max(j * sw - pw, 0), min(j * sw - pw + kw, W), index(line * across + j)
            for h in range(top, bottom):
                for w in range(left, right, 2):  # two pixels a pass, since starting a loop is dear
                    pixels, started = (h * W + w, h * W + min(w + 1, right - 1)), h > top or w > left
                    for c in lanes(x.shape[1]):
                        best, winner = y[out, c], winners[out, c]
                        if not started:
                            best, winner = -INFINITY, np.int32(pixels[0])
                        for pixel in pixels:
                            value = x[index(n * H * W + pixel), c]
                            wins = (value > best) | (value != value)
                            best, winner = value if wins else best, np.int32(pixel) if wins else winner
                        y[out, c], winners[out, c] = best, winner


@kernel(serial_below=1 << 13)
def _max_pool_gradient(dx: Array, dy: Array, winners: Array, rows: Any, columns: Any, strip: int) -> None:
    """A strip of pixels collects from the windows that cover it, so that no two threads write one pixel."""
    N, H, W, C = dx.shape
    (kh, sh, ph, down), (kw, sw, pw, across) = rows, columns
    strips = -(-W // strip)
    for job in prange(N * H * strips):
        line, part = divmod(np.int64(job), strips)
        n, h = divmod(line, H)
        left, right = part * strip, min((part + 1) * strip, W)
        for w in range(left, right):
            for c in lanes(C):
                dx[n, h, index(w), c] = ZERO
        for i in range(max(h + ph - kh + sh, 0) // sh, min((h + ph) // sh + 1, down)):
            for tap in range(kw):
                first, end = -((tap - pw - left) // sw), -((tap - pw - right) // sw)
                for j in range(max(first, 0), min(end, across)):  # the windows with that tap in the strip
                    w = j * sw - pw + tap
                    here = np.int32(h * W + w)
                    for c in lanes(C):
                        share = dy[n, i, index(j), c]
                        dx[n, h, index(w), c] += share if winners[n, i, index(j), c] == here else ZERO


def avg_pool2d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window. Padding counts as zeros, unless `count_include_pad` is off."""
    rows, columns = _windows("avg_pool2d", x, kernel_size, stride, padding, ceil_mode)
    H, W = x.array.shape[2:]
    rest = count_include_pad, x.dtype, x.device
    return resample("avg_pool2d", x, _mean_taps(H, rows, *rest), _mean_taps(W, columns, *rest))


@remembered
def _mean_taps(n: int, windows: Any, with_padding: bool, dtype: Any, device: str) -> Any:
    k, s, p, count = windows
    targets, places = np.indices((count, k))
    sources = targets * s - p + places
    inside = (sources >= 0) & (sources < n)
    counted = (sources < n + p if with_padding else inside).sum(axis=1, keepdims=True)
    return both_ways(targets, sources, inside / counted, (count, n), dtype, device)


def global_avg_pool2d(x: Tensor) -> Tensor:
    """The mean of each channel of each image: (N, C)."""
    check_images("global_avg_pool2d", x)
    return reductions.mean(x, (2, 3))


def global_max_pool2d(x: Tensor) -> Tensor:
    """The maximum of each channel of each image: (N, C). The first of equal values gets the gradient."""
    check_images("global_max_pool2d", x)
    return max_pool2d(x, x.shape[2:]).reshape(x.shape[:2])
