"""Ops that move elements and change none. Each gradient moves them back."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from scratchnet.kernels import device_of
from scratchnet.kernels.arrays.layout import copy, padded, reshaped
from scratchnet.kernels.arrays.strides import Shape, empty_in_order, inverse, order_of
from scratchnet.ops.checks import alike, check_axis, refuse
from scratchnet.tensor import Tensor


def reshape(x: Tensor, shape: Any) -> Tensor:
    """The same elements, in C order, in another shape. One size may be -1."""
    alike("reshape", x)
    before = x.array.shape
    try:
        y = reshaped(x.array, shape)
    except ValueError:
        refuse("reshape", f"the elements do not fill shape {shape}", x)
    return Tensor.from_op("reshape", y, (x, lambda dy: reshaped(dy, before)), keeps_inputs=False)


def flatten(x: Tensor, start: int = 0) -> Tensor:
    """Merge the axes from `start` on into one."""
    alike("flatten", x)
    start = check_axis("flatten", x, start, x.ndim or 1)
    return reshape(x, (*x.shape[:start], math.prod(x.shape[start:])))


def transpose(x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    """The axes in the given order, as in NumPy (PyTorch's `permute`). By default they are reversed."""
    alike("transpose", x)
    ndim = x.array.ndim
    order = tuple(range(ndim)[::-1] if axes is None else [axis + ndim * (axis < 0) for axis in axes])
    if sorted(order) != list(range(ndim)):
        refuse("transpose", f"{tuple(axes or ())} must list every axis once", x)
    return Tensor.from_op(
        "transpose",
        x.array.transpose(order),
        (x, lambda dy: dy.transpose(inverse(order))),
        keeps_inputs=False,
    )


def concatenate(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Join tensors along an axis that they have."""
    if not len(tensors):
        raise ValueError("concatenate: there are no tensors to join")
    alike("concatenate", *tensors)
    arrays = [x.array for x in tensors]
    layouts = tuple([(array.shape, array.strides) for array in arrays])
    along, first = check_axis("concatenate", tensors[0], axis), arrays[0].shape
    for x in tensors:
        if x.ndim != len(first) or _without(x.shape, along) != _without(first, along):
            refuse("concatenate", f"the shapes may differ only along axis {axis}", tensors[0], x)
    shape, order, parts, gradients = _plan_join(layouts, along)
    y = empty_in_order(shape, order, arrays[0].dtype, device_of(arrays[0]))
    for array, part in zip(arrays, parts, strict=True):
        copy(array, out=y[part])
    return Tensor.from_op("concatenate", y, *zip(tensors, gradients, strict=True), keeps_inputs=False)


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


@functools.lru_cache(256)
def _plan_join(layouts: tuple[tuple[Shape, Shape], ...], axis: int) -> Any:
    """The result's shape and order, each array's part and its gradient."""
    first = layouts[0][0]
    cuts = [0, *itertools.accumulate(shape[axis] for shape, _ in layouts)]
    parts = [(*[slice(None)] * axis, slice(*ends)) for ends in itertools.pairwise(cuts)]
    _, strides = max(layouts, key=lambda layout: layout[0][axis])  # with one channel, an order does not show
    return (
        (*first[:axis], cuts[-1], *first[axis + 1 :]),
        order_of(strides),
        parts,
        [*map(operator.itemgetter, parts)],
    )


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
    order = (axis, *[other + (other >= axis) for other in order_of(tensors[0].array.strides)])
    y = empty_in_order(
        (*shape[:axis], len(tensors), *shape[axis:]), order, tensors[0].dtype, tensors[0].device
    )
    parts = [(*[slice(None)] * axis, i, ...) for i in range(len(tensors))]
    for x, part in zip(tensors, parts, strict=True):
        copy(x.array, out=y[part])
    return Tensor.from_op(
        "stack", y, *zip(tensors, map(operator.itemgetter, parts), strict=True), keeps_inputs=False
    )


def pad(x: Tensor, widths: Any, value: float = 0) -> Tensor:
    """Surround x with `value`. `widths` is one (before, after) for each axis, or for all, as in `np.pad`."""
    alike("pad", x)
    table = np.asarray(widths)
    if (
        table.dtype.kind != "i"
        or table.shape not in ((), (2,), (1, 2), (x.ndim, 2))
        or min(table.flat, default=0) < 0
    ):
        refuse("pad", f"widths must be a (before, after) of at least 0 for each axis, not {widths!r}", x)
    pairs = (table if table.shape == (x.ndim, 2) else np.broadcast_to(table, (x.ndim, 2))).tolist()
    inside = tuple([slice(before, before + size) for (before, _), size in zip(pairs, x.shape, strict=True)])
    return Tensor.from_op(
        "pad", padded(x.array, pairs, float(value)), (x, lambda dy: dy[*inside, ...]), keeps_inputs=False
    )
