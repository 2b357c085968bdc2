"""Sum, mean and maximum over some axes, or over all."""

from typing import Any, TypeAlias

import numpy as np

from scratchnet.dispatch import definition
from scratchnet.kernels import Array, on_host
from scratchnet.kernels.arrays.strides import broadcast_to
from scratchnet.kernels.elementwise import divide, elementwise
from scratchnet.kernels.scalar import ONE, ZERO
from scratchnet.ops.checks import alike, check_axis, refuse
from scratchnet.tensor import Tensor

Axis: TypeAlias = int | tuple[int, ...] | None


@definition
@on_host
@np.errstate(all="ignore")
def total(x: Array, axes: tuple[int, ...] | None = None, keepdims: bool = False) -> Array:
    """The sum of an array over `axes`, each from 0. A long sum in float32 would lose digits."""
    return np.asarray(np.add.reduce(x, axes, np.float64, keepdims=keepdims), x.dtype)


@definition
@on_host
def largest(x: Array, axes: tuple[int, ...] | None = None, keepdims: bool = False) -> Array:
    """The maximum of an array over `axes`, each from 0. NaN wins."""
    return np.asarray(np.maximum.reduce(x, axes, keepdims=keepdims))


def _axes(op: str, x: Tensor, axis: Axis) -> tuple[int, ...]:
    alike(op, x)
    if axis is None:
        return tuple(range(x.array.ndim))
    if not isinstance(axis, tuple | list):
        return (check_axis(op, x, axis),)
    axes = tuple([check_axis(op, x, one) for one in axis])
    if len(set(axes)) < len(axes):
        refuse(op, f"axis {axis} names an axis twice", x)
    return axes


def _spread(y: Array, axes: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    """A reduced array, repeated along `axes` up to `shape`. Nothing is copied."""
    return broadcast_to(y.reshape([1 if axis in axes else n for axis, n in enumerate(shape)]), shape)


def sum(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """Every term of a sum gets the sum's gradient."""
    axes, shape = _axes("sum", x, axis), x.shape
    return Tensor.from_op(
        "sum", total(x.array, axes, keepdims), (x, lambda dy: _spread(dy, axes, shape)), keeps_inputs=False
    )


def mean(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The sum of n terms divided by n, so each gets dy / n."""
    axes, shape = _axes("mean", x, axis), x.shape
    sums = total(x.array, axes, keepdims)
    count = x.array.size // (sums.size or 1)
    return Tensor.from_op(
        "mean",
        divide(sums, count),
        (x, lambda dy: _spread(divide(dy, count), axes, shape)),
        keeps_inputs=False,
    )


def max(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The gradient goes to the largest element. Equal ones share it, as in PyTorch's `amax`."""
    axes, values = _axes("max", x, axis), x.array
    if 0 in [values.shape[axis] for axis in axes]:
        refuse("max", "an empty axis has no maximum", x)
    y = largest(values, axes, keepdims)

    def gradient(dy: Array) -> Array:
        winners = _if_equal(values, _spread(y, axes, values.shape), ONE)
        share = divide(dy, total(winners, axes, keepdims))
        return _if_equal(winners, ONE, _spread(share, axes, values.shape), out=winners)

    return Tensor.from_op("max", y, (x, gradient))


@elementwise
def _if_equal(a: float, b: float, value: float) -> Any:
    return value * (ONE if a == b else ZERO)
