"""Functions of one variable, applied to each element: dx = dy f′(x)."""

import builtins
import math
from typing import Any

from scratchnet.kernels import scalar
from scratchnet.kernels.elementwise import divide, elementwise, multiply
from scratchnet.kernels.scalar import HALF, ZERO
from scratchnet.ops.checks import alike
from scratchnet.tensor import Tensor


def exp(x: Tensor) -> Tensor:
    """y = eˣ, so dx = dy y."""
    alike("exp", x)
    y = _exp(x.array)
    return Tensor.from_op("exp", y, (x, lambda dy: multiply(dy, y)), keeps_inputs=False)


@elementwise
def _exp(x: float) -> Any:
    return scalar.exp(x)


def log(x: Tensor) -> Tensor:
    """y = ln x, so dx = dy / x."""
    alike("log", x)
    values = x.array
    return Tensor.from_op("log", _log(values), (x, lambda dy: divide(dy, values)))


@elementwise
def _log(x: float) -> Any:
    return scalar.log(x)


def sqrt(x: Tensor) -> Tensor:
    """y = √x, so dx = dy / 2y."""
    alike("sqrt", x)
    y = _sqrt(x.array)
    return Tensor.from_op("sqrt", y, (x, lambda dy: _sqrt_gradient(dy, y)), keeps_inputs=False)


@elementwise
def _sqrt(x: float) -> Any:
    return scalar.sqrt(x)


@elementwise
def _sqrt_gradient(dy: float, y: float) -> Any:
    return HALF * dy / y


def abs(x: Tensor) -> Tensor:
    """|x|, with gradient 0 at 0."""
    alike("abs", x)
    values = x.array
    return Tensor.from_op("abs", _abs(values), (x, lambda dy: _abs_gradient(dy, values)))


@elementwise
def _abs(x: float) -> Any:
    return builtins.abs(x)


@elementwise
def _abs_gradient(dy: float, x: float) -> Any:
    return dy if x > ZERO else -dy if x < ZERO else ZERO


def clip(x: Tensor, min: float | None = None, max: float | None = None) -> Tensor:
    """x held between two numbers. The gradient passes where x is within them, ends included."""
    alike("clip", x)
    values = x.array
    low, high = -math.inf if min is None else float(min), math.inf if max is None else float(max)
    return Tensor.from_op(
        "clip", _clip(values, low, high), (x, lambda dy: _clip_gradient(dy, values, low, high))
    )


@elementwise
def _clip(x: float, low: float, high: float) -> Any:
    raised = low if x < low else x
    return high if raised > high else raised


@elementwise
def _clip_gradient(dy: float, x: float, low: float, high: float) -> Any:
    return dy if low <= x <= high else ZERO
