"""Concurrent spatial and channel squeeze-and-excitation (scSE), after ai-med/squeeze_and_excitation."""

from scratchnet import ops
from scratchnet.arguments import one_of
from scratchnet.nn.init import glorot_uniform
from scratchnet.nn.layers import Conv2d, Linear, require_sizes
from scratchnet.nn.module import Module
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
        channel_gate = channel_gate.reshape(*channel_gate.shape, 1, 1)
        combine = ops.maximum if self.combine == "max" else ops.add
        return combine(x * channel_gate, x * spatial_gate)
