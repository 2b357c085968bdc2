"""The two loops of CLAHE: one makes the curve of each tile, and one blends four curves at each pixel."""

import functools
from typing import Any

import numpy as np

from features.batch import unravel
from scratchnet.kernels import Array, atomic_add, jit, kernel, lanes, prange
from scratchnet.kernels.compiler import Kernel, specialised
from scratchnet.kernels.threads import share
from scratchnet.kernels.warp import wait_for_lanes

THREADS_FROM = 1 << 14  # pixels


@kernel(serial_below=THREADS_FROM)
def make_curves(
    level: Array,
    masks: Any,
    rows: Array,
    columns: Array,
    first_bin: Array,
    clip: float,
    white: int,
    histograms: Array,
    curves: Array,
) -> None:
    for task in prange(len(level) * len(rows)):
        n, i, _ = unravel(task, len(rows), 1)
        _row_of_tiles(
            level[n], masks, n, rows[i], columns, first_bin, clip, white, histograms[n, i], curves[n, i]
        )


@jit(_nrt=False)
def _row_of_tiles(
    level: Array,
    masks: Any,
    n: int,
    rows: Array,
    columns: Array,
    first_bin: Array,
    clip: float,
    white: int,
    h: Array,
    curves: Array,
) -> None:
    for k in lanes(len(h)):
        h[k] = 0
    wait_for_lanes()
    for r in rows:
        for k in lanes(len(columns)):
            inside = np.int32(1 if masks is None else masks[n, r, columns[k]])
            atomic_add(h, np.uint32(first_bin[k] + level[r, columns[k]]), inside)
    wait_for_lanes()
    across, bins = curves.shape
    for j in lanes(across):
        _curve(h[j * bins : (j + 1) * bins], clip, white, len(rows) * len(columns) // across, curves[j])


@jit(_nrt=False)
def _curve(h: Array, clip: float, white: int, area: int, T: Array) -> None:
    """OpenCV keeps the counts whole: what cannot be spread evenly goes to bins at equal steps."""
    bins, limit, n, kept = len(h), np.int32(max(clip * area / len(h), 1)), np.int32(0), np.int32(0)
    for l in range(bins):
        n, kept = np.int32(n + h[l]), np.int32(kept + min(h[l], limit))
    if n < area:
        _curve_of_few(h, clip, white, n, T)
        return
    each, rest = divmod(int(n - kept), bins)
    for l in range(bins):
        h[l] = min(h[l], limit) + each
    step, total = bins // max(rest, 1), 0
    for k in range(rest):
        h[np.uint64(k * step)] += 1
    for l in range(bins):
        total += h[l]
        h[l] = total
    scale = np.float32(white) / np.float32(n)
    for l in range(bins):
        T[l] = _rounded(np.float32(h[l]) * scale)


@jit(_nrt=False)
def _curve_of_few(h: Array, clip: float, white: int, n: Any, T: Array) -> None:
    """A mask may leave a tile so few pixels that whole counts would show. With none, T is a straight line."""
    bins, kept, total = len(h), 0.0, 0.0
    limit, share = clip / bins, 1 / max(n, 1)
    for l in range(bins):
        kept += min(h[l] * share, limit)
    for l in range(bins):
        total += min(h[l] * share, limit) + (1 - kept) / bins
        T[l] = _rounded(np.float32(white * total))


@jit(forceinline=True)
def _rounded(value: Any) -> Any:
    """To the nearest whole number, and halves to the even one: a float32 as large as 2²³ has no fraction."""
    return np.int32((value + np.float32(1 << 23)) - np.float32(1 << 23))


@functools.cache
def blend_kernel(grey: Any) -> Kernel:
    """The kernel for curves of the dtype `grey`.

    A look-up cannot be vectorised, so the four curves around a cell are packed into one word for each level.
    A pixel then needs one look-up, and all the rest is arithmetic on whole vectors.
    """
    bits, white = 8 * np.dtype(grey).itemsize, np.float32(np.iinfo(grey).max)
    word: Any = np.uint32 if bits == 8 else np.uint64

    @jit(_nrt=False)
    @specialised(bits)
    def pack(upper: Array, lower: Array, table: Array) -> None:
        across, bins = upper.shape
        wait_for_lanes()
        for j in range(across + 1):
            left, right, cell = max(j - 1, 0), min(j, across - 1), table[j * bins :]
            for l in lanes(bins):
                top = word(upper[left, l]) | word(upper[right, l]) << word(bits)
                bottom = word(lower[left, l]) | word(lower[right, l]) << word(bits)
                cell[l] = top | bottom << word(2 * bits)
        wait_for_lanes()

    @jit(forceinline=True)
    @specialised(bits)
    def corner(packed: Any, k: int) -> Any:
        return np.float32(grey(packed >> word(k * bits)))

    @jit(_nrt=False)
    @specialised(bits)
    def blend_row(
        level: Array, table: Array, cells: Array, x: Array, b: Any, four: Array, out: Array
    ) -> None:
        one = np.float32(1)
        for c in lanes(len(out)):
            four[c] = table[np.uint32(cells[c] + level[c])]
        for c in lanes(len(out)):
            top = corner(four[c], 0) * (one - x[c]) + corner(four[c], 1) * x[c]
            bottom = corner(four[c], 2) * (one - x[c]) + corner(four[c], 3) * x[c]
            out[c] = _rounded(top * (one - b) + bottom * b)

    @jit(_nrt=False)
    @specialised(bits)
    def blend_share(
        level: Array,
        masks: Any,
        curves: Array,
        y_cells: Array,
        y: Array,
        x_cells: Array,
        x: Array,
        worker: Any,
        scratch: Array,
        out: Array,
    ) -> None:
        count, down, _, bins = curves.shape
        first, end = share(count * len(y), worker, len(scratch))
        four, table = scratch[worker, : len(x)], scratch[worker, len(x) :]
        for job in range(first, end):
            n, r = job // len(y), job % len(y)
            i = np.int64(y_cells[r])
            if job == first or r == 0 or i != y_cells[r - 1]:
                pack(curves[n, max(i - 1, 0)], curves[n, min(i, down - 1)], table)
            blend_row(level[n, r], table, x_cells, x, y[r], four, out[n, r])
            _restore_outside(level[n, r], masks, n, r, white / np.float32(bins - 1), out[n, r])

    @kernel(serial_below=THREADS_FROM)
    @specialised(bits)
    def blend(
        level: Array,
        masks: Any,
        curves: Array,
        y_cells: Array,
        y: Array,
        x_cells: Array,
        x: Array,
        scratch: Array,
        out: Array,
    ) -> None:
        for worker in prange(len(scratch)):
            blend_share(level, masks, curves, y_cells, y, x_cells, x, np.int64(worker), scratch, out)

    return blend


@jit(_nrt=False)
def _restore_outside(level: Array, masks: Any, n: int, r: int, gain: Any, out: Array) -> None:
    if masks is not None:
        for c in lanes(len(out)):
            out[c] = np.int32(out[c]) if masks[n, r, c] else _rounded(np.float32(level[c]) * gain)
