"""Sharing rows among workers that each need scratch memory: threads on the CPU, warps on CUDA."""

import math
from typing import Any

import numba
import numpy as np

from features.tally import BUSY_WARPS
from scratchnet.kernels import Array, empty, jit


def room(shape: tuple[int, ...], dtype: Any, device: str) -> Array:
    """`empty`, but a small image is filtered in less time than a request to the memory pool takes."""
    small = device == "cpu" and math.prod(shape) < 1 << 15
    return np.empty(shape, dtype) if small else empty(shape, dtype, device)


def worker_count(jobs: int, device: str) -> int:
    return min(jobs, numba.config.NUMBA_NUM_THREADS if device == "cpu" else BUSY_WARPS)


@jit
def share(jobs: int, worker: Any, workers: int) -> tuple[Any, Any]:
    """The first of a worker's jobs, and the end."""
    k = np.int64(worker)  # the index of a `prange` is unsigned
    return jobs * k // workers, jobs * (k + 1) // workers
