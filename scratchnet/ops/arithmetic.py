"""Arithmetic with NumPy's broadcasting. Either operand may also be a number or a NumPy array."""

import functools
from typing import Any

import numpy as np

from scratchnet.kernels import Array, device_of, scalar
from scratchnet.kernels import elementwise as arithmetic
from scratchnet.kernels.arrays.strides import Shape, empty_in_order, order_of
from scratchnet.kernels.elementwise import elementwise
from scratchnet.kernels.scalar import HALF, ONE, ZERO
from scratchnet.ops.checks import alike, refuse
from scratchnet.ops.reductions import total
from scratchnet.tape import Gradient
from scratchnet.tensor import Tensor

NUMBERS = (int, float, np.integer, np.floating)


def unbroadcast(dy: Array, shape: tuple[int, ...]) -> Array:
    """The gradient of broadcasting: an element that was used many times gets the sum of their gradients."""
    if dy.shape == shape:
        return dy
    added = dy.ndim - len(shape)
    repeated = [axis for axis in range(dy.ndim) if axis < added or shape[axis - added] == 1]
    return total(dy, tuple(repeated), keepdims=True).reshape(shape)


class Operands:
    """Two checked operands: `a` and `b` are their arrays, or plain numbers."""

    left: Tensor | None
    right: Tensor | None
    a: Any
    b: Any

    def __init__(self, op: str, left: Any, right: Any) -> None:
        model = left if isinstance(left, Tensor) else right
        if not (isinstance(left, Tensor) and isinstance(right, Tensor)):
            alike(op, model)
            left, right = (x if isinstance(x, NUMBERS) else model.constant(x) for x in (left, right))
        self.op = op
        self.left, self.a = (left, left.array) if isinstance(left, Tensor) else (None, float(left))
        self.right, self.b = (right, right.array) if isinstance(right, Tensor) else (None, float(right))
        if self.left is not None and self.right is not None:
            alike(op, left, right)
            if self.a.shape != self.b.shape and not can_broadcast(self.a.shape, self.b.shape):
                refuse(op, "the shapes do not broadcast", left, right)

    def result(self, y: Array, da: Gradient, db: Gradient, keeps_inputs: bool = True) -> Tensor:
        """Record the op, given the gradients as they would be without broadcasting."""
        left, right = self.left, self.right
        if left is not None and left.requires_grad:
            da = _summed(da, self.a.shape)
        if right is not None and right.requires_grad:
            db = _summed(db, self.b.shape)
        return Tensor.from_op(self.op, y, (left, da), (right, db), keeps_inputs=keeps_inputs)


def _summed(gradient: Gradient, shape: tuple[int, ...]) -> Gradient:
    return lambda dy: unbroadcast(gradient(dy), shape)


@functools.lru_cache(1024)
def can_broadcast(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    return all(m == n or m == 1 or n == 1 for m, n in zip(a[::-1], b[::-1], strict=False))


def add(left: Any, right: Any) -> Tensor:
    """y = a + b, so da = db = dy."""
    both = Operands("add", left, right)
    return both.result(arithmetic.add(both.a, both.b), lambda dy: dy, lambda dy: dy, keeps_inputs=False)


def subtract(left: Any, right: Any) -> Tensor:
    """y = a - b, so da = dy and db = -dy."""
    both = Operands("subtract", left, right)
    return both.result(
        arithmetic.subtract(both.a, both.b),
        lambda dy: dy,
        lambda dy: arithmetic.multiply(dy, -1),
        keeps_inputs=False,
    )


def multiply(left: Any, right: Any) -> Tensor:
    """y = a b, so da = dy b and db = dy a."""
    both = Operands("multiply", left, right)
    a, b = both.a, both.b
    y = arithmetic.multiply(a, b)
    order = order_of(y.strides)
    return both.result(y, lambda dy: _times(dy, b, order), lambda dy: _times(dy, a, order))


def _times(dy: Array, factor: Any, order: Shape) -> Array:
    """The gradient of a sum is broadcast, and has no memory order to pass on. Then y's `order` is used."""
    out = empty_in_order(dy.shape, order, dy.dtype, device_of(dy)) if 0 in dy.strides else None
    return arithmetic.multiply(dy, factor, out=out)


def negative(x: Tensor) -> Tensor:
    """y = -x, so dx = -dy."""
    alike("negative", x)
    return Tensor.from_op(
        "negative",
        arithmetic.multiply(x.array, -1),
        (x, lambda dy: arithmetic.multiply(dy, -1)),
        keeps_inputs=False,
    )


def divide(left: Any, right: Any) -> Tensor:
    """y = a / b, so da = dy / b and db = -dy y / b."""
    both = Operands("divide", left, right)
    b = both.b
    y = arithmetic.divide(both.a, b)
    return both.result(y, lambda dy: arithmetic.divide(dy, b), lambda dy: _divisor_gradient(dy, y, b))


@elementwise
def _divisor_gradient(dy: float, y: float, b: float) -> Any:
    return -dy * y / b


def power(base: Any, exponent: Any) -> Tensor:
    """y = aᵇ, so da = dy b aᵇ⁻¹ and db = dy y ln a. As in PyTorch, both are 0 where they would be 0·∞."""
    both = Operands("power", base, exponent)
    a, b = both.a, both.b
    if both.right is None and b in (1, 2, 3, 4):  # exact for whole numbers, and quicker
        return multiply(base, 1) if b == 1 else functools.reduce(multiply, [base] * int(b))
    y = _power(a, b)
    return both.result(y, lambda dy: _base_gradient(dy, a, b), lambda dy: _exponent_gradient(dy, a, b, y))


@elementwise
def _power(a: float, b: float) -> Any:
    return scalar.power(a, b)


@elementwise
def _base_gradient(dy: float, a: float, b: float) -> Any:
    return ZERO if b == ZERO else dy * b * scalar.power(a, b - ONE)


@elementwise
def _exponent_gradient(dy: float, a: float, b: float, y: float) -> Any:
    return ZERO if a == ZERO and b >= ZERO else dy * y * scalar.log(a)


def maximum(left: Any, right: Any) -> Tensor:
    """The larger of each pair, which gets the gradient. Equal values share it."""
    both = Operands("maximum", left, right)
    a, b = both.a, both.b
    return both.result(
        _maximum(a, b), lambda dy: _winner_gradient(dy, a, b), lambda dy: _winner_gradient(dy, b, a)
    )


@elementwise
def _maximum(a: float, b: float) -> Any:
    return scalar.maximum(a, b)


@elementwise
def _winner_gradient(dy: float, own: float, other: float) -> Any:
    return ZERO if own < other else dy * (HALF if own == other else ONE)
