"""Matrix products. For Y = A B the gradients are dA = dY Bᵀ and dB = Aᵀ dY."""

import math
from typing import Any

from scratchnet.dispatch import definition
from scratchnet.kernels import Array, on_host
from scratchnet.kernels.arrays.layout import reshaped
from scratchnet.kernels.elementwise import add
from scratchnet.ops.arithmetic import can_broadcast, unbroadcast
from scratchnet.ops.checks import alike, refuse
from scratchnet.ops.reductions import total
from scratchnet.tensor import Tensor


@definition
@on_host
def product(a: Array, b: Array) -> Array:
    return a @ b


def matmul(left: Any, right: Any) -> Tensor:
    """`left @ right` as in NumPy: leading axes are broadcast, and a vector acts as a row or a column."""
    model = left if isinstance(left, Tensor) else right
    alike("matmul", model)
    left, right = model.constant(left), model.constant(right)
    alike("matmul", left, right)
    a, b = left.array, right.array
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(2, b.ndim)]:
        refuse("matmul", "the first's columns must match the second's rows", left, right)
    if b.ndim == 1:
        return matmul(left, right[:, None])[..., 0]
    if a.ndim == 1:
        return matmul(left[None], right)[..., 0, :]
    if a.ndim > 2 and b.ndim == 2:
        return linear(left, right.T)  # one product of all the rows
    if a.ndim > 2 and not can_broadcast(a.shape[:-2], b.shape[:-2]):
        refuse("matmul", "the leading axes do not broadcast", left, right)
    return Tensor.from_op(
        "matmul",
        product(a, b),
        (left, lambda dy: unbroadcast(product(dy, b.swapaxes(-1, -2)), a.shape)),
        (right, lambda dy: unbroadcast(product(a.swapaxes(-1, -2), dy), b.shape)),
    )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """y = x Wᵀ + b, for x (..., in), W (out, in) and b (out,)."""
    alike("linear", weight)
    alike("linear", x, weight, bias)
    w, shape = weight.array, x.array.shape
    if w.ndim != 2 or shape[-1:] != w.shape[1:] or (bias is not None and bias.array.shape != w.shape[:1]):
        refuse("linear", "the shapes must be (..., in), (out, in) and (out,)", x, weight, bias)
    count = math.prod(shape[:-1])
    rows = reshaped(x.array, (count, shape[-1]))

    def by_row(dy: Array) -> Array:
        return reshaped(dy, (count, len(w)))

    y = product(rows, w.T)
    y = y if bias is None else add(y, bias.array, out=y)
    return Tensor.from_op(
        "linear",
        y.reshape(*shape[:-1], len(w)),
        (x, lambda dy: product(by_row(dy), w).reshape(shape)),
        (weight, lambda dy: product(by_row(dy).T, rows)),
        (bias, lambda dy: total(by_row(dy), (0,))),
    )
