"""UNet (Ronneberger, Fischer and Brox 2015), which gives every pixel a score."""

from collections.abc import Sequence
from itertools import pairwise

from scratchnet import nn, ops
from scratchnet.tensor import Tensor

RARE = -3.0  # a first bias for the logits of something that fills few pixels: sigmoid(-3) is 0.05


class UNet(nn.Module):
    """(N, in_channels, H, W) -> logits (N, out_channels, H, W), for any H and W.

    The way down halves the size at each of `widths`, and sees ever more context. The way up doubles it again,
    and at each level takes in the way down's map of that size, which still has the fine detail.
    Unlike the paper, convolutions keep their input's size, and batch norm follows each.
    """

    def __init__(
        self, in_channels: int = 1, out_channels: int = 1, widths: Sequence[int] = (16, 32, 64, 128)
    ) -> None:
        if len(widths) == 0:
            raise ValueError("UNet: widths needs a number of channels for each level, such as (16, 32, 64)")
        rising = [*pairwise(reversed(widths))]
        self.down = [double_conv(before, after) for before, after in pairwise((in_channels, *widths))]
        self.up = [nn.ConvTranspose2d(below, above, 2, stride=2) for below, above in rising]
        self.merge = [double_conv(2 * above, above) for _, above in rising]
        self.head = nn.Conv2d(widths[0], out_channels, 1, init=nn.init.glorot_uniform)

    def forward(self, x: Tensor) -> Tensor:
        return crop_like(self.head(self.decode(self.encode(x))), x)

    def encode(self, x: Tensor) -> list[Tensor]:
        """Each level's map, finest first. Zeros below and to the right make every halving exact."""
        maps = [self.down[0](pad_to_multiple(x, 2 ** len(self.up)))]
        for block in self.down[1:]:
            maps.append(block(ops.max_pool2d(maps[-1], 2)))
        return maps

    def decode(self, maps: list[Tensor]) -> Tensor:
        """The features of every pixel, (N, widths[0], H, W) with the padding still on."""
        x = maps[-1]
        for up, merge, skip in zip(self.up, self.merge, reversed(maps[:-1]), strict=True):
            x = merge(ops.concatenate([skip, up(x)], axis=1))
        return x


def double_conv(before: int, after: int) -> nn.Sequential:
    """No biases: batch norm would subtract them again."""
    return nn.Sequential(
        nn.Conv2d(before, after, 3, padding=1, bias=False),
        nn.BatchNorm(after, relu=True),
        nn.Conv2d(after, after, 3, padding=1, bias=False),
        nn.BatchNorm(after, relu=True),
    )


def way_up(maps: list[Tensor], narrows: Sequence[nn.Module], merges: Sequence[nn.Module]) -> Tensor:
    """A decoder that interpolates. From the deepest map up: enlarge, join the next map narrowed, merge."""
    x, *skips = (narrow(skip) for narrow, skip in zip(narrows, reversed(maps), strict=False))
    for merge, skip in zip(merges, skips, strict=True):
        x = merge(ops.concatenate([skip, ops.resize(x, skip.shape[2:], mode="bilinear")], axis=1))
    return x


def pad_to_multiple(x: Tensor, multiple: int) -> Tensor:
    if x.ndim != 4:
        raise ValueError(f"UNet: images must be (N, C, H, W), not {x.shape}; grey ones are images[:, None]")
    below, right = -x.shape[2] % multiple, -x.shape[3] % multiple
    return ops.pad(x, ((0, 0), (0, 0), (0, below), (0, right))) if below or right else x


def crop_like(padded: Tensor, x: Tensor) -> Tensor:
    """Undo `pad_to_multiple(x)`."""
    return padded if padded.shape[2:] == x.shape[2:] else padded[:, :, : x.shape[2], : x.shape[3]]
