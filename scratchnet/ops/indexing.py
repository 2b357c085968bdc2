"""x[index], with NumPy's meaning. The gradient puts dy back where the elements came from."""

import math
from typing import Any

import numpy as np

from scratchnet.arguments import refuse_masked
from scratchnet.kernels import Array, device_of, empty, kernel, lanes, prange, to_device, zeros
from scratchnet.kernels.arrays import is_basic_index
from scratchnet.kernels.arrays.layout import contiguous, copy
from scratchnet.kernels.arrays.strides import inverse, order_of
from scratchnet.ops.checks import alike
from scratchnet.tensor import Tensor


def index(x: Tensor, key: Any) -> Tensor:
    """Integers and slices give a view. Integer and boolean NumPy arrays pick elements, repeats allowed."""
    alike("index", x)
    parts = key if isinstance(key, tuple) else (key,)
    if any(isinstance(part, Tensor) for part in parts):
        raise TypeError("index: a Tensor holds floats, so index with a NumPy array of integers or booleans")
    refuse_masked("index: the index", parts)
    try:
        return _view(x, parts) if is_basic_index(parts) else _pick(x, parts)
    except IndexError as error:
        raise IndexError(f"index: {error}; got {x.describe()}") from None


def _view(x: Tensor, parts: tuple[Any, ...]) -> Tensor:
    key = parts if ... in parts else (*parts, ...)  # so that one element is an array too
    shape, strides = x.array.shape, x.array.strides

    def gradient(dy: Array) -> Array:
        order = order_of(strides)
        dx = zeros(tuple(shape[axis] for axis in order), dy.dtype, device_of(dy)).transpose(inverse(order))
        copy(dy, out=dx[key])
        return dx

    return Tensor.from_op("index", x.array[key], (x, gradient), keeps_inputs=False)


def _pick(x: Tensor, parts: tuple[Any, ...]) -> Tensor:
    """NumPy indexes an array of row numbers, and a kernel copies those rows. A row is the untouched axes."""
    shape, dtype, device = x.shape, x.dtype, x.device
    touched = x.ndim if any(part is ... for part in parts) else sum(map(_axes_used, parts))
    count, width = math.prod(shape[:touched]), math.prod(shape[touched:])
    picked = np.asarray(np.arange(count).reshape(shape[:touched])[parts])
    sources = picked.ravel()
    y = empty((len(sources), width), dtype, device)
    _gather(y, contiguous(x.array).reshape(count, width), to_device(sources, device))

    def gradient(dy: Array) -> Array:
        by_source = np.argsort(sources, kind="stable")
        starts = np.concatenate([[0], np.cumsum(np.bincount(sources, minlength=count))])
        dx, rows = zeros((count, width), dtype, device), contiguous(dy).reshape(len(sources), width)
        _add_back(dx, rows, to_device(by_source, device), to_device(starts, device))
        return dx.reshape(shape)

    return Tensor.from_op(
        "index", y.reshape(picked.shape + shape[touched:]), (x, gradient), keeps_inputs=False
    )


def _axes_used(part: Any) -> int:
    if part is None or isinstance(part, slice):
        return int(part is not None)
    array = np.asarray(part)
    return array.ndim if array.dtype == bool else 1


@kernel(serial_below=1 << 15)
def _gather(y: Array, x: Array, sources: Array) -> None:
    for row in prange(len(y)):
        source = sources[row]
        for c in lanes(y.shape[1]):
            y[row, c] = x[source, c]


@kernel(serial_below=1 << 15)
def _add_back(dx: Array, dy: Array, by_source: Array, starts: Array) -> None:
    """Each row of x collects from the rows that were copied from it, so that no two threads write one row."""
    for source in prange(len(dx)):
        for i in range(starts[source], starts[source + 1]):
            row = by_source[i]
            for c in lanes(dx.shape[1]):
                dx[source, c] += dy[row, c]
