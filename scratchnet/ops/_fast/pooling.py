"""Pooling with the channels in the innermost loop.

The definition of max pooling searches one short window at a time, which a processor cannot vectorise. But all
channels have the same windows, and the channels of a pixel are neighbours in memory. So here one SIMD
instruction, or one GPU warp, compares many channels at once. The gradient gathers where the definition
scatters, so that no two threads write to one pixel.

A window's mean is the mean over its rows of the means over its columns. That is 2k terms instead of k², and
the same sparse matrix product as resizing, whose kernel it uses. Both are chosen for every input.
"""

from typing import Any

import numpy as np

from scratchnet.dispatch import accelerates
from scratchnet.kernels import Array, empty, kernel, lanes, prange
from scratchnet.kernels.arrays.memory import remembered
from scratchnet.kernels.scalar import INFINITY, ZERO
from scratchnet.ops._fast.resize import Sparse, separable, with_transpose
from scratchnet.ops._fast.rows import blank, channels_first, channels_last
from scratchnet.ops.pooling import Windows, window_maxima, window_means
from scratchnet.tensor import Tensor

JOB = {"cpu": 4096, "cuda": 512}  # elements in a strip of pixels
index = np.uint64  # an unsigned index needs no test for a[-1]


@accelerates(window_maxima)
def maxima_across_channels(x: Tensor, rows: Windows, columns: Windows) -> Tensor:
    (N, C, H, W), device = x.array.shape, x.device
    y = blank(x.array, N, rows.number, columns.number, C)
    winners, strip = empty(y.shape, np.int32, device), -(-JOB[device] // C)
    images = channels_last(x.array).reshape(-1, C)
    _max_pool(images, y.reshape(-1, C), winners.reshape(-1, C), H, W, rows[1:], columns[1:], strip)

    def gradient(dy: Array) -> Array:
        dx = blank(dy, N, H, W, C)
        _max_pool_gradient(dx, channels_last(dy), winners, rows[1:], columns[1:], strip)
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
                for w in range(left, right, 2):  # two pixels a pass, as starting a loop takes time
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


@accelerates(window_means, fused=True)
def separable_means(x: Tensor, rows: Windows, columns: Windows, count_padding: bool) -> Tensor:
    R, C = (_matrices(axis, count_padding, x.dtype, x.device) for axis in (rows, columns))
    return separable("avg_pool2d", x, R, C)


@remembered
def _matrices(windows: Windows, count_padding: bool, dtype: np.dtype, device: str) -> tuple[Sparse, Sparse]:
    sizes = np.diff(windows.spans(count_padding)).ravel()
    weights = [(i, a, 1 / sizes[i]) for i, span in enumerate(windows.spans()) for a in range(*span)]
    return with_transpose(weights, (windows.number, windows.length), dtype, device)
