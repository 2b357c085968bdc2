"""The matrix product, and the fully connected layer that is made of it.

    Y[i, j] = Σₖ A[i, k] B[k, j]

A[i, k] appears in every Y[i, j] of its row, times B[k, j]. So the chain rule gives
dA[i, k] = Σⱼ dY[i, j] B[k, j], and likewise for B. Both gradients are matrix products again:

    dA = dY Bᵀ        dB = Aᵀ dY        where dY is ∂L/∂Y, for a loss L

Source: Goodfellow, Bengio and Courville, Deep Learning (2016), section 6.5.
"""

import math
from typing import cast

from scratchnet.dispatch import definition
from scratchnet.kernels import Array, on_host
from scratchnet.ops.arithmetic import Operand, can_broadcast, unbroadcast
from scratchnet.ops.checks import alike, refuse
from scratchnet.tensor import Tensor


@definition
@on_host
def product(a: Array, b: Array) -> Array:
    """The product of two matrices, or of two stacks of them, as arrays."""
    return a @ b  # Y[..., i, j] = Σₖ A[..., i, k] B[..., k, j]


def _record_product(left: Tensor, right: Tensor) -> Tensor:
    """The product, with its gradients. `unbroadcast` sums those over the axes that were broadcast."""
    a, b = left.array, right.array
    return Tensor.from_op(
        "matmul",
        product(a, b),
        (left, lambda dy: unbroadcast(product(dy, b.swapaxes(-1, -2)), a.shape)),  # dA = dY Bᵀ
        (right, lambda dy: unbroadcast(product(a.swapaxes(-1, -2), dy), b.shape)),  # dB = Aᵀ dY
    )


@definition
def affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The core of `linear`. It is made of other ops, so it needs no gradient of its own."""
    y = x @ weight.T
    return y if bias is None else y + bias  # y = x Wᵀ + b


@definition
def matmul(left: Operand, right: Operand) -> Tensor:
    """The matrix product `left @ right`, as in NumPy.

    Parameters
    ----------
    left : Tensor or array_like of shape (..., m, k) or (k,)
    right : Tensor or array_like of shape (..., k, n) or (k,)
        Leading axes are broadcast, and a vector acts as a row or a column. At least one is a Tensor.

    Returns
    -------
    Tensor of shape (..., m, n)
        A vector's m or n is left out.

    Examples
    --------
    >>> from scratchnet import Tensor, ops
    >>> x = Tensor([[1.0, 2.0]], requires_grad=True)
    >>> y = ops.matmul(x, [[3.0], [4.0]])
    >>> y.sum().backward()
    >>> y.numpy().tolist(), x.grad.numpy().tolist()
    ([[11.0]], [[3.0, 4.0]])
    """
    if not (isinstance(left, Tensor) and isinstance(right, Tensor)):
        tensor = left if isinstance(left, Tensor) else cast(Tensor, right)
        alike("matmul", tensor)
        left, right = tensor.constant(left), tensor.constant(right)  # the other takes its dtype and device
    alike("matmul", left, right)
    a, b = left.array.shape, right.array.shape
    if not (a and b) or a[-1] != b[-2 if len(b) > 1 else 0]:
        refuse("matmul", "the first's columns must match the second's rows", left, right)
    if len(b) == 1:  # a vector on the right is a column
        return matmul(left, right[:, None])[..., 0]
    if len(a) == 1:  # a vector on the left is a row
        return matmul(left[None], right)[..., 0, :]
    if len(a) > 2 and len(b) == 2:  # a stack times one matrix: join the stack into one tall matrix
        return matmul(left.reshape(math.prod(a[:-1]), a[-1]), right).reshape(*a[:-1], b[1])
    if len(a) > 2 and not can_broadcast(a[:-2], b[:-2]):
        refuse("matmul", "the leading axes do not broadcast", left, right)
    return _record_product(left, right)


@definition
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A fully connected layer: y = x Wᵀ + b.

    Parameters
    ----------
    x : Tensor of shape (..., in)
    weight : Tensor of shape (out, in)
        W, with a row for each output unit.
    bias : Tensor of shape (out,), optional

    Returns
    -------
    Tensor of shape (..., out)

    Examples
    --------
    >>> from scratchnet import Tensor, ops
    >>> W, b = Tensor([[1.0, 1.0], [1.0, -1.0]]), Tensor([0.0, 10.0])
    >>> ops.linear(Tensor([3.0, 2.0]), W, b).numpy().tolist()
    [5.0, 11.0]
    """
    alike("linear", weight)
    alike("linear", x, weight, bias)
    shape = weight.array.shape
    if len(shape) != 2 or x.array.shape[-1:] != shape[1:] or (bias is not None and bias.shape != shape[:1]):
        refuse("linear", "the shapes must be (..., in), (out, in) and (out,)", x, weight, bias)
    return affine(x, weight, bias)
