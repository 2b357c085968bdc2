"""A UNet of dilated residual blocks, inception and scSE attention, with learned upsampling."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from scratchnet import nn, ops
from scratchnet.models.unet import RARE, crop_like, pad_to_multiple
from scratchnet.tensor import Tensor


class AttentionUNet(nn.Module):
    """(N, in_channels, H, W) -> logits (N, 1, H, W), for any H and W.

        stem    3x3 convolution to widths[0]
        down    pool, residual (dilation 2), residual (dilation 3), inception, scSE, dropout
        up      upsample to half the channels, join the way down's map, residual (dilation 2), scSE, dropout
        head    a 1x1 convolution scores each step up; a 3x3 convolution merges those scores

    A step up keeps all the channels that it has joined: 112, then 88, with the default widths. Two options
    make it cheaper. With `slim`, it goes on with as many as the way down had at that size. With a `stride`,
    the stem shrinks the image, and the logits are interpolated back.
    """

    def __init__(
        self,
        in_channels: int = 1,
        widths: Sequence[int] = (32, 48, 128),
        dropout: float = 0.1,
        *,
        slim: bool = False,
        stride: int = 1,
    ) -> None:
        if len(widths) < 2 or any(width % 4 for width in widths[1:]):
            raise ValueError(
                f"AttentionUNet: needs two or more widths, and inception needs multiples of 4, not {widths}"
            )
        self.stride, self.channels = stride, [*widths]  # of the encoder's maps
        self.stem = conv_norm(in_channels, widths[0], 2 * stride + 1, stride=stride)
        self.down = [
            nn.Sequential(
                *(nn.MaxPool2d(2), Residual(before, after, 2), Residual(after, after, 3)),
                *(Inception(after), nn.SCSE(after), nn.Dropout(dropout)),
            )
            for before, after in pairwise(widths)
        ]
        self.up, self.merge, self.scores = [], [], []
        below = widths[-1]
        for skip in reversed(widths[:-1]):
            joined = below // 2 + skip
            width = skip if slim else joined
            self.up.append(LearnedUpsample(below, below // 2))
            self.merge.append(nn.Sequential(Residual(joined, width, 2), nn.SCSE(width), nn.Dropout(dropout)))
            self.scores.append(nn.Conv2d(width, 1, 1, init=nn.init.glorot_uniform))
            below = width
        self.head = nn.Conv2d(len(self.up), 1, 3, padding=1, init=nn.init.glorot_uniform)
        self.head.bias = nn.Parameter(np.full(1, RARE, np.float32))

    def forward(self, x: Tensor) -> Tensor:
        return crop_like(self.decode(self.encode(x)), x)

    def encode(self, x: Tensor) -> list[Tensor]:
        """Each level's map, finest first. Zeros below and to the right make every halving exact."""
        maps = [self.stem(pad_to_multiple(x, self.stride * 2 ** len(self.down)))]
        for stage in self.down:
            maps.append(stage(maps[-1]))
        return maps

    def decode(self, maps: list[Tensor]) -> Tensor:
        """The logits, with the padding still on."""
        x, scores = maps[-1], []
        for up, merge, score, skip in zip(self.up, self.merge, self.scores, reversed(maps[:-1]), strict=True):
            x = merge(ops.concatenate([skip, up(x)], axis=1))
            scores.append(ops.resize(score(x), maps[0].shape[2:], mode="bilinear"))
        logits = self.head(ops.concatenate(scores, axis=1))
        return ops.resize(logits, scale_factor=self.stride, mode="bilinear")


class Residual(nn.Module):
    """relu(x + f(x)), where f is two dilated 3x3 convolutions: they see farther at the same cost."""

    def __init__(self, before: int, after: int, dilation: int) -> None:
        self.first = conv_norm(before, after, 3, dilation=dilation)
        self.second = conv_norm(after, after, 3, dilation=dilation, relu=False)
        self.shortcut = nn.Identity() if before == after else nn.Conv2d(before, after, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return ops.relu(self.shortcut(x) + self.second(self.first(x)))


class Inception(nn.Module):
    """Four views side by side, each with a quarter of the channels: 1x1, 3x3, 5x5, and a pool then 1x1."""

    def __init__(self, channels: int) -> None:
        self.branches = [conv_norm(channels, channels // 4, size) for size in (1, 3, 5)]
        self.branches.append(nn.Sequential(nn.MaxPool2d(3, 1, 1), *conv_norm(channels, channels // 4, 1)))

    def forward(self, x: Tensor) -> Tensor:
        return ops.concatenate([branch(x) for branch in self.branches], axis=1)


class LearnedUpsample(nn.Module):
    """w bilinear(conv1x1(x)) + (1 - w) transposed_conv(x), at twice the size. The share w is learned.

    Interpolation is smooth but fixed; a transposed convolution can learn, but tends to draw a chequerboard.
    The 1x1 convolution gives the same before interpolation as after it, on a quarter of the pixels.
    """

    def __init__(self, before: int, after: int) -> None:
        self.narrow = nn.Conv2d(before, after, 1)
        self.transposed = nn.ConvTranspose2d(before, after, 2, stride=2)
        self.share = nn.Parameter(np.full(1, 0.5, np.float32))

    def forward(self, x: Tensor) -> Tensor:
        smooth = ops.resize(self.narrow(x) * self.share, scale_factor=2, mode="bilinear")
        return smooth + self.transposed(x) * (1 - self.share)


def conv_norm(
    before: int, after: int, size: int, *, stride: int = 1, dilation: int = 1, relu: bool = True
) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, size, stride, dilation * (size // 2), dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm(after, relu=relu))
