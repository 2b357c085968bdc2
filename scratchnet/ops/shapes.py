"""Ops that move elements and change none. Each gradient moves them back."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from scratchnet.kernels import Array, device_of
from scratchnet.kernels.layout import copy, padded, reshaped
from scratchnet.kernels.strides import empty_in_order, inverse, order_of
from scratchnet.ops.checks import alike, check_axis, refuse
from scratchnet.tape import Gradient
from scratchnet.tensor import Tensor


def reshape(x: Tensor, shape: Any) -> Tensor:
    """The same elements, in C order, in another shape. One size may be -1."""
    alike("reshape", x)
    before = x.data.shape
    try:
        y = reshaped(x.data, shape)
    except ValueError:
        refuse("reshape", f"the elements do not fill shape {shape}", x)
    return Tensor.from_op("reshape", y, (x, lambda dy: reshaped(dy, before)))


def flatten(x: Tensor, start: int = 0) -> Tensor:
    """Merge the axes from `start` on into one."""
    alike("flatten", x)
    start = check_axis("flatten", x, start, x.ndim or 1)
    return reshape(x, (*x.shape[:start], math.prod(x.shape[start:])))


def transpose(x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    """The axes in the given order, as in NumPy (PyTorch's `permute`). By default they are reversed."""
    alike("transpose", x)
    ndim = x.data.ndim
    order = tuple(range(ndim)[::-1] if axes is None else [axis + ndim * (axis < 0) for axis in axes])
    if sorted(order) != list(range(ndim)):
        refuse("transpose", f"{tuple(axes or ())} must list every axis once", x)
    return Tensor.from_op("transpose", x.data.transpose(order), (x, lambda dy: dy.transpose(inverse(order))))


def concatenate(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Join tensors along an axis that they have."""
    if not len(tensors):
        raise ValueError("concatenate: there are no tensors to join")
    alike("concatenate", *tensors)
    first = tensors[0]
    axis = check_axis("concatenate", first, axis)
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for x in tensors:
        if x.ndim != first.ndim or x.shape[:axis] != before or x.shape[axis + 1 :] != after:
            refuse("concatenate", f"the shapes may differ only along axis {axis}", first, x)
    arrays = [x.data for x in tensors]
    shape = (*before, sum([array.shape[axis] for array in arrays]), *after)
    widest = max(arrays, key=lambda array: array.size)  # with one channel, an array would not show its order
    y = empty_in_order(shape, order_of(widest.strides), first.dtype, device_of(widest))
    gradients, start = [], 0
    for array in arrays:
        part = (*[slice(None)] * axis, slice(start, start + array.shape[axis]))
        copy(array, out=y[part])
        gradients.append(_take(part))
        start += array.shape[axis]
    return Tensor.from_op("concatenate", y, *zip(tensors, gradients, strict=True))


def _take(part: tuple[Any, ...]) -> Gradient:
    def gradient(dy: Array) -> Array:
        return dy[part]

    return gradient


def stack(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis."""
    if not len(tensors):
        raise ValueError("stack: there are no tensors to join")
    alike("stack", *tensors)
    shape = tensors[0].shape
    axis = check_axis("stack", tensors[0], axis, len(shape) + 1)
    for x in tensors:
        if x.shape != shape:
            refuse("stack", "the shapes must be equal", tensors[0], x)
    return concatenate([reshape(x, (*shape[:axis], 1, *shape[axis:])) for x in tensors], axis)


def pad(x: Tensor, widths: Any, value: float = 0) -> Tensor:
    """Surround x with `value`. `widths` is one (before, after) for each axis, or for all, as in `np.pad`."""
    alike("pad", x)
    table = np.asarray(widths)
    if table.dtype.kind != "i" or table.shape not in ((), (2,), (1, 2), (x.ndim, 2)) or table.min() < 0:
        refuse("pad", f"widths must be a (before, after) of at least 0 for each axis, not {widths!r}", x)
    pairs = (table + np.zeros((x.ndim, 2), int)).tolist()
    inside = tuple([slice(before, before + size) for (before, _), size in zip(pairs, x.shape, strict=True)])
    return Tensor.from_op("pad", padded(x.data, pairs, float(value)), (x, _take((*inside, ...))))
