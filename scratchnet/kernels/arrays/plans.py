"""Remembering index tables from one call to the next, within a budget.

A table depends on shapes alone, so training makes each one once. But it can be as large as an image, and
scans of ever new sizes would pile them up.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from scratchnet.kernels.arrays.device_array import Array
from scratchnet.kernels.arrays.memory import pools, to_device

Function = TypeVar("Function", bound=Callable[..., Any])
BUDGET = 1 << 27  # bytes
_caches: list[Any] = []
_spent = 0


def remembered(function: Function) -> Function:
    """Cache a function whose result holds tables."""
    _caches.append(functools.lru_cache(2048)(function))
    return cast(Function, _caches[-1])


def as_table(entries: np.ndarray, device: str) -> Array:
    """`entries` on the device. If they overdraw the budget, all earlier tables are forgotten."""
    global _spent
    if _spent + entries.nbytes > BUDGET:
        _forget()
    _spent += entries.nbytes
    return to_device(entries, device)


def _forget() -> None:
    global _spent
    _spent = 0
    for cache in _caches:
        cache.cache_clear()


def release_memory() -> None:
    """Hand back to the system the memory that is kept for reuse, on both devices."""
    _forget()
    for pool in pools():
        pool.release()
