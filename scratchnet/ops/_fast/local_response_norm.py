"""Local response normalisation, one pixel at a time. With Σ over the n channels around c,

    s = k + α/n Σ x²        y = x s⁻ᵝ        dx = dy s⁻ᵝ - 2αβ/n · x Σ′ dy y / s

where Σ′ runs over the channels whose window holds c. The definition makes about n + 6 arrays as large as x.
Here the terms of each sum go to a short line that stays in the cache. The line has zeros at both ends, so
that the sum needs no test for channels that do not exist. It is chosen for every input.
"""

import functools
from typing import Any

import numpy as np

from scratchnet.dispatch import accelerates
from scratchnet.kernels import Array, device_of, jit, kernel, lanes, prange, zeros
from scratchnet.kernels.compiler import Kernel, specialised
from scratchnet.kernels.scalar import TWO, ZERO, exp, log
from scratchnet.kernels.warp import wait_for_lanes
from scratchnet.ops._fast.rows import blank, rows_along
from scratchnet.ops.local_response_norm import normalise
from scratchnet.tensor import Tensor

JOBS = {"cpu": 64, "cuda": 8192}


@accelerates(normalise, fused=True)
def pixel_by_pixel(x: Tensor, n: int, alpha: float, beta: float, k: float) -> Tensor:
    rows = rows_along(x.array, 1)
    values, constants = rows.of(x.array), list(map(x.dtype.type, (alpha / n, beta, k)))

    def run(dy: Array) -> Array:
        out, device = blank(values), device_of(values)
        lines = zeros((min(len(out), JOBS[device]), 2, out.shape[1] + n - 1), out.dtype, device)
        _kernel(n)(out, values, dy, lines, *constants)
        return rows.restore(out)

    return Tensor.from_op("local_response_norm", run(None), (x, lambda dy: run(rows.of(dy))))


@functools.cache
def _kernel(n: int) -> Kernel:
    """With n known to the compiler, a window's sum is unrolled and the loop over channels is vectorised."""
    before, after = n // 2, (n - 1) // 2

    @jit(inline="always")
    @specialised(n)
    def window_sum(line: Array, c: int) -> Any:
        total = ZERO
        for i in range(n):
            total += line[c + i]
        return total

    @jit(fuse=True, _nrt=False)
    @specialised(n)
    def one_pixel(
        out: Array, x: Array, dy: Array, squares: Array, terms: Array, alpha: float, beta: float, k: float
    ) -> None:
        for c in lanes(len(x)):
            squares[before + c] = x[c] * x[c]
        wait_for_lanes()
        for c in lanes(len(x)):
            s = k + alpha * window_sum(squares, c)
            out[c] = (x[c] if dy is None else dy[c]) * exp(-beta * log(s))
            if dy is not None:
                terms[after + c] = out[c] * x[c] / s
        wait_for_lanes()
        if dy is not None:
            for c in lanes(len(x)):
                out[c] -= TWO * alpha * beta * x[c] * window_sum(terms, c)

    @kernel(serial_below=1 << 13)
    @specialised(n)
    def all_pixels(
        out: Array, x: Array, dy: Array, lines: Array, alpha: float, beta: float, k: float
    ) -> None:
        """`out` is y, or with `dy` it is dx."""
        for job in prange(len(lines)):
            first = len(x) * np.int64(job)
            for row in range(first // len(lines), (first + len(x)) // len(lines)):
                if dy is None:
                    one_pixel(out[row], x[row], None, lines[job, 0], lines[job, 1], alpha, beta, k)
                else:
                    one_pixel(out[row], x[row], dy[row], lines[job, 0], lines[job, 1], alpha, beta, k)

    return all_pixels
