"""Layers with weights. Each holds its tensors, in PyTorch's shapes, and calls one op."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from scratchnet import ops
from scratchnet.arguments import whole_number
from scratchnet.kernels.arrays.layout import arrange
from scratchnet.nn.init import Initialiser, glorot_uniform, he_uniform
from scratchnet.nn.module import Buffer, Counter, Module, Parameter
from scratchnet.tensor import Tensor

Pair = int | Sequence[int]


class Linear(Module):
    """y = x Wᵀ + b, over the last axis."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, *, init: Initialiser = glorot_uniform
    ) -> None:
        require_sizes("Linear", in_features=in_features, out_features=out_features)
        self.weight = Parameter.owning(init((out_features, in_features), in_features, out_features))
        self.bias = _bias(out_features) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return ops.linear(x, self.weight, self.bias)


class Conv2d(Module):
    """`ops.conv2d` with a weight of shape (out_channels, in_channels, height, width)."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Any = 0,
        dilation: Pair = 1,
        *,
        bias: bool = True,
        init: Initialiser = he_uniform,
    ) -> None:
        height, width = _pair(kernel_size)
        require_sizes(
            "Conv2d", in_channels=in_channels, out_channels=out_channels, height=height, width=width
        )
        fans = in_channels * height * width, out_channels * height * width
        weight = init((out_channels, in_channels, height, width), *fans)
        self.weight = Parameter.owning(arrange(weight, (2, 3, 1, 0)))  # in memory as the kernels read it
        self.bias = _bias(out_channels) if bias else None
        self.stride, self.padding, self.dilation = stride, padding, dilation

    def forward(self, x: Tensor) -> Tensor:
        return ops.conv2d(x, self.weight, self.bias, self.stride, self.padding, self.dilation)


class ConvTranspose2d(Module):
    """`ops.conv_transpose2d` with a weight of shape (in_channels, out_channels, height, width)."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Pair = 0,
        output_padding: Pair = 0,
        *,
        dilation: Pair = 1,
        bias: bool = True,
        init: Initialiser = he_uniform,
    ) -> None:
        (height, width), strides = _pair(kernel_size), _pair(stride)
        sizes = {"in_channels": in_channels, "out_channels": out_channels, "height": height, "width": width}
        require_sizes("ConvTranspose2d", **sizes, stride=min(strides))
        taps = max(height * width / math.prod(strides), 1)  # how many reach one output pixel
        weight = init(
            (in_channels, out_channels, height, width), in_channels * taps, out_channels * height * width
        )
        self.weight = Parameter.owning(arrange(weight, (2, 3, 0, 1)))
        self.bias = _bias(out_channels) if bias else None
        self.options: dict[str, Any] = {
            "stride": stride,
            "padding": padding,
            "output_padding": output_padding,
            "dilation": dilation,
        }

    def forward(self, x: Tensor) -> Tensor:
        return ops.conv_transpose2d(x, self.weight, self.bias, **self.options)


class BatchNorm(Module):
    """`ops.batch_norm` over every axis but the channels, axis 1: PyTorch's BatchNorm1d and BatchNorm2d.

    In training it uses the batch's mean and variance, and keeps running averages of them for `eval()`.
    With `relu`, a ReLU follows in the same pass over memory.
    """

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float = 0.1, *, relu: bool = False
    ) -> None:
        require_sizes("BatchNorm", num_features=num_features)
        for name, value in {"eps": eps, "momentum": momentum}.items():
            if value is None or not 0 <= value <= 1:
                raise ValueError(f"BatchNorm: {name} must be a number from 0 to 1, not {value}")
        self.weight = Parameter.owning(np.ones(num_features, np.float32))
        self.bias = _bias(num_features)
        self.running_mean = Buffer(np.zeros(num_features, np.float32))
        self.running_var = Buffer(np.ones(num_features, np.float32))
        self.num_batches_tracked = Counter()
        self.eps, self.momentum, self.relu = eps, momentum, relu

    def forward(self, x: Tensor) -> Tensor:
        tensors = self.running_mean, self.running_var, self.weight, self.bias
        y = ops.batch_norm(x, *tensors, self.training, self.momentum, self.eps, relu=self.relu)
        if self.training:
            self.num_batches_tracked.array += 1
        return y


def require_sizes(layer: str, **sizes: int) -> None:
    for name, size in sizes.items():
        whole_number(f"{layer}: {name}", size, least=1)


def _bias(size: int) -> Parameter:
    return Parameter.owning(np.zeros((size,), np.float32))


def _pair(value: Pair) -> tuple[int, int]:
    rows, columns = np.broadcast_to(value, 2).tolist()
    return rows, columns
