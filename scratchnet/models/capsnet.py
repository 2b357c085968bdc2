"""CapsNet (Sabour, Frosst and Hinton 2017), by default at the sizes that Afshar et al. 2018 use for MRI.

    image -- convolution -- primary capsules -- dynamic routing -- class capsules -- lengths: the class
                                                                        +-- decoder: the reconstruction

A capsule is a vector. Its length is the probability that something is present, and its direction describes
that thing's pose. Dynamic routing (ops/capsules.py) sends each primary capsule to the classes that agree
with its prediction. The optional decoder is a regulariser: it must reconstruct the image from the true
class's capsule, which therefore has to hold more than the class.
"""

import math

import numpy as np

from scratchnet import nn, ops
from scratchnet.tensor import Tensor

PRIMARY_SIZE, CLASS_SIZE = 8, 16
RECONSTRUCTION_WEIGHT = 0.0005  # small, so that the margin loss dominates


class CapsNet(nn.Module):
    """Classify images: (N, in_channels, size, size) -> class capsules (N, classes, 16). The longest wins.

    Train it on its own `loss`. The paper's sizes for MNIST are `size=28, width=256`.

    Parameters
    ----------
    classes, in_channels, size : int
        The number of classes, and the images' channels and side.
    width : int
        The channels of the first convolution.
    types : int
        The number of primary capsules at each position.
    kernel_size : int
        Of both convolutions.
    rounds : int
        The iterations of dynamic routing.
    decoder : bool
        Whether to add the dense network that `reconstruct` uses.

    References
    ----------
    Sabour, Frosst and Hinton, "Dynamic routing between capsules", NeurIPS 2017. Afshar, Mohammadi and
    Plataniotis, "Brain tumor type classification via capsule networks", ICIP 2018.

    Examples
    --------
    >>> import numpy as np
    >>> from scratchnet import Tensor
    >>> from scratchnet.models import CapsNet
    >>> network = CapsNet(classes=3, size=8, width=4, types=2, kernel_size=3)
    >>> capsules = network(Tensor(np.ones((2, 1, 8, 8), np.float32)))
    >>> capsules.shape, bool(np.linalg.norm(capsules.data, axis=2).max() < 1)
    ((2, 3, 16), True)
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

    def loss(self, capsules: Tensor, labels: np.ndarray, images: Tensor | np.ndarray | None = None) -> Tensor:
        """The margin loss; given `images`, plus 0.0005 times the reconstruction's summed squared error."""
        loss = nn.margin_loss(ops.length(capsules), labels)
        if images is None:
            return loss
        error = nn.mse_loss(self.reconstruct(capsules, labels), images)
        return loss + error * (RECONSTRUCTION_WEIGHT * math.prod(self.input_shape))
