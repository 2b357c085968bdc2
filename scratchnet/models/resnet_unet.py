"""One network that outlines the tumour, and names it from what lies under its own outline."""

import itertools
from collections.abc import Sequence

import numpy as np

from scratchnet import nn, ops
from scratchnet.models.attention_unet import conv_norm
from scratchnet.models.resnet import ResNet
from scratchnet.models.unet import RARE, crop_like, double_conv, pad_to_multiple, way_up
from scratchnet.tensor import Tensor

MEAN, SD = 0.35, 0.226  # of the grey levels, on [0, 1]
FAINT = 1e-6  # the weight of a cell without tumour


class ResNetUNet(nn.Module):
    """Grey images (N, 1, H, W) on [0, 1] -> the outline's logits (N, 1, H, W) and class scores (N, classes).

    Each of `widths` is one step back up from the encoder's deepest map: double the size, join the encoder's
    map of that size, narrowed by a 1x1 convolution, and convolve twice. The logits are interpolated the rest
    of the way, since a tumour's edge is smooth and steps at full size are dear.

    For ImageNet weights, give `encoder=ResNet.pretrained(stages=3)`.
    """

    def __init__(
        self,
        classes: int,
        widths: Sequence[int] = (64, 32),
        encoder: ResNet | None = None,
        *,
        under_outline: bool = True,
    ) -> None:
        self.encoder = encoder or ResNet([2] * (len(widths) + 1))
        channels = self.encoder.channels
        if not 1 <= len(widths) < len(channels):
            raise ValueError(
                f"ResNetUNet: needs 1 to {len(channels) - 1} widths for its encoder, not {widths}"
            )
        narrowed = (widths[0], *widths)  # the channels that are left of each map, from the deepest up
        self.narrow = [conv_norm(channels[-1 - k], width, 1) for k, width in enumerate(narrowed)]
        self.merge = [double_conv(below + width, width) for below, width in itertools.pairwise(narrowed)]
        self.head = nn.Conv2d(widths[-1], 1, 1, init=nn.init.glorot_uniform)
        self.head.bias = nn.Parameter(np.full(1, RARE, np.float32))
        self.features = sum(channels[-2:])  # how many the classifier reads
        self.classifier = nn.Linear(self.features, classes)
        self.under_outline = under_outline
        self.train()

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        logits, features = self.outline_and_features(x)
        return logits, self.classifier(ops.dropout(features, 0.2, self.training))

    def outline_and_features(self, x: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.encode(x)
        logits = self.decode(maps)
        tumour = ops.sigmoid(logits.detach())  # the class's loss must not bend the outline
        means = [mean_under(tumour, A) if self.under_outline else ops.global_avg_pool2d(A) for A in maps[-2:]]
        outline = crop_like(ops.resize(logits, [4 * side for side in maps[0].shape[2:]], mode="bilinear"), x)
        return outline, ops.concatenate(means, axis=1)

    def encode(self, x: Tensor) -> list[Tensor]:
        """Each stage's map, from a quarter of the size down. The padding makes every halving exact."""
        padded = pad_to_multiple(x, 2 ** (len(self.encoder.channels) + 1))
        return self.encoder((padded - MEAN) / SD)

    def decode(self, maps: list[Tensor]) -> Tensor:
        x = way_up(maps, self.narrow, self.merge)
        return self.head(x)


def mean_under(tumour: Tensor, A: Tensor) -> Tensor:
    """(N, C): the mean of the map A over the tumour. With p the probability of tumour in each of its cells,

        f_c = Σ w A_c / Σ w        w = p² + FAINT

    The square keeps a thousand unlikely cells from outvoting ten sure ones. Where nothing is outlined, the
    likeliest cells still count most; only if all p are near 0 is f the mean over the whole scan.
    """
    w = ops.avg_pool2d(tumour, tumour.shape[2] // A.shape[2]) ** 2 + FAINT
    return (A * (w / w.sum((2, 3), keepdims=True))).sum((2, 3))
