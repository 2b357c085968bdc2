"""Counting into a histogram from inside a kernel, quickly on both devices.

Neighbouring pixels often fall into one bin, and then each addition must wait for the one before. So a tally
keeps several copies of every bin, side by side, and neighbouring columns count into different ones:

    slots, copies = open_tally(histogram)
    for c in lanes(width):
        atomic_add(slots, slot(bin_of[c], c, copies), 1)
    close_tally(slots, copies, histogram)  # adds the copies to the histogram, which must start at zero
"""

from typing import Any

import numba
import numpy as np

from scratchnet.kernels import Array, atomic_add, cuda, jit, lane_sum, lanes, on_cuda

CPU_COPIES, CPU_SLOTS = 4, 1 << 14
WARP_SLOTS, WARPS = 1024, 4  # in the shared memory of a block
BLOCK_SLOTS = WARP_SLOTS * WARPS
BUSY_WARPS = 4096  # about as many as a large GPU runs at once


def strip_count(histograms: int, rows: int, device: str) -> int:
    """Into how many strips of rows to cut each image, so that every thread has a histogram of its own."""
    workers = numba.get_num_threads() if device == "cpu" else BUSY_WARPS
    return max(1, min(workers // histograms, rows // 16))


@jit
def strip_of(start: int, stop: int, strip: int, strips: int) -> range:
    return range(start + (stop - start) * strip // strips, start + (stop - start) * (strip + 1) // strips)


@jit
def slot(index: Any, column: int, copies: int) -> Any:
    """Where this column counts bin `index`. `copies` is a power of two."""
    return np.uint32(np.int64(index) * copies + (column & (copies - 1)))


@jit
def open_tally(histogram: Array) -> tuple[Array, int]:
    """Zeroed slots, and the number of copies. A histogram too large to copy is its own slots."""
    if len(histogram) * CPU_COPIES > CPU_SLOTS:
        return histogram, 1
    return np.zeros(len(histogram) * CPU_COPIES, histogram.dtype), CPU_COPIES


@on_cuda(open_tally)
def _open_in_shared_memory(histogram: Array) -> tuple[Array, int]:
    """Shared memory is on the chip, so an atomic add there is far cheaper than one in the GPU's RAM."""
    shared = cuda.shared.array(BLOCK_SLOTS, histogram.dtype)
    copies, warp = 32, cuda.threadIdx.y
    while copies * len(histogram) > WARP_SLOTS:
        copies //= 2
    if copies < 2 or warp >= WARPS:
        return histogram, 1
    slots = shared[warp * WARP_SLOTS : (warp + 1) * WARP_SLOTS]
    for index in lanes(copies * len(histogram)):
        slots[index] = 0
    wait_for_lanes()
    return slots, copies


@jit
def close_tally(slots: Array, copies: int, histogram: Array) -> None:
    wait_for_lanes()
    if copies > 1:
        for index in lanes(len(histogram)):
            total = slots[index * copies]
            for copy in range(1, copies):
                total += slots[index * copies + copy]
            atomic_add(histogram, index, total)
    wait_for_lanes()


@jit
def wait_for_lanes() -> None:
    """After this, each lane sees what the others have written. On the CPU they are one thread."""


@on_cuda(wait_for_lanes)
def _wait_for_warp() -> None:
    cuda.threadfence_block()
    lane_sum(np.int32(0))  # no thread gets its sum before all have arrived
