"""Sums and maxima over any axes, on either device.

Neighbouring reduced axes are one axis in memory, so every reduction is (outer, n, inner) -> (outer, inner).
A pass shortens n by a fixed factor and passes repeat, like a tree: that gives every thread work, keeps
rounding errors small, and adds in the same order every time. NumPy's own sum runs on one thread, and
has no GPU; it is still quicker for a small array on the CPU.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from scratchnet.dispatch import accelerates
from scratchnet.kernels.arrays import Array
from scratchnet.kernels.arrays.layout import contiguous, copy
from scratchnet.kernels.arrays.memory import device_of, empty, zeros
from scratchnet.kernels.arrays.strides import Shape, inverse, order_of
from scratchnet.kernels.compiler import jit, kernel, on_cuda, specialised
from scratchnet.kernels.scalar import INFINITY, ZERO, accumulate, maximum
from scratchnet.kernels.warp import lane_max, lane_sum, lanes, prange
from scratchnet.ops import reductions

SMALL = 1 << 10  # elements, which NumPy reduces before a kernel could be launched
RUN = 2048  # neighbours in memory that one job folds into one value
ROWS = {"cpu": 128, "cuda": 64}  # rows that one job folds into one row
COLUMNS = {"cpu": 1024, "cuda": 32}


def rows_side_by_side(rows: int, columns: int) -> int:
    """How many short rows to treat as one long row, so that an inner loop is worth starting."""
    return math.gcd(rows, 1 << (256 // max(columns, 1) | 1).bit_length() - 1)


class Reduction:
    def __init__(self, combine: Callable[..., Any], across_lanes: Callable[..., Any], start: Any) -> None:
        @kernel(serial_below=1 << 17)
        @specialised(combine)
        def fold_runs(x: Array, out: Array) -> None:
            runs = out.shape[1]
            for job in prange(out.size):
                a, run = divmod(np.int64(job), runs)
                values = x[a, run * RUN : (run + 1) * RUN]
                folded = x.dtype.type(start)
                for i in lanes(len(values)):
                    folded = combine(folded, values[i])
                out[a, run] = across_lanes(folded)

        @jit(_nrt=False)
        @specialised(combine)
        def fold_band(band: Array, left: int, folded: Array) -> None:
            for c in range(len(folded)):
                folded[c] = start
            for row in range(len(band)):
                values = band[row, left:]
                for c in range(len(folded)):
                    folded[c] = combine(folded[c], values[c])

        @on_cuda(fold_band)
        def fold_band_in_registers(band: Array, left: int, folded: Array) -> None:
            for c in lanes(len(folded)):
                value = band.dtype.type(start)
                for row in range(len(band)):
                    value = combine(value, band[row, left + c])
                folded[c] = value

        @kernel(serial_below=1 << 17)
        @specialised(combine)
        def fold_rows(x: Array, out: Array, height: int, width: int) -> None:
            down, across = out.shape[1], -(-x.shape[2] // width)
            for job in prange(len(x) * down * across):
                band, strip = divmod(np.int64(job), across)
                a, i = divmod(band, down)
                left = strip * width
                fold_band(x[a, i * height : (i + 1) * height], left, out[a, i, left : left + width])

        self.fold_runs, self.fold_rows = fold_runs, fold_rows

    def __call__(self, x: Array, axes: Shape | None = None, keepdims: bool = False) -> Array:
        """Reduce over `axes` (each from 0; all by default). The axes that remain keep their memory order."""
        order, passes, kept, shape = _plan(x.shape, x.strides, axes, keepdims)
        if x.size == 0:
            return zeros(shape, x.dtype, device_of(x))
        x = contiguous(x.transpose(order) if passes else copy(x).transpose(order))  # never a view of x
        for outer, n, inner in passes:
            x = self._fold(x, outer, n, inner)
        return x.reshape(kept).transpose(inverse(order)).reshape(shape)

    def _fold(self, x: Array, outer: int, n: int, inner: int) -> Array:
        device = device_of(x)
        while n > 1:
            if inner == 1:
                out = empty((outer, -(-n // RUN)), x.dtype, device)
                self.fold_runs(x.reshape(outer, n), out)
            else:
                k = rows_side_by_side(n, inner) if n > 8 * ROWS[device] else 1
                out = empty((outer, -(-n // (k * ROWS[device])), k * inner), x.dtype, device)
                self.fold_rows(x.reshape(outer, n // k, k * inner), out, ROWS[device], COLUMNS[device])
            x, n = out, out.size // (outer * inner)
        return x


@functools.lru_cache(2048)
def _plan(
    shape: Shape, strides: Shape, axes: Shape | None, keepdims: bool
) -> tuple[Shape, list[Shape], Shape, Shape]:
    """The memory order, each (outer, n, inner), and the result's shape in memory and as returned."""
    reduced = range(len(shape)) if axes is None else axes
    order = order_of(strides)
    passes: list[Shape] = []
    outer, inner = 1, math.prod(shape)
    for is_reduced, group in itertools.groupby([a for a in order if shape[a] > 1], lambda a: a in reduced):
        n = math.prod(shape[axis] for axis in group)
        inner //= n
        if is_reduced:
            passes.append((outer, n, inner))
        else:
            outer *= n
    kept = [1 if axis in reduced else size for axis, size in enumerate(shape)]
    returned = [size for axis, size in enumerate(kept) if keepdims or axis not in reduced]
    return order, passes, tuple(kept[axis] for axis in order), tuple(returned)


_sum, _max = Reduction(accumulate, lane_sum, ZERO), Reduction(maximum, lane_max, -INFINITY)


def _is_worth_a_kernel(x: Array, axes: Shape | None = None, keepdims: bool = False) -> bool:
    return type(x) is not np.ndarray or x.size >= SMALL


@accelerates(reductions.total, when=_is_worth_a_kernel)
def total(x: Array, axes: Shape | None = None, keepdims: bool = False) -> Array:
    return _sum(x, axes, keepdims)


@accelerates(reductions.largest, when=_is_worth_a_kernel)
def largest(x: Array, axes: Shape | None = None, keepdims: bool = False) -> Array:
    return _max(x, axes, keepdims)
