"""Histograms of oriented gradients (HOG), after Dalal and Triggs (2005).

Each pixel votes for its gradient's direction, with the gradient's magnitude. Votes are summed in cells. Cells are
grouped into overlapping blocks, and each block is normalised. For the cell (i, j) of a block:

    h[i, j, bin] = Σ_y Σ_x  wy[i, y]  wx[j, x]  magnitude[y, x]  share[y, x, bin]

The weights wy and wx say how much a row or a column of the block belongs to the cell. So the sum goes in two
steps: down each column of pixels, and then across the columns.
"""

import functools
from typing import Any

import numpy as np

from features.batch import for_each_image, pad, unravel
from features.gradient import half_turns, magnitude_and_tangent, split_vote
from scratchnet.classic.checks import one_of, whole_number
from scratchnet.kernels import (
    Array,
    cuda,
    device_of,
    empty,
    jit,
    kernel,
    lanes,
    on_cuda,
    prange,
    to_device,
    to_host,
)

NORMS = ("L1", "L1-sqrt", "L2", "L2-Hys", None)
BAND = 64  # columns in one `prange` iteration
SHARED_SLOTS, SHARED_THREADS = 20, 128


def hog_descriptor(
    image: Array,
    cell: int | tuple[int, int] = 8,
    block: int | tuple[int, int] | None = None,
    bins: int = 9,
    *,
    stride: int | tuple[int, int] | None = None,
    signed: bool = False,
    norm: str | None = "L2-Hys",
    interpolate: bool | None = None,
    convention: str = "matlab",
    device: str | None = None,
) -> np.ndarray:
    """The normalised histograms of all blocks, as one flat vector.

    `cell` is in pixels; `block`, and the `stride` from one block to the next, are in cells. Each is a number or
    (rows, columns). Pixels beyond the last whole block are left out. The bins cover 180°, or 360° if `signed`.
    With `interpolate`, a vote is shared between the two nearest bins and the four nearest cells, and weighted by
    a Gaussian over the block. Without, it goes whole to its own bin and cell.

                      "matlab"                                  "skimage"
        block         2                                         3
        stride        half a block, at least 1                  1
        interpolate   yes                                       no
        angles        anticlockwise                             clockwise
        border        one-sided difference                      no gradient across it
        order         bin, then cells and blocks down columns   bin, then cells and blocks along rows

    `norm` is "L1", "L1-sqrt", "L2", "L2-Hys" (L2, cap at 0.2, L2 again) or None.
    """
    matlab = one_of("convention", convention, ("matlab", "skimage")) == "matlab"
    cell = _pair("cell", cell)
    block = _pair("block", (2 if matlab else 3) if block is None else block)
    usual_stride = (max(block[0] // 2, 1), max(block[1] // 2, 1)) if matlab else 1
    stride = _pair("stride", usual_stride if stride is None else stride)
    bins, norm = whole_number("bins", bins, 1, 360), one_of("norm", norm, NORMS)
    interpolate = matlab if interpolate is None else bool(interpolate)
    size, step = (cell[0] * block[0], cell[1] * block[1]), (cell[0] * stride[0], cell[1] * stride[1])

    def compute(images: Array, _: None) -> np.ndarray:
        (count, height, width), device = images.shape, device_of(images)
        if height < max(size[0], 2) or width < max(size[1], 2):
            raise ValueError(
                f"an image of {height}×{width} pixels is smaller than 2×2 or than one block of {size[0]}×{size[1]}:"
                " choose a smaller cell or block"
            )
        down, across = (height - size[0]) // step[0] + 1, (width - size[1]) // step[1] + 1
        wy, wx = (_cell_weights(cell[k], block[k], size[0] / 2, interpolate) for k in (0, 1))
        # Repeating the edge makes a central difference one-sided. Reflecting it makes it zero.
        padded = pad(images, 1, "edge" if matlab else "reflect")
        columns = empty((count, down, block[0], bins, width), np.float64, device)
        rule = bins, bool(signed), interpolate, matlab
        _vote(padded, to_device(wy, device), step[0], rule, columns)
        blocks = empty((count, down * across, block[0] * block[1] * bins), np.float64, device)
        _sum_blocks(columns, to_device(wx, device), step[1], matlab, blocks)
        return _normalise(to_host(blocks), norm, matlab).reshape(count, -1)

    def scratch(height: int, width: int) -> int:
        rows_of_blocks = max(height - size[0], 0) // step[0] + 1
        return height * width + 8 * rows_of_blocks * block[0] * bins * (width + width // step[1] * block[1])

    return for_each_image(compute, image, None, device, scratch)


def _pair(name: str, value: Any) -> tuple[int, int]:
    rows, columns = value if np.shape(value) == (2,) else (value, value)
    return whole_number(name, rows, 1), whole_number(name, columns, 1)


@functools.lru_cache
def _cell_weights(cell: int, cells: int, sigma: float, interpolate: bool) -> np.ndarray:
    """Along one side of a block, the weight of each pixel in each cell: (cells, cells * cell)."""
    pixel = np.arange(cells * cell) + 0.5
    distance = np.abs(pixel / cell - (np.arange(cells)[:, None] + 0.5))  # to the cell's centre, in cells
    if not interpolate:
        return (distance < 0.5) / cell  # a cell holds the mean of its votes
    gaussian = np.exp(-((pixel - cells * cell / 2) ** 2) / (2 * sigma**2))
    return np.maximum(1 - distance, 0) * gaussian / gaussian.sum()


@kernel
def _vote(padded: Array, wy: Array, step: int, rule: Any, columns: Array) -> None:
    """For each row of blocks, each cell in a block's height and each column of pixels: a histogram."""
    down, width = columns.shape[1], columns.shape[4]
    bands = -(-width // BAND)
    for task in prange(len(columns) * down * bands):
        n, b, band = unravel(task, down, bands)
        left = band * BAND
        _vote_band(padded[n, b * step :], wy, rule, columns[n, b], left, min(BAND, width - left))


@jit(fuse=True)
def _vote_band(padded: Array, wy: Array, rule: Any, columns: Array, left: int, width: int) -> None:
    """Row by row, and each step in a loop of its own: short loops keep the vector units busiest."""
    cells, bins = columns.shape[:2]
    slot, work = np.empty(BAND, np.uint32), np.empty((6, BAND))
    gx, gy, magnitude, angle, here, there = work[0], work[1], work[2], work[3], work[4], work[5]
    histograms = np.empty((cells, BAND * (bins + 1)))  # a spare last bin stands for the first
    histograms[:] = 0
    for y in range(wy.shape[1]):
        above, row, below = padded[y, left:], padded[y + 1, left:], padded[y + 2, left:]
        for c in range(width):
            gx[c], gy[c] = np.float64(row[c + 2]) - row[c], np.float64(below[c + 1]) - above[c + 1]
        for c in range(width):
            magnitude[c], angle[c] = magnitude_and_tangent(gx[c], gy[c])
        for c in range(width):
            angle[c] = half_turns(angle[c])
        for c in range(width):
            lower, here[c], there[c] = split_vote(gx[c], gy[c], magnitude[c], angle[c], rule)
            slot[c] = c * (bins + 1) + lower
        for i in range(cells):
            weight = wy[i, y]
            for c in range(width if weight > 0 else 0):
                at = slot[c]
                histograms[i, at] += weight * here[c]
                histograms[i, np.uint32(at + 1)] += weight * there[c]
    for i in range(cells):
        for c in range(width):
            start = np.uint32(c * (bins + 1))
            histograms[i, start] += histograms[i, start + bins]
            for k in range(bins):
                columns[i, k, np.uint32(left + c)] = histograms[i, np.uint32(start + k)]


@on_cuda(_vote_band)
def _vote_band_on_cuda(padded: Array, wy: Array, rule: Any, columns: Array, left: int, width: int) -> None:
    """Each thread walks down a column, and keeps its histograms in shared memory if they fit."""
    shared = cuda.shared.array((SHARED_SLOTS, SHARED_THREADS), np.float64)
    cells, bins = columns.shape[:2]
    thread = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
    out = columns.reshape(cells * bins, columns.shape[2])
    fits = cells * bins <= SHARED_SLOTS and thread < SHARED_THREADS
    for c in lanes(width):
        x = left + c
        histograms, mine = (shared, thread) if fits else (out, x)
        for k in range(cells * bins):
            histograms[k, mine] = 0
        for y in range(wy.shape[1]):
            gx = np.float64(padded[y + 1, x + 2]) - padded[y + 1, x]
            gy = np.float64(padded[y + 2, x + 1]) - padded[y, x + 1]
            magnitude, t = magnitude_and_tangent(gx, gy)
            lower, here, there = split_vote(gx, gy, magnitude, half_turns(t), rule)
            for i in range(cells):
                if wy[i, y] > 0:
                    histograms[i * bins + lower, mine] += wy[i, y] * here
                    histograms[i * bins + (lower + 1 if lower + 1 < bins else 0), mine] += wy[i, y] * there
        for k in range(cells * bins):
            out[k, x] = histograms[k, mine]


@kernel
def _sum_blocks(columns: Array, wx: Array, step: int, matlab: bool, blocks: Array) -> None:
    down = columns.shape[1]
    across = blocks.shape[1] // down
    for task in prange(len(blocks) * down * across):
        n, b, a = unravel(task, down, across)
        _sum_across(
            columns[n, b], wx, a * step, matlab, blocks[n, a * down + b if matlab else b * across + a]
        )


@jit
def _sum_across(columns: Array, wx: Array, left: int, matlab: bool, h: Array) -> None:
    rows, bins = columns.shape[:2]
    for cell in range(rows * len(wx)):
        i, j = (cell % rows, cell // rows) if matlab else (cell // len(wx), cell % len(wx))
        for k in range(bins):
            total = 0.0
            for x in range(wx.shape[1]):
                total += wx[j, x] * columns[i, k, np.uint64(left + x)]
            h[cell * bins + k] = total


def _normalise(h: np.ndarray, norm: str | None, matlab: bool) -> np.ndarray:
    """Normalise each block, along the last axis, in place. Epsilon keeps a blank block at zero."""
    epsilon = 2.0**-23 if matlab else 1e-5
    if norm in ("L1", "L1-sqrt"):
        h /= h.sum(axis=-1, keepdims=True) + epsilon
    elif norm is not None:
        squares = np.einsum("...k,...k", h, h)[..., None]
        h *= 1 / (np.sqrt(squares) + epsilon if matlab else np.sqrt(squares + epsilon**2))
    if norm == "L2-Hys":
        return _normalise(np.minimum(h, 0.2, out=h), "L2", matlab)
    return np.sqrt(h, out=h) if norm == "L1-sqrt" else h
