"""HOG's votes without `atan2`, summed in two steps.

The definition goes over the image once for each bin. Here a pixel adds only to its two bins. The weights wy
and wx are separable, so the votes are summed first down each column of pixels, and then across the columns of
each block. Every column has histograms of its own, so no two threads ever add to the same bin.

`atan2` has no SIMD form, and would take most of the time. A series that agrees with it to 13 digits takes its
place. 8-bit pixels have only 511² different gradients, so on the CPU their votes are looked up in a table.

It is always chosen.
"""

import functools
import math
from typing import Any

import numpy as np

from features import hog
from features.batch import unravel
from scratchnet.dispatch import accelerates
from scratchnet.kernels import Array, cuda, device_of, empty, jit, kernel, lanes, on_cuda, prange, to_device

BAND = 64  # columns in one `prange` iteration
SHARED_CELLS, SHARED_BINS, SHARED_THREADS = 3, 9, 128
TABLE_ROW = 536  # room for 511 gradients; rows 4096 bytes apart would compete for a place in the cache


@accelerates(hog.block_histograms)
def block_histograms(padded: Array, wy: Array, wx: Array, step: hog.Pair, voting: hog.Voting) -> np.ndarray:
    count, height, width, device = len(padded), padded.shape[1] - 2, padded.shape[2] - 2, device_of(padded)
    tops = np.arange(0, height - wy.shape[1] + 1, step[0])
    lefts = np.arange(0, width - wx.shape[1] + 1, step[1])
    table = vote_table(tuple(voting)) if padded.dtype == np.uint8 and device == "cpu" else None
    columns = empty((count, len(tops), len(wy), voting.bins, width), np.float64, device)
    _sum_down(to_device(tops, device), padded, to_device(wy, device), tuple(voting), table, columns)
    blocks = empty((count, len(tops) * len(lefts), len(wy) * len(wx) * voting.bins), np.float64, device)
    _sum_across(to_device(lefts, device), columns, to_device(wx, device), voting.matlab, blocks)
    # The blocks lie in memory in the convention's order, so `hog_descriptor` need not copy them to reorder.
    h = to_device(blocks, "cpu")
    if voting.matlab:
        return h.reshape(count, len(lefts), len(tops), len(wx), len(wy), -1).transpose(hog.COLUMNS_FIRST)
    return h.reshape(count, len(tops), len(lefts), len(wy), len(wx), -1)


