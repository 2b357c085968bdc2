"""The two sums of hog.py: down each column of pixels, and then across the columns of each block.

Every column has histograms of its own, so no two lanes ever add to the same bin.
"""

from typing import Any

import numpy as np

from features.batch import unravel
from features.gradient import TABLE_ROW, half_turns, magnitude_and_tangent, split_vote, split_votes
from scratchnet.kernels import Array, cuda, jit, kernel, lanes, on_cuda, prange

BAND = 64  # columns in one `prange` iteration
SHARED_CELLS, SHARED_BINS, SHARED_THREADS = 3, 9, 128


@kernel(serial_below=4)
def sum_down(tops: Array, padded: Array, wy: Array, rule: Any, table: Any, columns: Array) -> None:
    """For each row of blocks, each cell in a block's height and each column of pixels: a histogram."""
    down, width = columns.shape[1], columns.shape[4]
    bands = -(-width // BAND)
    for task in prange(len(columns) * down * bands):
        n, b, band = unravel(task, down, bands)
        left = band * BAND
        _vote_band(padded[n, tops[b] :], wy, rule, table, columns[n, b], left, min(BAND, width - left))


@jit(fuse=True)
def _vote_band(
    padded: Array, wy: Array, rule: Any, table: Any, columns: Array, left: int, width: int
) -> None:
    """Row by row, in vectors. The vote of column c is entry[c] of the table, or of this row's own votes."""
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
                entry[c] = (
                    (np.int64(below[c + 1]) + 255 - above[c + 1]) * TABLE_ROW + 255 + row[c + 2] - row[c]
                )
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
def _vote_band_on_cuda(
    padded: Array, wy: Array, rule: Any, table: Any, columns: Array, left: int, width: int
) -> None:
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
def sum_across(lefts: Array, columns: Array, wx: Array, matlab: bool, blocks: Array) -> None:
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
