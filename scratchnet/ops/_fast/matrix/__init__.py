"""Matrix products of strided views, on either device: float32 on the CPU (cpu.py), and all on CUDA (cuda.py).

NumPy's `@` calls BLAS, which copies views that are not plain matrices, cannot add a bias on the way, has no
GPU, and has threads of its own that compete with Numba's. Float64 and tiny products on the CPU still use it.

A *matrix* here is any view whose axes fall into three groups: batch, rows and columns. One table for each
group gives its offsets in memory, so element [g, i, j] is x[batch[g] + rows[i] + columns[j]]. A transposed
matrix is then two tables swapped, and the sliding windows of a convolution are a matrix without being copied.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from scratchnet.dispatch import accelerates
from scratchnet.kernels.arrays import Array
from scratchnet.kernels.arrays.layout import contiguous, copy, empty_like, reshaped
from scratchnet.kernels.arrays.memory import device_of, empty, remembered
from scratchnet.kernels.arrays.strides import Shape, broadcast_to, flat
from scratchnet.kernels.elementwise import add
from scratchnet.ops import matrix
from scratchnet.ops._fast.matrix import cpu, cuda
from scratchnet.ops._fast.matrix.tables import Matrix
from scratchnet.ops.reductions import total
from scratchnet.tensor import Tensor

SMALL = 1 << 15  # multiply-adds; NumPy does fewer than this at once, and without waking its threads


def _suits_numpy(a: Array, b: Array, depth: int) -> bool:
    """Float64 on the CPU is the reference, and goes to BLAS. So does a product too small to plan."""
    return type(a) is np.ndarray and (a.itemsize == 8 or a.size * b.size < SMALL * depth)


@accelerates(matrix.product)
def matmul(a: Array, b: Array) -> Array:
    """a @ b for arrays of two or more axes, whose leading axes are broadcast."""
    if _suits_numpy(a, b, a.shape[-1]):
        return a @ b
    if b.ndim == 2:
        return contract(a, b)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (x if x.shape[:-2] == batch else broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
    return contract(a, b, batch=len(batch))


@accelerates(matrix.affine, fused=True)
def affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """One op in place of three. The product adds the bias, and writes dW in the memory order of W."""
    w, shape = weight.array, x.array.shape
    count = math.prod(shape[:-1])
    rows = reshaped(x.array, (count, shape[-1]))

    def by_row(dy: Array) -> Array:
        return reshaped(dy, (count, len(w)))

    y = contract(rows, w.T, bias=None if bias is None else contiguous(bias.array))
    return Tensor.from_op(
        "linear",
        y if len(shape) == 2 else y.reshape(*shape[:-1], len(w)),
        (x, lambda dy: contract(by_row(dy), w).reshape(shape)),  # dx = dy W
        (weight, lambda dy: contract(by_row(dy).T, rows, out=empty_like(w))),  # dW = dyᵀ x
        (bias, lambda dy: total(by_row(dy), (0,))),  # db = Σ dy, over the rows
    )


def contract(
    a: Array, b: Array, depth: int = 1, batch: int = 0, bias: Array = None, out: Array = None
) -> Array:
    """out[g, i, j] = Σₖ a[g, i, k] b[g, k, j] + bias[j], where g is `batch` axes and k is `depth` axes.

    The other axes of `a` are i, and those of `b` are j. `bias` is dense. `out` may be any view.
    """
    if a.ndim == b.ndim == 2 and depth == 1 and not batch and _suits_numpy(a, b, len(b)):
        out = np.matmul(a, b, out)
        return out if bias is None else np.add(out, bias, out)
    device, given = device_of(a), out
    if out is None:
        out = empty(a.shape[: a.ndim - depth] + b.shape[batch + depth :], a.dtype, device)
    if a.size == 0 or b.size == 0:
        return copy(0 if bias is None else bias, out=out)
    k = math.prod(b.shape[batch : batch + depth])
    if _suits_numpy(a, b, k):
        g = math.prod(a.shape[:batch])
        with np.errstate(invalid="ignore"):  # like the kernels; im2col may multiply infinity by its padding
            result = (a.reshape(g, -1, k) @ b.reshape(g, k, -1)).reshape(out.shape)
        return copy(result if bias is None else result + bias, out=out)
    threads = numba.get_num_threads() if device == "cpu" else 0  # a plan is made for so many
    plan = _plan(
        a.shape, a.strides, b.shape, b.strides, out.strides, a.itemsize, depth, batch, device, threads
    )
    if plan.parts > 1:  # a long sum with a small result is cut into parts, so that every thread has work
        result = total(_run(plan, a, b, None, empty((plan.parts, *out.shape), a.dtype, device)), (0,))
        out = result if given is None else copy(result, out=out)
    elif plan.transposed:
        _run(plan, a, b, None, out)
    else:
        return _run(plan, a, b, bias, out)
    return out if bias is None else add(out, bias, out=out)


class Plan(NamedTuple):
    transposed: bool  # whether Cᵀ = Bᵀ Aᵀ is computed in place of C = A B
    parts: int
    multiply: cpu.Product | cuda.Product


def _run(plan: Plan, a: Array, b: Array, bias: Array, out: Array) -> Array:
    left, right = (b, a) if plan.transposed else (a, b)
    plan.multiply(flat(left), flat(right), None if bias is None else flat(bias), flat(out))
    return out


@remembered
def _plan(
    a_shape: Shape, a_strides: Shape, b_shape: Shape, b_strides: Shape, out_strides: Shape,
    itemsize: int, depth: int, batch: int, device: str, threads: int,
) -> Plan:  # fmt: skip
    rows = len(a_shape) - depth - batch
    shape = a_shape[: batch + rows] + b_shape[batch + depth :]
    a = Matrix.of(a_shape, a_strides, itemsize, batch, rows)
    b = Matrix.of(b_shape, b_strides, itemsize, batch, depth)
    c = Matrix.of(shape, out_strides, itemsize, batch, rows)
    module = cuda if device == "cuda" else cpu
    transposed = module.prefers_transpose(a, b, c)
    parts = module.count_parts(a, b)
    if parts > 1:
        dense = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        c = Matrix.of(shape, dense, 1, batch, rows)
    if transposed:
        a, b, c = b.transposed(), a.transposed(), c.transposed()
    return Plan(transposed, parts, module.Product(a, b, c, parts, itemsize))
