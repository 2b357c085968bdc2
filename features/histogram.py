"""Counting grey levels, and looking them up in a table.

NumPy does both, but first copies the levels as 64-bit integers, which takes longer than the work itself.
"""

import numpy as np

from scratchnet.kernels import jit

COPIES = 4  # of each bin, so that equal neighbours need not wait for each other's count
BYTE_VALUES = np.arange(256.0)


@jit
def histogram(levels: np.ndarray, bins: int) -> np.ndarray:
    """`np.bincount(levels, minlength=bins)`, for unsigned `levels` that are all below `bins`."""
    h, part = np.zeros((COPIES, bins), np.int64), len(levels) // COPIES
    for i in range(part):
        for copy in range(COPIES):
            h[copy, levels[np.uint64(copy * part + i)]] += 1
    for i in range(COPIES * part, len(levels)):
        h[0, levels[i]] += 1
    for copy in range(1, COPIES):
        for l in range(bins):
            h[0, l] += h[copy, l]
    return h[0]


@jit
def look_up(table: np.ndarray, levels: np.ndarray, out: np.ndarray) -> None:
    """`out[:] = table[levels]`."""
    for i in range(len(levels)):
        out[i] = table[levels[i]]


def exact_levels(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """(values, levels) with values[levels] equal to `pixels`, if those are integers that span 16 bits."""
    if pixels.dtype == np.uint8:
        return BYTE_VALUES, pixels
    if pixels.dtype.kind == "f":
        return None
    low = pixels.min()
    span = int(pixels.max()) - int(low)
    if span >= 1 << 16:
        return None
    levels = (pixels - low).view(f"u{pixels.itemsize}")  # a signed difference may wrap, but is right unsigned
    return int(low) + np.arange(span + 1.0), levels.astype(np.uint16, copy=False)
