"""Reuse of memory blocks.

A training step asks for the same sizes every time. Fresh memory is slow on both devices: the CPU takes a page
fault for every few kilobytes, and CUDA waits for the GPU to finish. So a block that no array uses any more is
kept for the next request of its size.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

HEADROOM = 1.5  # the pool holds at most this many times the most that was ever in use at once


class Block(NamedTuple):
    address: int
    size: int
    owner: Any  # frees the memory when it is dropped


class Lease:
    """The base object of a pooled array. NumPy drops it with the last view, and the block goes back."""

    __slots__ = ("__array_interface__", "block", "spare")

    def __init__(self, block: Block, spare: list[Block], shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.block, self.spare = block, spare
        self.__array_interface__ = {"shape": shape, "typestr": dtype.str, "data": (block.address, False)}

    def __del__(self) -> None:
        self.spare.append(self.block)


class Pool:
    def __init__(self, allocate: Callable[[int], Block]) -> None:
        self.allocate = allocate
        self.spare: dict[int, list[Block]] = defaultdict(list)  # by size
        self.held = 0  # bytes, in use or spare
        self.peak = 0  # bytes in use
        self.lock = threading.RLock()

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        size = math.prod(shape) * dtype.itemsize // 512 * 512 + 512
        with self.lock:
            spare = self.spare[size]
            block = spare.pop() if spare else self._grow(size)
        return np.asarray(Lease(block, spare, shape, dtype))

    def _grow(self, size: int) -> Block:
        in_use = size + self.held - sum(size * len(blocks) for size, blocks in self.spare.items())
        self.shrink_to(HEADROOM * max(self.peak, in_use) - size)
        try:
            block = self.allocate(size)
        except MemoryError:
            self.shrink_to(0)
            block = self.allocate(size)
        self.held += size
        self.peak = max(self.peak, in_use)
        return block

    def shrink_to(self, limit: float) -> None:
        """Free spare blocks, of the oldest sizes first, until no more than `limit` bytes are held."""
        with self.lock:
            for size, blocks in self.spare.items():
                while blocks and self.held > limit:
                    blocks.pop()
                    self.held -= size


def allocate_on_host(size: int) -> Block:
    """Memory that starts on a cache line, so that no vector load straddles two."""
    owner = np.empty(size + 64, np.uint8)
    return Block(-(-owner.ctypes.data // 64) * 64, size, owner)
