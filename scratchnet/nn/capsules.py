"""Capsule layers (Sabour, Frosst and Hinton 2017).

A capsule is a short vector. Its length, below 1, says whether a thing is there, and its direction how.
"""

from scratchnet import ops
from scratchnet.kernels.arrays.layout import arrange
from scratchnet.nn.init import normal
from scratchnet.nn.layers import Conv2d, require_sizes
from scratchnet.nn.module import Module, Parameter
from scratchnet.tensor import Tensor


class PrimaryCapsules(Module):
    """A convolution whose channels are read, at every position, as `types` capsules of `size` numbers.

    (N, C, H, W) -> (N, H' * W' * types, size). Channel t * size + k is number k of type t, and the capsules
    are listed by row, then column, then type.
    """

    def __init__(
        self, in_channels: int, types: int = 32, size: int = 8, kernel_size: int = 9, stride: int = 2
    ) -> None:
        require_sizes("PrimaryCapsules", types=types, size=size)
        self.conv = Conv2d(in_channels, types * size, kernel_size, stride)
        self.size = size

    def forward(self, x: Tensor) -> Tensor:
        s = self.conv(x).transpose(0, 2, 3, 1)  # (N, H', W', types * size)
        return ops.squash(s.reshape(x.shape[0], -1, self.size))


class ClassCapsules(Module):
    """One capsule for each class, found by routing: (N, in_capsules, in_size) -> (N, classes, size).

    Capsule i predicts û_ij = W_ij u_i for every class j, and `ops.dynamic_routing` keeps those that agree.
    """

    def __init__(self, in_capsules: int, in_size: int, classes: int, size: int = 16, rounds: int = 3) -> None:
        sizes = {"in_capsules": in_capsules, "in_size": in_size, "classes": classes, "size": size}
        require_sizes("ClassCapsules", **sizes, rounds=rounds)
        # Thousands of predictions add up. Larger weights would start every length at 1, where squash is flat.
        self.weight = Parameter.owning(
            arrange(normal((in_capsules, classes, size, in_size), 0.01), (1, 2, 3, 0))
        )
        self.rounds = rounds

    def forward(self, u: Tensor) -> Tensor:
        return ops.dynamic_routing(ops.capsule_predictions(u, self.weight), self.rounds)
