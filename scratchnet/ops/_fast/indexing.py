"""Gathering rows and adding them back, in parallel and on CUDA.

Scattering in parallel would let two threads add to one row at once. So the copies are first sorted by their
source, and each row of x then gathers its own. The sums are taken in the same order every time.
Both are chosen for every input.
"""

import numpy as np

from scratchnet.dispatch import accelerates
from scratchnet.kernels import Array, device_of, empty, kernel, lanes, prange, to_device, zeros
from scratchnet.ops import indexing


@accelerates(indexing.gather)
def gather(x: Array, sources: np.ndarray) -> Array:
    y = empty((len(sources), x.shape[1]), x.dtype, device_of(x))
    _gather(y, x, to_device(sources, device_of(x)))
    return y


@accelerates(indexing.scatter_add)
def scatter_add(dy: Array, sources: np.ndarray, count: int) -> Array:
    by_source, device = np.argsort(sources, kind="stable"), device_of(dy)
    starts = np.concatenate([[0], np.cumsum(np.bincount(sources, minlength=count))])
    dx = zeros((count, dy.shape[1]), dy.dtype, device)
    _add_back(dx, dy, to_device(by_source, device), to_device(starts, device))
    return dx


@kernel(serial_below=1 << 15)
def _gather(y: Array, x: Array, sources: Array) -> None:
    for row in prange(len(y)):
        source = sources[row]
        for c in lanes(y.shape[1]):
            y[row, c] = x[source, c]


@kernel(serial_below=1 << 15)
def _add_back(dx: Array, dy: Array, by_source: Array, starts: Array) -> None:
    for source in prange(len(dx)):
        for i in range(starts[source], starts[source + 1]):
            row = by_source[i]
            for c in lanes(dx.shape[1]):
                dx[source, c] += dy[row, c]
