"""Where a tile's pixels lie, and asking the memory for them early.

A transform does little arithmetic on pixels that come from main memory, and a product does much arithmetic
on data in cache. So before a product, blocks.py lists the cache lines that the next transforms will touch,
and the product asks for a few of them at each step. None of this changes a value.
"""

from typing import Any

import numpy as np

from scratchnet.kernels import Array, jit
from scratchnet.kernels.simd.tile import prefetch
from scratchnet.ops._fast.convolution.schedule import LINE, Plan
from scratchnet.ops._fast.convolution.transforms import Patch, in_image

AHEAD = 4  # input channels: how early their weights are asked for
inlined = jit(_nrt=False, forceinline=True)


@inlined
def input_patch(plan: Plan, tiles: Array, t: int, c: int) -> Patch:
    return in_image((plan.N, plan.H, plan.W, plan.C), tiles, t, (plan.top, plan.left), plan.dilation, c)


@inlined
def output_patch(plan: Plan, tiles: Array, t: int, o: int) -> Patch:
    return in_image((plan.N, plan.rows, plan.columns, plan.O), tiles, t, (0, 0), plan.dilation, o)


@inlined
def _address(x: Array, at: int) -> Any:
    return np.int64(x.ctypes.data) + 4 * at


@inlined
def _list_lines(
    wishes: Array, count: int, x: Array, patch: Patch, rows: int, columns: range, channels: int
) -> int:
    for line in range(0, channels, LINE):
        for i in range(rows):
            for j in columns:
                wishes[np.uint64(count)] = _address(x, patch.at + i * patch.down + j * patch.across + line)
                count += 1
    return count


@inlined
def wish_list(
    wishes: Array, plan: Plan, n: int, m: int, width: int,
    x: Array, x_tiles: Array, c: int, y: Array, y_tiles: Array, o: int,
) -> int:  # fmt: skip
    """List and count the addresses of one panel of y in `y_tiles`, and of one chunk of x in `x_tiles`."""
    count = 0
    for t in range(len(y_tiles)):
        count = _list_lines(wishes, count, y, output_patch(plan, y_tiles, t, o), m, range(m), width)
    for t in range(len(x_tiles)):  # a tile's first columns are its neighbour's last
        patch, channels = input_patch(plan, x_tiles, t, c), min(plan.chunk, plan.C - c)
        count = _list_lines(wishes, count, x, patch, n, range(n - m, n), channels)
    return count


@inlined
def prefetch_taps(w: Array, at: int, taps: int, plan: Plan, width: int) -> None:
    """A panel's weights are short runs far apart, which the processor does not foresee."""
    for tap in range(taps):
        for line in range(0, width, LINE):
            prefetch(_address(w, at + AHEAD * plan.O + tap * plan.C * plan.O + line))
