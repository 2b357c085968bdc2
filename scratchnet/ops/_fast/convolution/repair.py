"""Keeping NaN and infinity where the definition puts them.

Winograd's transforms mix a whole tile, so one NaN spoils outputs whose windows do not hold it, and an
infinity is subtracted from itself. The fast methods also multiply by zeros of padding, and 0 · ∞ is NaN.
But a result that came out finite has met no such value, and is right. So only the others are computed again,
one at a time, by the sums in direct.py.
"""

import math
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from scratchnet.kernels import Array, device_of, jit, kernel, prange
from scratchnet.kernels.arrays.layout import contiguous
from scratchnet.kernels.scalar import INFINITY, ZERO
from scratchnet.ops._fast.convolution.geometry import Geometry
from scratchnet.ops.reductions import total


class Repaired(NamedTuple):
    """A fast method, whose results are finite exactly where those of the definition are."""

    method: ModuleType

    def forward(self, x: Array, w: Array, bias: Array, geometry: Geometry) -> Array:
        y = self.method.forward(x, w, bias, geometry)
        return _repaired(_repair_outputs, y, x, w, bias, geometry)

    def input_gradient(self, dy: Array, w: Array, bias: Array, geometry: Geometry) -> Array:
        dx = self.method.input_gradient(dy, w, bias, geometry)
        return _repaired(_repair_input_gradient, dx, dy, w, bias, geometry)

    def weight_gradient(self, x: Array, dy: Array, geometry: Geometry) -> Array:
        dw = self.method.weight_gradient(x, dy, geometry)
        return _repaired(_repair_weight_gradient, dw, x, dy, None, geometry)


def _repaired(repair: Any, result: Array, a: Array, b: Array, bias: Array, geometry: Geometry) -> Array:
    """On the CPU one sum shows whether there is work to do. To read it from CUDA would stall the GPU."""
    if device_of(result) == "cuda" or not math.isfinite(total(result)):
        result = contiguous(result)
        repair(result, a, b, bias, geometry.stride, geometry.dilation, geometry.padding)
    return result


@jit
def _index_of(position: int, shape: Any) -> tuple[int, int, int, int]:
    rest, fourth = divmod(np.int64(position), shape[3])
    rest, third = divmod(rest, shape[2])
    first, second = divmod(rest, shape[1])
    return first, second, third, fourth


@kernel
def _repair_outputs(
    y: Array, x: Array, k: Array, bias: Array, stride: Any, dilation: Any, padding: Any
) -> None:
    _, H, W, C = x.shape
    for position in prange(y.size):
        n, i, j, o = _index_of(position, y.shape)
        if not abs(y[n, i, j, o]) < INFINITY:
            value = ZERO if bias is None else bias[o]
            for a in range(k.shape[0]):
                for b in range(k.shape[1]):
                    h = i * stride[0] + a * dilation[0] - padding[0]
                    w = j * stride[1] + b * dilation[1] - padding[1]
                    if 0 <= h < H and 0 <= w < W and value == value:  # a NaN stays, whatever is added
                        for c in range(C):
                            value += x[n, h, w, c] * k[a, b, c, o]
            y[n, i, j, o] = value


@kernel
def _repair_input_gradient(
    dx: Array, dy: Array, k: Array, bias: Array, stride: Any, dilation: Any, padding: Any
) -> None:
    _, rows, columns, O = dy.shape
    for position in prange(dx.size):
        n, h, w, c = _index_of(position, dx.shape)
        if not abs(dx[n, h, w, c]) < INFINITY:
            value = ZERO if bias is None else bias[c]
            for a in range(k.shape[0]):
                for b in range(k.shape[1]):
                    i, row_skipped = divmod(h + padding[0] - a * dilation[0], stride[0])
                    j, column_skipped = divmod(w + padding[1] - b * dilation[1], stride[1])
                    reached = 0 <= i < rows and 0 <= j < columns and not row_skipped and not column_skipped
                    if reached and value == value:
                        for o in range(O):
                            value += dy[n, i, j, o] * k[a, b, c, o]
            dx[n, h, w, c] = value


@kernel
def _repair_weight_gradient(
    dk: Array, x: Array, dy: Array, bias: None, stride: Any, dilation: Any, padding: Any
) -> None:
    (N, H, W, _), (_, rows, columns, _) = x.shape, dy.shape
    for position in prange(dk.size):
        a, b, c, o = _index_of(position, dk.shape)
        if not abs(dk[a, b, c, o]) < INFINITY:
            value = ZERO
            for line in range(N * rows):
                n, i = divmod(line, rows)
                h = i * stride[0] + a * dilation[0] - padding[0]
                if 0 <= h < H and value == value:
                    for j in range(columns):
                        w = j * stride[1] + b * dilation[1] - padding[1]
                        if 0 <= w < W:
                            value += x[n, h, w, c] * dy[n, i, j, o]
            dk[a, b, c, o] = value
