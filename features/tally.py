"""Counting into a histogram from inside a kernel, quickly on both devices.

    tally = open_tally(histogram, rows, width)
    for r in range(rows):
        for c in lanes(width):
            vote(tally, c, bin_of[r, c], weight[r, c])
        end_row(tally)
    close_tally(tally, histogram)

Neighbouring pixels often fall into one bin, and then each addition must wait for the one before. So a tally
keeps several copies of every bin, side by side, and neighbouring columns count into different ones.
A tally is the tuple (slots, copies, the row's slots, the row's weights).
"""

import functools
from typing import Any

import numba
import numpy as np

from scratchnet.kernels import Array, atomic_add, cuda, jit, lanes, on_cuda
from scratchnet.kernels.threads import BUSY_WARPS
from scratchnet.kernels.warp import wait_for_lanes

WARP_SLOTS, WARPS = 1024, 4  # in the shared memory of a block
BLOCK_SLOTS = WARP_SLOTS * WARPS


def strip_count(histograms: int, rows: int, device: str) -> int:
    """Into how many strips of rows to cut each image, so that every thread has a histogram of its own."""
    workers = numba.config.NUMBA_NUM_THREADS if device == "cpu" else BUSY_WARPS
    return max(1, min(workers // histograms, rows // 16))


def add_strips(partial: np.ndarray) -> np.ndarray:
    """(histograms, strips, bins) to (histograms, bins)."""
    return functools.reduce(np.add, partial.swapaxes(0, 1))


@jit
def open_tally(histogram: Array, rows: int, width: int) -> Any:
    """Copies cost time to clear and add up, so a large histogram has fewer, or is its own slots."""
    copies = 16
    while copies > 1 and copies * len(histogram) > min(rows * width // 4, 1 << 18):
        copies //= 2
    slots = np.empty(copies * len(histogram), histogram.dtype) if copies > 1 else histogram
    for index in range(len(slots)):
        slots[index] = 0
    return slots, copies, np.empty(width, np.uint32), np.empty(width, histogram.dtype)


@on_cuda(open_tally)
def _open_in_shared_memory(histogram: Array, rows: int, width: int) -> Any:
    """Shared memory is on the chip, so an atomic add there is far cheaper than one in the GPU's RAM."""
    shared = cuda.shared.array(BLOCK_SLOTS, histogram.dtype)
    copies, warp = 32 if cuda.threadIdx.y < WARPS else 1, cuda.threadIdx.y
    while copies > 1 and copies * len(histogram) > WARP_SLOTS:
        copies //= 2
    slots = shared[warp * WARP_SLOTS : (warp + 1) * WARP_SLOTS] if copies > 1 else histogram
    for index in lanes(copies * len(histogram)):
        slots[index] = 0
    wait_for_lanes()
    return slots, copies


@jit(forceinline=True, _nrt=False)
def vote(tally: Any, c: int, index: Any, weight: Any) -> None:
    """The CPU only notes the vote, which it can do in vectors, and counts it in `end_row`."""
    _, copies, row_slots, row_weights = tally
    row_slots[c], row_weights[c] = np.int64(index) * copies + (c & (copies - 1)), weight


@on_cuda(vote)
def _vote_at_once(tally: Any, c: int, index: Any, weight: Any) -> None:
    slots, copies = tally
    atomic_add(slots, np.uint32(np.int64(index) * copies + (c & (copies - 1))), slots.dtype.type(weight))


@jit(_nrt=False)
def end_row(tally: Any) -> None:
    slots, _, row_slots, row_weights = tally
    for c in range(len(row_slots)):
        slots[row_slots[c]] += row_weights[c]


@on_cuda(end_row)
def _nothing_is_pending(tally: Any) -> None:
    pass


@jit(_nrt=False)
def close_tally(tally: Any, histogram: Array) -> None:
    """Set each bin to the sum of its copies."""
    slots, copies = tally[0], tally[1]
    wait_for_lanes()
    for index in lanes(len(histogram) if copies > 1 else 0):
        total = 0
        for copy in range(copies):
            total += slots[index * copies + copy]
        histogram[index] = total
    wait_for_lanes()
