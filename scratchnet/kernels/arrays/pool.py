"""Reuse of memory.

Fresh memory is slow on both devices: the CPU takes a page fault for every few kilobytes, and CUDA waits for
the GPU to finish. So arrays are cut from a few large segments, each from the first gap that fits, and a gap
merges with its neighbours when its array is dropped.
"""

import bisect
import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

LEAST_SEGMENT, MOST_SEGMENT = 1 << 25, 1 << 31  # bytes
GRAIN = 512  # every array starts at a multiple of this
APART = 1 << 48  # byte b of the n-th segment is at place n·APART + b, so that older segments are used first


class DeviceMemoryError(MemoryError):
    """The GPU has no room for an array."""


class Segment(NamedTuple):
    address: int
    size: int
    owner: Any  # frees the memory when it is dropped


class Lease:
    """The base object of a pooled array. NumPy drops it with the last view, and the memory goes back."""

    __slots__ = ("__array_interface__", "address", "pool", "span")

    def __init__(self, pool: "Pool", span: list[int], shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.pool, self.span = pool, span
        self.address = pool.segments[span[0] // APART].address + span[0] % APART
        self.__array_interface__ = {"shape": shape, "typestr": dtype.str, "data": (self.address, False)}

    def __del__(self) -> None:
        self.pool.returned.append(self.span)  # this can run at any moment, so the gaps are left for later


class Pool:
    def __init__(self, allocate: Callable[[int], Segment]) -> None:
        self.allocate = allocate
        self.segments: dict[int, Segment] = {}
        self.gaps: list[list[int]] = []  # [start, end], in order of place
        self.returned: list[list[int]] = []
        self.lock = threading.RLock()

    @property
    def held(self) -> int:
        """Bytes, in use or not."""
        return sum(segment.size for segment in self.segments.values())

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        size = (math.prod(shape) * dtype.itemsize // GRAIN + 1) * GRAIN
        with self.lock:
            self._merge_returned()
            for gap in self.gaps:
                if gap[1] - gap[0] >= size:
                    break
            else:
                gap = self._grow(size)
            span = [gap[0], gap[0] + size]
            gap[0] += size
            if gap[0] == gap[1]:
                self.gaps.remove(gap)
        return np.asarray(Lease(self, span, shape, dtype))

    def _merge_returned(self) -> None:
        gaps = self.gaps
        while self.returned:
            span = self.returned.pop()
            i = bisect.bisect(gaps, span)
            if i < len(gaps) and gaps[i][0] == span[1]:
                span[1] = gaps.pop(i)[1]
            if i and gaps[i - 1][1] == span[0]:
                gaps[i - 1][1] = span[1]
            else:
                gaps.insert(i, span)

    def _grow(self, size: int) -> list[int]:
        """A new segment, as large as all before it up to a limit, so that there are few."""
        generous = max(size, min(self.held, MOST_SEGMENT), LEAST_SEGMENT)
        self.release()
        try:
            segment = self.allocate(generous)
        except MemoryError:
            segment = self.allocate(size)
        number = max(self.segments, default=0) + 1
        self.segments[number] = segment
        self.gaps.append([number * APART, number * APART + segment.size])
        return self.gaps[-1]

    def release(self) -> None:
        """Free the segments that no array uses."""
        with self.lock:
            self._merge_returned()
            for number, segment in list(self.segments.items()):
                if (whole := [number * APART, number * APART + segment.size]) in self.gaps:
                    self.gaps.remove(whole)
                    del self.segments[number]


def allocate_on_host(size: int) -> Segment:
    """Memory that starts on a cache line, so that no vector load straddles two."""
    owner = np.empty(size + 64, np.uint8)
    return Segment(-(-owner.ctypes.data // 64) * 64, size, owner)
