"""Cross-channel normalisation (Krizhevsky et al. 2012). With Σ over the n channels around c,

    s = k + α/n Σ x²        y = x s⁻ᵝ        dx = dy s⁻ᵝ - 2αβ/n · x Σ′ dy y / s

where Σ′ runs over the channels whose window holds c.
"""

import operator
from typing import Any

import numpy as np

from scratchnet.kernels import Array, kernel, lanes, prange
from scratchnet.kernels.arithmetic import multiply
from scratchnet.kernels.elementwise import elementwise
from scratchnet.kernels.scalar import ZERO, exp, log
from scratchnet.ops.checks import alike, refuse
from scratchnet.ops.rows import blank, rows_along
from scratchnet.tensor import Tensor


def local_response_norm(
    x: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Divide each channel of x (N, C, ...) by the energy of the `size` channels around it."""
    alike("local_response_norm", x)
    if x.ndim < 2 or operator.index(size) < 1:
        refuse("local_response_norm", f"the input must be (N, C, ...), and size at least 1, not {size}", x)
    rows = rows_along(x.data, 1)
    values, alpha, beta, k = rows.of(x.data), float(alpha / size), float(beta), float(k)
    before, after = size // 2, (size - 1) // 2
    energy = _window_sum(values, values, before, after)
    scale = _scale(energy, k, alpha, beta)

    def gradient(upstream: Array) -> Array:
        dy = rows.of(upstream)
        pull = _window_sum(values, _over_s(dy, scale, energy, k, alpha), after, before)
        return rows.restore(_input_gradient(dy, scale, values, pull, 2 * alpha * beta, out=pull))

    return Tensor.from_op("local_response_norm", rows.restore(multiply(values, scale)), (x, gradient))


@elementwise
def _scale(energy: float, k: float, alpha: float, beta: float) -> Any:
    return exp(-beta * log(k + alpha * energy))


@elementwise
def _over_s(dy: float, scale: float, energy: float, k: float, alpha: float) -> Any:
    return dy * scale / (k + alpha * energy)


@elementwise
def _input_gradient(dy: float, scale: float, x: float, pull: float, factor: float) -> Any:
    return dy * scale - factor * x * pull


def _window_sum(a: Array, b: Array, before: int, after: int) -> Array:
    sums = blank(a)
    _sum_products(sums, a, b, before, after)
    return sums


@kernel(fuse=True, serial_below=1 << 13)
def _sum_products(sums: Array, a: Array, b: Array, before: int, after: int) -> None:
    """Σ a b over the channels from c - before to c + after that exist."""
    channels = a.shape[1]
    for row in prange(len(a)):
        for c in lanes(channels):
            sums[row, c] = ZERO
        for shift in range(-before, after + 1):
            for c in lanes(channels):
                other = np.uint64(c + shift)  # one below 0 wraps round to a huge number
                if other < np.uint64(channels):
                    sums[row, c] += a[row, other] * b[row, other]
