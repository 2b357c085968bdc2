"""The VGG-UNet, the attention UNet and the cascaded GRU in PyTorch, with our keys."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import nn

from tests.oracles.torch_models import SCSE, VGG16, BatchNormReLU, double_conv


def padded(x, multiple):
    below, right = -x.shape[2] % multiple, -x.shape[3] % multiple
    return F.pad(x, (0, right, 0, below)) if below or right else x


def enlarged(x, factor):
    return F.interpolate(x, scale_factor=factor, mode="bilinear") if factor > 1 else x


def conv_norm(before, after, size, norm=BatchNormReLU, **options):
    return nn.Sequential(nn.Conv2d(before, after, size, bias=False, **options), norm(after))


class VGGUNet(nn.Module):
    def __init__(self, widths=(512, 256, 128, 64), width=64):
        super().__init__()
        self.features = VGG16(None, nn.AvgPool2d, width).features[:-1]
        self.narrow = nn.ModuleList(
            nn.Identity() if k * width == narrow else conv_norm(k * width, narrow, 1)
            for k, narrow in zip((8, 8, 4, 2, 1), (widths[0], *widths), strict=False)
        )
        self.merge = nn.ModuleList(double_conv(a + b, b) for a, b in pairwise((widths[0], *widths)))
        self.head = nn.Conv2d(widths[-1], 1, 1)

    def forward(self, images):
        mean, sd = (
            torch.tensor(rgb)[:, None, None] for rgb in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        )
        x, skips = (padded(images, 16) - mean) / sd, []
        if self.features[0].weight.is_contiguous(memory_format=torch.channels_last):
            x = x.contiguous(memory_format=torch.channels_last)
        for layer in self.features:
            if isinstance(layer, nn.AvgPool2d):
                skips.append(x)
            x = layer(x)
        x = self.narrow[0](x)
        for narrow, merge in zip(self.narrow[1:], self.merge, strict=True):
            x = merge(torch.cat([narrow(skips.pop()), enlarged(x, 2)], dim=1))
        return enlarged(self.head(x), 2 ** len(skips))[:, :, : images.shape[2], : images.shape[3]]


class Residual(nn.Module):
    def __init__(self, before, after, dilation):
        super().__init__()
        self.first = conv_norm(before, after, 3, padding=dilation, dilation=dilation)
        self.second = conv_norm(after, after, 3, nn.BatchNorm2d, padding=dilation, dilation=dilation)
        self.shortcut = nn.Identity() if before == after else nn.Conv2d(before, after, 1, bias=False)

    def forward(self, x):
        return self.second(self.first(x)).add_(self.shortcut(x)).relu_()


class Inception(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.branches = nn.ModuleList(
            conv_norm(channels, channels // 4, k, padding=k // 2) for k in (1, 3, 5)
        )
        self.branches.append(nn.Sequential(nn.MaxPool2d(3, 1, 1), *conv_norm(channels, channels // 4, 1)))

    def forward(self, x):
        return torch.cat([branch(x) for branch in self.branches], dim=1)


class LearnedUpsample(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        self.narrow, self.transposed = nn.Conv2d(before, after, 1), nn.ConvTranspose2d(before, after, 2, 2)
        self.share = nn.Parameter(torch.empty(1))

    def forward(self, x):
        return torch.lerp(self.transposed(x), enlarged(self.narrow(x), 2), self.share)


class AttentionUNet(nn.Module):
    def __init__(self, in_channels=1, widths=(32, 48, 128), dropout=0.1, slim=False, stride=1):
        super().__init__()
        self.stride = stride
        self.stem = conv_norm(in_channels, widths[0], 2 * stride + 1, stride=stride, padding=stride)
        self.down = nn.ModuleList(
            nn.Sequential(
                nn.MaxPool2d(2),
                Residual(a, b, 2),
                Residual(b, b, 3),
                Inception(b),
                SCSE(b),
                nn.Dropout(dropout),
            )
            for a, b in pairwise(widths)
        )
        self.up, self.merge, self.scores = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        channels = widths[-1]
        for skip in widths[-2::-1]:
            self.up.append(LearnedUpsample(channels, channels // 2))
            joined = channels // 2 + skip
            channels = skip if slim else joined
            self.merge.append(
                nn.Sequential(Residual(joined, channels, 2), SCSE(channels), nn.Dropout(dropout))
            )
            self.scores.append(nn.Conv2d(channels, 1, 1))
        self.head = nn.Conv2d(len(widths) - 1, 1, 3, padding=1)

    def forward(self, images):
        x, skips, scores = self.stem(padded(images, self.stride * 2 ** len(self.down))), [], []
        for stage in self.down:
            skips.append(x)
            x = stage(x)
        for up, merge, score in zip(self.up, self.merge, self.scores, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], dim=1))
            scores.append(enlarged(score(x), 2 ** len(skips)))
        logits = enlarged(self.head(torch.cat(scores, dim=1)), self.stride)
        return logits[:, :, : images.shape[2], : images.shape[3]]


class CascadedGRU(nn.Module):
    def __init__(self, classes, groups=4, hidden=(128, 256)):
        super().__init__()
        self.groups = groups
        self.within, self.across = nn.GRU(1, hidden[0]), nn.GRU(*hidden)
        self.head = nn.Linear(hidden[1], classes)

    def forward(self, x):
        length = x.shape[1] // self.groups
        parts = x.T[:, :, None].tensor_split([length * i for i in range(1, self.groups)])
        if len(parts[-1]) == length:  # one batch is faster than a loop
            summaries = self.within(torch.cat(parts, dim=1))[1].reshape(self.groups, len(x), -1)
        else:
            summaries = torch.cat([self.within(part)[1] for part in parts])
        return self.head(self.across(summaries)[1][0])
