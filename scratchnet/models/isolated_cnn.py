"""The 19-, 22- and 25-layer "isolated" CNNs, so called because they are trained without transfer learning.

    image -- 3, 4 or 5 stages of convolution, ReLU and max pooling -- convolution -- 2 dense layers -- logits
                                                             +-- deep features, for an SVM

Their source is "Isolated convolutional-neural-network-based deep-feature extraction for brain tumor
classification using shallow classifier". It gives only the layer counts and the feature lengths: 6144, 216
and 24. The stages below are a reconstruction that reproduces all six numbers. The head is less certain.
"""

from scratchnet import nn
from scratchnet.nn.init import glorot_uniform
from scratchnet.tensor import Tensor

# channels, kernel size, stride, padding
STAGES = ((128, 6, 4, 0), (96, 6, 1, 2), (96, 2, 1, 2), (24, 6, 1, 2), (24, 6, 1, 2))
# layers (counted as MATLAB does, with input, softmax and output) -> stages, and the head's convolution
DESIGNS = {19: (3, (24, 6, 1, 2)), 22: (4, (24, 6, 1, 2)), 25: (5, (32, 4, 1, 2))}


class IsolatedCNN(nn.Module):
    """Classify images: (N, in_channels, size, size) -> logits (N, classes).

    `features(x)` is the feature map of the last pooling layer.

    Parameters
    ----------
    layers : {19, 22, 25}
        Which of the three networks.
    classes, in_channels, size : int
        The number of classes, and the images' channels and side.
    batch_norm : bool
        Whether every stage but the first has batch norm. The paper's have none, but with it they learn in
        fewer epochs. Once trained, it is a fixed scale and shift that the convolution could hold itself.

    Examples
    --------
    >>> import numpy as np
    >>> from scratchnet import Tensor
    >>> from scratchnet.models import IsolatedCNN
    >>> cnn = IsolatedCNN(layers=22, in_channels=1)
    >>> cnn.features(Tensor(np.ones((1, 1, 227, 227), np.float32))).shape  # the paper's 216 features
    (1, 24, 3, 3)
    """

    def __init__(
        self,
        layers: int = 22,
        classes: int = 4,
        in_channels: int = 3,
        size: int = 227,
        *,
        batch_norm: bool = False,
    ) -> None:
        if layers not in DESIGNS:
            raise ValueError(f"IsolatedCNN: layers must be 19, 22 or 25, not {layers!r}")
        count, head = DESIGNS[layers]
        if _head_side(layers, size) < 1:
            smallest = next(side for side in range(228) if _head_side(layers, side) > 0)
            raise ValueError(f"IsolatedCNN: {layers} layers need a size of at least {smallest}, not {size}")
        self.input_shape = (in_channels, size, size)

        stages: list[nn.Module] = []
        channels = in_channels
        for index, (width, kernel, stride, padding) in enumerate(STAGES[:count]):
            stages.append(nn.Conv2d(channels, width, kernel, stride, padding, init=glorot_uniform))
            if index == 0:
                stages += [nn.ReLU(), nn.LocalResponseNorm(5, alpha=1e-4, beta=0.75, k=2.0)]
            else:
                stages.append(nn.BatchNorm(width, relu=True) if batch_norm else nn.ReLU())
            stages.append(nn.MaxPool2d(2))
            channels = width
        self.features = nn.Sequential(*stages)
        self.head = nn.Sequential(
            nn.Conv2d(channels, *head, init=glorot_uniform),
            nn.ReLU(),
            nn.BatchNorm(head[0]),
            nn.Flatten(),
            nn.Linear(head[0] * _head_side(layers, size) ** 2, 512),
            nn.Dropout(0.3),
            nn.Linear(512, classes),
        )

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[1:] != self.input_shape:
            raise ValueError(
                f"IsolatedCNN: it was built for batches of {self.input_shape}, not for {x.shape}"
            )
        return self.head(self.features(x))


def _head_side(layers: int, side: int) -> int:
    """The side of the head's map, or 0 if the image shrinks to nothing on the way."""
    count, head = DESIGNS[layers]
    for index, (_, kernel, stride, padding) in enumerate((*STAGES[:count], head)):
        side = (side + 2 * padding - kernel) // stride + 1
        if index < count:  # a pool follows every stage, but not the head
            side //= 2
        if side < 1:
            return 0
    return side
