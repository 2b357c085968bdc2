"""scSE's max(x a, x b) in one pass over memory, and its three gradients in another.

The definition stores both products, and their gradients too. Let w be 1 where x a wins, 0 where it loses, and
½ at a tie. Then

    dx = dy (w a + (1 - w) b)        da = Σ dy x w, over pixels        db = Σ dy x (1 - w), over channels

and w is cheaper to compute again than to store. It is chosen for every input.
"""

import numpy as np

from scratchnet.dispatch import accelerates
from scratchnet.kernels import Array, kernel, lane_sum, lanes, prange
from scratchnet.kernels.arrays.layout import contiguous
from scratchnet.kernels.scalar import HALF, ONE, ZERO, accumulate, maximum
from scratchnet.nn.scse import max_out
from scratchnet.ops._fast.rows import blank, channels_first, channels_last
from scratchnet.ops.reductions import total
from scratchnet.tape import once
from scratchnet.tensor import Tensor


@accelerates(max_out, fused=True)
def in_one_pass(x: Tensor, a: Tensor, b: Tensor) -> Tensor:
    images, channel, spatial = channels_last(x.array), contiguous(a.array), contiguous(b.array)
    y = blank(images)
    _gate(y, images, channel, spatial)

    @once
    def back(dy: Array) -> tuple[Array, Array, Array]:
        dx, da_by_row, db = blank(images), blank(dy, *images.shape[:2], images.shape[3]), blank(spatial)
        _gate_gradients(dx, da_by_row, db, channels_last(dy), images, channel, spatial)
        return channels_first(dx), total(da_by_row, (1,)), db

    gradients = (x, lambda dy: back(dy)[0]), (a, lambda dy: back(dy)[1]), (b, lambda dy: back(dy)[2])
    return Tensor.from_op("SCSE", channels_first(y), *gradients)


@kernel(serial_below=1 << 14)
def _gate(y: Array, x: Array, a: Array, b: Array) -> None:
    N, H, W, C = x.shape
    for row in prange(N * H):
        n, i = divmod(np.int64(row), H)
        for j in range(W):
            spatial = b[n, 0, i, j]
            for c in lanes(C):
                y[n, i, j, c] = maximum(x[n, i, j, c] * a[n, c], x[n, i, j, c] * spatial)


@kernel(serial_below=1 << 14)
def _gate_gradients(dx: Array, da: Array, db: Array, dy: Array, x: Array, a: Array, b: Array) -> None:
    N, H, W, C = x.shape
    for row in prange(N * H):
        n, i = divmod(np.int64(row), H)
        for c in lanes(C):
            da[n, i, c] = ZERO
        for j in range(W):
            spatial, over_channels = b[n, 0, i, j], ZERO
            for c in lanes(C):
                value, channel, upstream = x[n, i, j, c], a[n, c], dy[n, i, j, c]
                w = ONE if value * channel > value * spatial else ZERO
                w = HALF if value * channel == value * spatial else w
                dx[n, i, j, c] = upstream * (w * channel + (ONE - w) * spatial)
                da[n, i, c] += upstream * value * w
                over_channels = accumulate(over_channels, upstream * value * (ONE - w))
            db[n, 0, i, j] = lane_sum(over_channels)
