"""Layers without weights: an op and its settings, so that it can stand in a `Sequential`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from scratchnet import ops
from scratchnet.nn.layers import Pair
from scratchnet.nn.module import Module
from scratchnet.tensor import Tensor


class Identity(Module):
    def forward(self, x: Tensor) -> Tensor:
        return x


class ReLU(Module):
    def forward(self, x: Tensor) -> Tensor:
        return ops.relu(x)


@dataclass(eq=False)
class LeakyReLU(Module):
    negative_slope: float = 0.01

    def forward(self, x: Tensor) -> Tensor:
        return ops.leaky_relu(x, self.negative_slope)


class Sigmoid(Module):
    def forward(self, x: Tensor) -> Tensor:
        return ops.sigmoid(x)


class Tanh(Module):
    def forward(self, x: Tensor) -> Tensor:
        return ops.tanh(x)


@dataclass(eq=False)
class Softmax(Module):
    """Over axis 1 by default, where class scores lie."""

    axis: int = 1

    def forward(self, x: Tensor) -> Tensor:
        return ops.softmax(x, self.axis)


@dataclass(eq=False)
class Dropout(Module):
    p: float = 0.5

    def forward(self, x: Tensor) -> Tensor:
        return ops.dropout(x, self.p, self.training)


class Flatten(Module):
    """(N, C, H, W) to (N, C * H * W), channel after channel as in PyTorch."""

    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(1)


@dataclass(eq=False)
class _Pool(Module):
    kernel_size: Pair
    stride: Pair | None = None
    padding: Pair = 0
    _: KW_ONLY
    ceil_mode: bool = False


class MaxPool2d(_Pool):
    def forward(self, x: Tensor) -> Tensor:
        return ops.max_pool2d(x, self.kernel_size, self.stride, self.padding, ceil_mode=self.ceil_mode)


class AvgPool2d(_Pool):
    def forward(self, x: Tensor) -> Tensor:
        return ops.avg_pool2d(x, self.kernel_size, self.stride, self.padding, ceil_mode=self.ceil_mode)


class GlobalAvgPool2d(Module):
    """(N, C, H, W) to (N, C)."""

    def forward(self, x: Tensor) -> Tensor:
        return ops.global_avg_pool2d(x)


class GlobalMaxPool2d(Module):
    """(N, C, H, W) to (N, C)."""

    def forward(self, x: Tensor) -> Tensor:
        return ops.global_max_pool2d(x)


@dataclass(eq=False)
class Upsample(Module):
    size: Any = None
    scale_factor: Any = None
    mode: str = "nearest"
    align_corners: bool = False

    def forward(self, x: Tensor) -> Tensor:
        return ops.resize(x, self.size, self.scale_factor, self.mode, self.align_corners)


@dataclass(eq=False)
class LocalResponseNorm(Module):
    """Cross-channel normalisation."""

    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    k: float = 1.0

    def forward(self, x: Tensor) -> Tensor:
        return ops.local_response_norm(x, self.size, self.alpha, self.beta, self.k)
