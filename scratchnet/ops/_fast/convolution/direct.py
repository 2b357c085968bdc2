"""Convolution by its definition. Tap (a, b) of the kernel joins output pixel (i, j) to input pixel (h, w):

    h = i·stride + a·dilation - padding        and likewise w from j and b

    y[n, i, j, o]  = Σ x[n, h, w, c] · k[a, b, c, o]          over a, b, c
    dx[n, h, w, c] = Σ dy[n, i, j, o] · k[a, b, c, o]         over a, b, o
    dk[a, b, c, o] = Σ x[n, h, w, c] · dy[n, i, j, o]         over n, i, j

All three visit the same products, and differ in which index each thread owns.
"""

from typing import Any

import numpy as np

from scratchnet.kernels import Array, device_of, kernel, lanes, prange, zeros
from scratchnet.kernels.arrays.layout import contiguous
from scratchnet.kernels.elementwise import add
from scratchnet.kernels.threads import launches
from scratchnet.ops._fast.convolution.geometry import Geometry

SMALL = 1 << 10


def _parts(images: int, k: Array, geometry: Geometry) -> list[slice]:
    """The batch, a few images at a time, so that Ctrl-C need not wait for all."""
    return launches(images, geometry.output[0] * geometry.output[1] * k.size)


def forward(x: Array, k: Array, bias: Array, geometry: Geometry) -> Array:
    y = zeros((len(x), *geometry.output, k.shape[3]), x.dtype, device_of(x))
    x, k = contiguous(x), contiguous(k)
    for part in _parts(len(x), k, geometry):
        _forward(y[part], x[part], k, geometry.stride, geometry.dilation, geometry.padding)
    return y if bias is None else add(y, bias, out=y)


@kernel(serial_below=SMALL)
def _forward(y: Array, x: Array, k: Array, stride: Any, dilation: Any, padding: Any) -> None:
    (N, H, W, C), (_, rows, columns, O) = x.shape, y.shape
    for pixel in prange(N * rows * columns):
        line, j = divmod(np.int64(pixel), columns)
        n, i = divmod(line, rows)
        for a in range(k.shape[0]):
            for b in range(k.shape[1]):
                h = i * stride[0] + a * dilation[0] - padding[0]
                w = j * stride[1] + b * dilation[1] - padding[1]
                if 0 <= h < H and 0 <= w < W:
                    for c in range(C):
                        for o in lanes(O):
                            y[n, i, j, o] += x[n, h, w, c] * k[a, b, c, o]


def input_gradient(dy: Array, k: Array, bias: Array, geometry: Geometry) -> Array:
    dx = zeros((len(dy), *geometry.image, k.shape[2]), dy.dtype, device_of(dy))
    dy, k_T = contiguous(dy), contiguous(k.swapaxes(2, 3))
    for part in _parts(len(dy), k, geometry):
        _input_gradient(dx[part], dy[part], k_T, geometry.stride, geometry.dilation, geometry.padding)
    return dx if bias is None else add(dx, bias, out=dx)


@kernel(serial_below=SMALL)
def _input_gradient(dx: Array, dy: Array, k_T: Array, stride: Any, dilation: Any, padding: Any) -> None:
    (N, H, W, C), (_, rows, columns, O) = dx.shape, dy.shape
    for pixel in prange(N * H * W):
        line, w = divmod(np.int64(pixel), W)
        n, h = divmod(line, H)
        for a in range(k_T.shape[0]):
            for b in range(k_T.shape[1]):
                i, row_skipped = divmod(h + padding[0] - a * dilation[0], stride[0])
                j, column_skipped = divmod(w + padding[1] - b * dilation[1], stride[1])
                if 0 <= i < rows and 0 <= j < columns and not row_skipped and not column_skipped:
                    for o in range(O):
                        for c in lanes(C):
                            dx[n, h, w, c] += dy[n, i, j, o] * k_T[a, b, o, c]


def weight_gradient(x: Array, dy: Array, geometry: Geometry) -> Array:
    dk = zeros((*geometry.kernel, x.shape[3], dy.shape[3]), x.dtype, device_of(x))
    x, dy = contiguous(x), contiguous(dy)
    for part in _parts(len(x), dk, geometry):
        _weight_gradient(x[part], dy[part], dk, geometry.stride, geometry.dilation, geometry.padding)
    return dk


@kernel(serial_below=SMALL)
def _weight_gradient(x: Array, dy: Array, dk: Array, stride: Any, dilation: Any, padding: Any) -> None:
    (N, H, W, C), (_, rows, columns, O) = x.shape, dy.shape
    for weight in prange(dk.shape[0] * dk.shape[1] * C):
        tap, c = divmod(np.int64(weight), C)
        a, b = divmod(tap, dk.shape[1])
        for n in range(N):
            for i in range(rows):
                for j in range(columns):
                    h = i * stride[0] + a * dilation[0] - padding[0]
                    w = j * stride[1] + b * dilation[1] - padding[1]
                    if 0 <= h < H and 0 <= w < W:
                        for o in lanes(O):
                            dk[a, b, c, o] += x[n, h, w, c] * dy[n, i, j, o]
