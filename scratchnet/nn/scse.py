"""Concurrent spatial and channel squeeze-and-excitation (scSE), after ai-med/squeeze_and_excitation."""

import numpy as np

from scratchnet import ops
from scratchnet.arguments import one_of
from scratchnet.kernels import Array, kernel, lane_sum, lanes, prange
from scratchnet.kernels.arrays.layout import contiguous
from scratchnet.kernels.scalar import HALF, ONE, ZERO, accumulate, maximum
from scratchnet.nn.init import glorot_uniform
from scratchnet.nn.layers import Conv2d, Linear, require_sizes
from scratchnet.nn.module import Module
from scratchnet.ops.reductions import total
from scratchnet.ops.rows import blank, channels_first, channels_last
from scratchnet.tape import once
from scratchnet.tensor import Tensor


class SCSE(Module):
    """Learns which channels and which places matter, and damps the rest. The shape (N, C, H, W) is kept.

        channel gate = sigmoid(excite(relu(squeeze(mean of x over H and W))))     (N, C, 1, 1)
        spatial gate = sigmoid(1x1 convolution of x)                              (N, 1, H, W)
        y = max(x * channel gate, x * spatial gate)

    `combine="sum"` adds the two instead, as many implementations do.
    """

    def __init__(self, channels: int, reduction: int = 2, combine: str = "max") -> None:
        require_sizes("SCSE", channels=channels, reduction=reduction)
        hidden = max(channels // reduction, 1)
        self.squeeze, self.excite = Linear(channels, hidden), Linear(hidden, channels)
        self.spatial = Conv2d(channels, 1, 1, init=glorot_uniform)
        self.combine = one_of("SCSE: combine", combine, ("max", "sum"))

    def forward(self, x: Tensor) -> Tensor:
        spatial_gate = ops.sigmoid(self.spatial(x))
        channel_gate = ops.sigmoid(self.excite(ops.relu(self.squeeze(ops.global_avg_pool2d(x)))))
        if self.combine == "max":
            return _larger_product(x, channel_gate, spatial_gate)
        return x * (channel_gate.reshape(*channel_gate.shape, 1, 1) + spatial_gate)


def _larger_product(x: Tensor, channel_gate: Tensor, spatial_gate: Tensor) -> Tensor:
    """y = max(x a, x b), in one pass over memory. Let w be 1 where x a wins, 0 where it loses, ½ at a tie.

    dx = dy (w a + (1 - w) b)        da = Σ dy x w, over pixels        db = Σ dy x (1 - w), over channels
    """
    images, a, b = channels_last(x.array), contiguous(channel_gate.array), contiguous(spatial_gate.array)
    y = blank(images)
    _gate(y, images, a, b)

    @once
    def gradients(dy: Array) -> tuple[Array, Array, Array]:
        dx, da_by_row, db = blank(images), blank(a, *images.shape[:2], a.shape[1]), blank(b)
        _gate_gradients(dx, da_by_row, db, channels_last(dy), images, a, b)
        return channels_first(dx), total(da_by_row, (1,)), db

    return Tensor.from_op(
        "SCSE",
        channels_first(y),
        (x, lambda dy: gradients(dy)[0]),
        (channel_gate, lambda dy: gradients(dy)[1]),
        (spatial_gate, lambda dy: gradients(dy)[2]),
    )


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
