"""Copies that change an array's memory order or its device, and keep its shape and values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scratchnet.kernels.arrays import Array
from scratchnet.kernels.arrays.memory import device_of, empty, to_device, zeros
from scratchnet.kernels.arrays.strides import Shape, empty_in_order, inverse, is_dense, order_of
from scratchnet.kernels.elementwise import elementwise


@elementwise
def _same(x: Any) -> Any:
    return x


def copy(x: Array, out: Array = None) -> Array:
    """x in new memory, in its own order; or x, an array or a number, written to `out`."""
    if type(out) is np.ndarray and out.size < 1 << 16:  # done before a kernel could be launched
        out[...] = x
        return out
    return _same(x, out=out)


def empty_like(model: Array) -> Array:
    if model.flags.c_contiguous:
        return empty(model.shape, model.dtype, device_of(model))
    return empty_in_order(model.shape, order_of(model.strides), model.dtype, device_of(model))


def zeros_like(model: Array) -> Array:
    order = order_of(model.strides)
    return zeros(model.transpose(order).shape, model.dtype, device_of(model)).transpose(inverse(order))


def contiguous(x: Array) -> Array:
    """x in C order, copied only if it is not."""
    return x if x.flags.c_contiguous else copy(x, out=empty(x.shape, x.dtype, device_of(x)))


def arrange(x: Array, order: Shape) -> Array:
    """x, dense, with its axes in memory in `order`. Copied only if it is not."""
    return contiguous(x.transpose(order)).transpose(inverse(order))


def like(x: Array, model: Array) -> Array:
    """x, dense, in the memory order of `model`. Copied only if it is not."""
    if x.strides == model.strides and (x.flags.c_contiguous or is_dense(x)):
        return x
    return arrange(x, order_of(model.strides))


def may_overlap(a: Array, b: Array) -> bool:
    """Whether two arrays' spans of memory meet. No element is read."""
    if a is b:
        return True
    if type(a) is np.ndarray is type(b):  # two that each own their memory need no search
        return a.base is b or ((a.base is not None or b.base is not None) and np.may_share_memory(a, b))
    return type(a) is type(b) and np.may_share_memory(getattr(a, "layout", a), getattr(b, "layout", b))


def reshaped(x: Array, shape: int | Sequence[int]) -> Array:
    """x with another shape: a view if its strides allow one, else a copy."""
    if x.flags.c_contiguous:
        return x.reshape(shape)
    try:
        return x.reshape(shape, copy=False)
    except ValueError:
        return contiguous(x).reshape(shape)


def move(x: Array, device: str) -> Array:
    """x on `device`, in the same memory order."""
    if device == device_of(x):
        return x
    order = order_of(x.strides) if is_dense(x) else tuple(range(x.ndim))
    return to_device(x.transpose(order), device).transpose(inverse(order))


def padded(x: Array, widths: tuple[tuple[int, int], ...], value: float = 0) -> Array:
    """x with `value` before and after it on each axis, as in `np.pad`, in x's memory order."""
    if not any(map(any, widths)):
        return x
    shape = tuple([before + size + after for size, (before, after) in zip(x.shape, widths, strict=True)])
    result = rest = empty_in_order(shape, order_of(x.strides), x.dtype, device_of(x))
    for axis, (before, after) in enumerate(widths):
        whole, end = (slice(None),) * axis, before + x.shape[axis]
        if before:
            copy(value, out=rest[*whole, :before])
        if after:
            copy(value, out=rest[*whole, end:])
        rest = rest[*whole, before:end]
    copy(x, out=rest)
    return result
