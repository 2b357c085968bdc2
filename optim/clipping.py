"""Gradient clipping, which keeps one steep batch from throwing the weights far off."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from scratchnet.kernels import Array, empty, kernel, lane_sum, lanes, prange
from scratchnet.kernels.arithmetic import multiply
from scratchnet.kernels.elementwise import elementwise
from scratchnet.kernels.layout import flat, like
from scratchnet.kernels.reduce import total
from scratchnet.kernels.scalar import ONE, ZERO
from scratchnet.tensor import Tensor

CHUNK = 4096  # gradients that one thread, or one warp, adds up
TINY = np.float32(1e-6)


def clip_grad_norm(parameters: Iterable[Tensor], max_norm: float) -> Tensor:
    """Scale all gradients by min(1, max_norm / norm), which keeps their direction. Returns the norm before.

    The norm is that of all gradients joined into one vector. It stays on their device.
    """
    if not max_norm > 0:
        raise ValueError(f"clip_grad_norm: max_norm must be above 0, not {max_norm}")
    pairs = [(parameter, parameter.grad) for parameter in parameters if parameter.grad is not None]
    if not pairs:
        return Tensor(np.zeros((), np.float32))
    if len(kinds := {f"{grad.dtype} on {grad.device}" for _, grad in pairs}) > 1:
        raise ValueError(f"clip_grad_norm: the gradients are {' and '.join(sorted(kinds))}")

    gradients = [like(grad.data, parameter.data) for parameter, grad in pairs]
    ends = np.cumsum([-(-g.size // CHUNK) for g in gradients]).tolist()
    sums = empty((ends[-1],), pairs[0][1].dtype, pairs[0][1].device)
    for g, start, end in zip(gradients, [0, *ends], ends, strict=False):
        _sum_squares(flat(g), sums[start:end])
    norm = _root(total(sums))
    factor = _factor(norm, max_norm)
    for (parameter, _), g in zip(pairs, gradients, strict=True):
        parameter.grad = Tensor(multiply(g, factor))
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


@elementwise
def _factor(norm: float, max_norm: float) -> Any:
    return min(max_norm / (norm + TINY), ONE)
