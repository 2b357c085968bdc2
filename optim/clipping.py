"""Gradient clipping, which keeps one steep batch from throwing the weights far off."""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from scratchnet.kernels import Array, empty, kernel, lane_sum, lanes, prange
from scratchnet.kernels.arrays.layout import copy
from scratchnet.kernels.arrays.strides import flat, is_dense
from scratchnet.kernels.elementwise import elementwise
from scratchnet.kernels.scalar import ZERO
from scratchnet.ops.reductions import total
from scratchnet.tensor import Tensor

CHUNK = 4096  # gradients that one thread, or one warp, adds up
TINY = np.float32(1e-6)


def clip_grad_norm(parameters: Iterable[Tensor], max_norm: float) -> Tensor:
    """Scale all gradients in place by min(1, max_norm / norm), which keeps their direction.

    Returns the norm that they had, joined into one vector, as a tensor on their device.
    """
    if not max_norm > 0:  # infinity is allowed, to measure alone
        raise ValueError(f"clip_grad_norm: max_norm must be above 0, not {max_norm}")
    grads = [parameter.grad for parameter in parameters if parameter.grad is not None]
    if not grads:
        return Tensor(np.zeros((), np.float32))
    if len({(grad.array.dtype, type(grad.array)) for grad in grads}) > 1:
        kinds = {f"{grad.dtype} on {grad.device}" for grad in grads}
        raise ValueError(f"clip_grad_norm: the gradients are {' and '.join(sorted(kinds))}")

    for grad in grads:
        if not is_dense(grad.array):  # a view that someone assigned
            grad.replace(copy(grad.array))
        grad.guard.writes += 1
    gradients = [flat(grad.array) for grad in grads]
    ends = [*itertools.accumulate(-(-len(g) // CHUNK) for g in gradients)]
    sums = empty((ends[-1],), grads[0].dtype, grads[0].device)
    for g, start, end in zip(gradients, [0, *ends], ends, strict=False):
        _sum_squares(g, sums[start:end])
    norm = _root(total(sums))
    limit, norms = norm.dtype.type(max_norm), flat(norm)
    for g in gradients:
        _shrink(g, norms, limit)
    return Tensor(norm)


@kernel(serial_below=1 << 15, reorder=True)
def _sum_squares(g: Array, sums: Array) -> None:
    for chunk in prange(len(sums)):
        part = g[chunk * CHUNK : (chunk + 1) * CHUNK]
        squares = ZERO
        for i in lanes(len(part)):
            squares += part[i] * part[i]
        sums[chunk] = lane_sum(squares)


@elementwise
def _root(squares: float) -> float:
    return math.sqrt(squares)


@kernel(serial_below=1 << 15)
def _shrink(g: Array, norm: Array, max_norm: float) -> None:
    for chunk in prange(-(-len(g) // CHUNK)):
        factor, part = max_norm / (norm[0] + TINY), g[chunk * CHUNK : (chunk + 1) * CHUNK]
        if not factor >= 1:  # so a NaN spreads, and is noticed
            for i in lanes(len(part)):
                part[i] *= factor