@kernel(serial_below=4)
def _sum_down(tops: Array, padded: Array, wy: Array, rule: Any, table: Any, columns: Array) -> None:
    """For each row of blocks, each cell in a block's height and each column of pixels: a histogram."""
    down, width = columns.shape[1], columns.shape[4]
    bands = -(-width // BAND)
    for task in prange(len(columns) * down * bands):
        n, b, band = unravel(task, down, bands)
        left = band * BAND
        _vote_band(padded[n, tops[b] :], wy, rule, table, columns[n, b], left, min(BAND, width - left))


@jit(fuse=True)
def _vote_band(padded: Any, wy: Any, rule: Any, table: Any, columns: Any, left: int, width: int) -> None:
    """Row by row, with SIMD. The vote of column c is entry[c] of the table, or of this row's own votes."""
    cells, bins = columns.shape[:2]
    entry = np.empty(width, np.uint32)
    if table is None:
        gx, gy = np.empty(width), np.empty(width)
        lower, here, there = np.empty(width, np.uint16), np.empty(width), np.empty(width)
    else:
        lower, here, there = table
    histograms = np.empty((cells, width * (bins + 1)))  # a spare last bin stands for the first
    histograms[:] = 0
    for y in range(wy.shape[1]):
        above, row, below = padded[y, left:], padded[y + 1, left:], padded[y + 2, left:]
        for c in range(width):
            if table is None:
                gx[c], gy[c] = np.float64(row[c + 2]) - row[c], np.float64(below[c + 1]) - above[c + 1]
                entry[c] = c
            else:
                table_row = np.int64(below[c + 1]) + 255 - above[c + 1]
                entry[c] = table_row * TABLE_ROW + 255 + row[c + 2] - row[c]
        if table is None:
            split_votes(gx, gy, rule, lower, here, there)
        for i in range(cells):
            weight = wy[i, y]
            for c in range(width if weight > 0 else 0):
                e = entry[c]
                at = np.uint64(c * (bins + 1) + np.int64(lower[e]))
                histograms[i, at] += weight * here[e]
                histograms[i, at + np.uint64(1)] += weight * there[e]
    for i in range(cells):
        for c in range(width):
            start = np.uint32(c * (bins + 1))
            histograms[i, start] += histograms[i, start + bins]
            for k in range(bins):
                columns[i, k, np.uint32(left + c)] = histograms[i, np.uint32(start + k)]


@on_cuda(_vote_band)
def _vote_on_cuda(padded: Any, wy: Any, rule: Any, table: Any, columns: Any, left: int, width: int) -> None:
    """Each thread walks down a column, and keeps its histograms in shared memory if they fit."""
    shared = cuda.shared.array((SHARED_CELLS, SHARED_BINS, SHARED_THREADS), np.float64)
    cells, bins = columns.shape[:2]
    thread = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
    fits = cells <= SHARED_CELLS and bins <= SHARED_BINS and thread < SHARED_THREADS
    for c in lanes(width):
        x = left + c
        histograms, mine = (shared, thread) if fits else (columns, x)
        for i in range(cells):
            for k in range(bins):
                histograms[i, k, mine] = 0
        for y in range(wy.shape[1]):
            gx = np.float64(padded[y + 1, x + 2]) - padded[y + 1, x]
            gy = np.float64(padded[y + 2, x + 1]) - padded[y, x + 1]
            magnitude, t = magnitude_and_tangent(gx, gy)
            lower, here, there = split_vote(gx, gy, magnitude, half_turns(t), rule)
            for i in range(cells):
                if wy[i, y] > 0:
                    histograms[i, lower, mine] += wy[i, y] * here
                    histograms[i, lower + 1 if lower + 1 < bins else 0, mine] += wy[i, y] * there
        for i in range(cells):
            for k in range(bins):
                columns[i, k, x] = histograms[i, k, mine]


@kernel(serial_below=4)
def _sum_across(lefts: Array, columns: Array, wx: Array, matlab: bool, blocks: Array) -> None:
    """For each block, the histograms of its cells, from those of its columns."""
    down, across = columns.shape[1], len(lefts)
    for task in prange(len(blocks) * down * across):
        n, b, a = unravel(task, down, across)
        _sum_block(columns[n, b], wx, lefts[a], matlab, blocks[n, a * down + b if matlab else b * across + a])


@jit
def _sum_block(columns: Array, wx: Array, left: int, matlab: bool, h: Array) -> None:
    rows, bins = columns.shape[:2]
    for cell in range(rows * len(wx)):
        i, j = (cell % rows, cell // rows) if matlab else (cell // len(wx), cell % len(wx))
        start, stop = 0, wx.shape[1]  # narrowed to the columns that the cell reaches
        while wx[j, start] == 0 and start < stop - 1:
            start += 1
        while wx[j, stop - 1] == 0 and start < stop - 1:
            stop -= 1
        for k in range(bins):
            total = 0.0
            for x in range(start, stop):
                total += wx[j, np.uint64(x)] * columns[i, k, np.uint64(left + x)]
            h[cell * bins + k] = total


@jit(fuse=True, forceinline=True)
def magnitude_and_tangent(gx: float, gy: float) -> tuple[float, float]:
    """The gradient's length, and t = tan(θ/2) = sin θ / (1 + cos θ) of its angle θ to the nearest axis."""
    magnitude = math.sqrt(gx * gx + gy * gy)
    return magnitude, min(abs(gx), abs(gy)) / (max(abs(gx), abs(gy)) + magnitude + 1e-300)


@jit(fuse=True, forceinline=True)
def half_turns(t: float) -> float:
    """θ/π = (2/π) (t - t³/3 + t⁵/5 - ...). As θ ≤ 45°, t < 0.42, and 16 terms are enough."""
    t4, plus, minus = (t * t) * (t * t), 1 / 29, 1 / 31
    for k in range(6, -1, -1):
        plus, minus = plus * t4 + 1 / (4 * k + 1), minus * t4 + 1 / (4 * k + 3)
    return 2 / math.pi * t * (plus - t * t * minus)


@jit(fuse=True, forceinline=True)
def split_vote(gx: float, gy: float, magnitude: float, angle: float, rule: Any) -> tuple[Any, float, float]:
    """A bin, the part of the magnitude that goes there, and the part that goes to the next bin."""
    bins, signed, interpolate, anticlockwise = rule
    angle = 0.5 - angle if abs(gy) > abs(gx) else angle
    angle = 1 - angle if gx < 0 else angle  # now from the x axis, as if gy were positive
    position = angle * (bins / 2 if signed else bins)
    position = bins - position if (-gy if anticlockwise else gy) < 0 else position
    # Bin b is centred on b + ½. A direction on the edge between two bins, such as 45°, belongs to the upper.
    position += 0.5 if interpolate else 1 + 1e-10
    upper = np.int32(position)
    share = magnitude * (position - upper) * interpolate
    return bins - 1 if upper == 0 else 0 if upper > bins else upper - 1, magnitude - share, share


@jit(fuse=True)
def split_votes(gx: Array, gy: Array, rule: Any, lower: Array, here: Array, there: Array) -> None:
    """All three steps for many gradients. Each has a loop: short loops keep the SIMD units busiest."""
    magnitude, angle = here, there
    for c in range(len(gx)):
        magnitude[c], angle[c] = magnitude_and_tangent(gx[c], gy[c])
    for c in range(len(gx)):
        angle[c] = half_turns(angle[c])
    for c in range(len(gx)):
        lower[c], here[c], there[c] = split_vote(gx[c], gy[c], magnitude[c], angle[c], rule)


@functools.lru_cache(4)
def vote_table(rule: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The vote of every gradient that 8-bit pixels can have, at the index (gy + 255) TABLE_ROW + gx + 255."""
    gy, gx = np.indices((511, TABLE_ROW), float).reshape(2, -1) - 255
    table = np.empty(len(gx), np.uint16), np.empty(len(gx)), np.empty(len(gx))
    split_votes(gx, gy, rule, *table)
    return table
