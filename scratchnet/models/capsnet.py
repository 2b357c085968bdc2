"""CapsNet (Sabour, Frosst and Hinton 2017), by default at the sizes that Afshar et al. 2018 use for MRI."""

import math
from typing import Any

import numpy as np

from scratchnet import nn, ops
from scratchnet.tensor import Tensor

PRIMARY_SIZE, CLASS_SIZE = 8, 16
RECONSTRUCTION_WEIGHT = 0.0005  # small, so that the margin loss leads


class CapsNet(nn.Module):
    """(N, in_channels, size, size) -> class capsules (N, classes, 16). The longest names the class.

    A convolution of `width` channels feeds `types` primary capsules at each position, which are routed to the
    classes. With `decoder`, a dense network learns to redraw the image from the true class's capsule, which
    makes that capsule hold more than the class. Sabour's sizes are `size=28, width=256`.
    """

    def __init__(
        self,
        classes: int = 3,
        in_channels: int = 1,
        size: int = 64,
        *,
        width: int = 64,
        types: int = 32,
        kernel_size: int = 9,
        rounds: int = 3,
        decoder: bool = False,
    ) -> None:
        if size < 2 * kernel_size - 1:
            raise ValueError(
                f"CapsNet: kernel_size {kernel_size} needs a size of {2 * kernel_size - 1}, not {size}"
            )
        side = (size - 2 * kernel_size + 1) // 2 + 1  # of the grid of primary capsules
        self.input_shape = (in_channels, size, size)
        self.conv = nn.Conv2d(in_channels, width, kernel_size)
        self.primary = nn.PrimaryCapsules(width, types, PRIMARY_SIZE, kernel_size, stride=2)
        self.classes = nn.ClassCapsules(side * side * types, PRIMARY_SIZE, classes, CLASS_SIZE, rounds)
        self.decoder = None
        if decoder:
            self.decoder = nn.Sequential(
                *(nn.Linear(classes * CLASS_SIZE, 512), nn.ReLU(), nn.Linear(512, 1024), nn.ReLU()),
                *(nn.Linear(1024, in_channels * size * size), nn.Sigmoid()),
            )

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[1:] != self.input_shape:
            raise ValueError(f"CapsNet: it was built for batches of {self.input_shape}, not for {x.shape}")
        return self.classes(self.primary(ops.relu(self.conv(x))))

    def reconstruct(self, capsules: Tensor, labels: np.ndarray) -> Tensor:
        """Images on [0, 1], each drawn from the capsule of its label alone."""
        if self.decoder is None:
            raise ValueError("CapsNet: reconstruction needs decoder=True")
        chosen = np.eye(capsules.shape[1], dtype=capsules.dtype)[labels, :, None]  # (N, classes, 1)
        return self.decoder((capsules * chosen).flatten(1)).reshape(-1, *self.input_shape)

    def loss(self, capsules: Tensor, labels: np.ndarray, images: Any = None) -> Tensor:
        """The margin loss and, given `images`, a little of each reconstruction's summed squared error."""
        loss = nn.margin_loss(ops.length(capsules), labels)
        if images is None:
            return loss
        error = nn.mse_loss(self.reconstruct(capsules, labels), images)
        return loss + error * (RECONSTRUCTION_WEIGHT * math.prod(self.input_shape))
