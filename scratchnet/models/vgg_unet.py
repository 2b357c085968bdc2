"""A UNet whose way down is VGG16, so that it can start from what VGG16 learnt on ImageNet."""

from collections.abc import Sequence

import numpy as np

from scratchnet import nn, ops
from scratchnet.models.unet import RARE, crop_like, double_conv, pad_to_multiple, way_up
from scratchnet.models.vgg import BLOCKS, IMAGENET_MEAN, IMAGENET_SD, VGG16
from scratchnet.tensor import Tensor

POOLS = (nn.AvgPool2d, nn.MaxPool2d)
DEEP_FEATURES = 1000


class VGGUNet(nn.Module):
    """Grey images (N, 1, H, W) on [0, 1] -> logits (N, 1, H, W), for any H and W.

    The encoder is VGG16's 13 convolutions, in five blocks with average pooling between them. Each of `widths`
    is one step back up: double the size, join the encoder's map of that size, and convolve twice.

    There are two ways to a cheaper decoder. A step that is narrower than the encoder's map first narrows that
    map by a 1x1 convolution. And with fewer than four steps, the logits are interpolated the rest of the way.

    For ImageNet weights, give `encoder=VGG16.pretrained(classifier=False, pool="average")`.
    """

    def __init__(self, widths: Sequence[int] = (512, 256, 128, 64), encoder: VGG16 | None = None) -> None:
        if not 1 <= len(widths) <= 4:
            raise ValueError(f"VGGUNet: widths needs one to four numbers of channels, not {widths}")
        self.features = (encoder or VGG16(None, pool="average")).features[:-1]  # without the last pool
        self.channels = [block[-2].weight.shape[0] for block in self.blocks()]  # of the encoder's maps
        below = (widths[0], *widths)  # what each step gets from the one before
        self.narrow = [_narrow(*pair) for pair in zip(reversed(self.channels), below, strict=False)]
        self.merge = [
            double_conv(before + width, width) for before, width in zip(below, widths, strict=False)
        ]
        self.head = nn.Conv2d(widths[-1], 1, 1, init=nn.init.glorot_uniform)
        self.head.bias = nn.Parameter(np.full(1, RARE, np.float32))
        self.train()  # a pretrained encoder comes in eval mode

    def forward(self, x: Tensor) -> Tensor:
        return crop_like(self.decode(self.encode(x)), x)

    def blocks(self) -> list[nn.Sequential]:
        """The encoder's five blocks. All but the first start with a pool."""
        starts = [0, *(i for i, layer in enumerate(self.features) if isinstance(layer, POOLS)), None]
        return [self.features[starts[k] : starts[k + 1]] for k in range(len(BLOCKS))]

    def encode(self, x: Tensor) -> list[Tensor]:
        """Each block's map, finest first. Zeros below and to the right make every halving exact."""
        x = pad_to_multiple(x, 2 ** (len(BLOCKS) - 1))
        x = (x - x.constant(IMAGENET_MEAN)) / x.constant(IMAGENET_SD)  # grey becomes red, green and blue
        maps = []
        for block in self.blocks():
            x = block(x)
            maps.append(x)
        return maps

    def decode(self, maps: list[Tensor]) -> Tensor:
        """The logits, with the padding still on."""
        x = way_up(maps, self.narrow, self.merge)
        return ops.resize(self.head(x), maps[0].shape[2:], mode="bilinear")


def dense_layers(features: int, hidden: int, classes: int) -> nn.Sequential:
    """VGG16's three dense layers, then one that scores the classes. All but the last give 1000 features."""
    return nn.Sequential(
        nn.BatchNorm(features),
        *(nn.Linear(features, hidden), nn.ReLU(), nn.Dropout(0.5)),
        *(nn.Linear(hidden, hidden), nn.ReLU(), nn.Dropout(0.5)),
        nn.Linear(hidden, DEEP_FEATURES),
        nn.Linear(DEEP_FEATURES, classes),
    )


def _narrow(before: int, after: int) -> nn.Module:
    if before == after:
        return nn.Identity()
    return nn.Sequential(nn.Conv2d(before, after, 1, bias=False), nn.BatchNorm(after, relu=True))
