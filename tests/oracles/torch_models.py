"""Our networks in PyTorch, with the same keys, for the parity tests and the benchmarks."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import nn

from tests.oracles import torch_ops


def twin_of(ours, theirs):
    """`theirs`, holding the weights of `ours`."""
    theirs.load_state_dict(
        {key: torch.from_numpy(array) for key, array in ours.state_dict().items()}, assign=True
    )
    return theirs.train(ours.training)


class BatchNormReLU(nn.BatchNorm2d):
    def forward(self, x):
        return super().forward(x).relu_()


def double_conv(before, after):
    return nn.Sequential(
        nn.Conv2d(before, after, 3, padding=1, bias=False),
        BatchNormReLU(after),
        nn.Conv2d(after, after, 3, padding=1, bias=False),
        BatchNormReLU(after),
    )


class UNet(nn.Module):
    def __init__(self, in_channels=1, out_channels=1, widths=(16, 32, 64, 128)):
        super().__init__()
        rising = list(pairwise(widths[::-1]))
        self.down = nn.ModuleList(double_conv(a, b) for a, b in pairwise((in_channels, *widths)))
        self.up = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, stride=2) for a, b in rising)
        self.merge = nn.ModuleList(double_conv(2 * b, b) for _, b in rising)
        self.head = nn.Conv2d(widths[0], out_channels, 1)

    def forward(self, x):
        height, width = x.shape[2:]
        below, right = -height % 2 ** len(self.up), -width % 2 ** len(self.up)
        x, skips = self.down[0](F.pad(x, (0, right, 0, below)) if below or right else x), []
        for block in self.down[1:]:
            skips.append(x)
            x = block(F.max_pool2d(x, 2))
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], dim=1))
        return self.head(x)[:, :, :height, :width]


class VGG16(nn.Module):
    def __init__(self, classes=1000, pool=nn.MaxPool2d, first=64):
        super().__init__()
        layers, before = [], 3
        for width, count in ((first, 2), (2 * first, 2), (4 * first, 3), (8 * first, 3), (8 * first, 3)):
            for _ in range(count):
                layers += [nn.Conv2d(before, width, 3, padding=1, device="meta"), nn.ReLU(inplace=True)]
                before = width
            layers.append(pool(2))
        self.features, self.classifier = nn.Sequential(*layers), None
        if classes:
            self.classifier = nn.Sequential(
                *(nn.Linear(25088, 4096, device="meta"), nn.ReLU(inplace=True), nn.Dropout()),
                *(nn.Linear(4096, 4096, device="meta"), nn.ReLU(inplace=True), nn.Dropout()),
                nn.Linear(4096, classes, device="meta"),
            )

    def forward(self, x):
        x = self.features(x)
        return x if self.classifier is None else self.classifier(F.adaptive_avg_pool2d(x, 7).flatten(1))


class IsolatedCNN(nn.Module):
    """`side` is that of the head's map: 7, 2 and 2 for images of 227."""

    def __init__(self, layers=22, classes=4, in_channels=3, side=2, dropout=0.3):
        super().__init__()
        stages = [
            nn.Conv2d(in_channels, 128, 6, stride=4),
            nn.ReLU(inplace=True),
            nn.LocalResponseNorm(5, k=2),
            nn.MaxPool2d(2),
        ]
        for before, after, kernel in ((128, 96, 6), (96, 96, 2), (96, 24, 6), (24, 24, 6))[
            : (layers - 13) // 3
        ]:
            stages += [nn.Conv2d(before, after, kernel, padding=2), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
        width, kernel = (32, 4) if layers == 25 else (24, 6)
        self.features = nn.Sequential(*stages)
        self.head = nn.Sequential(
            *(nn.Conv2d(after, width, kernel, padding=2), nn.ReLU(), nn.BatchNorm2d(width), nn.Flatten()),
            *(nn.Linear(width * side**2, 512), nn.Dropout(dropout), nn.Linear(512, classes)),
        )

    def forward(self, x):
        return self.head(self.features(x))


class PrimaryCapsules(nn.Module):
    def __init__(self, in_channels, types=32, size=8, kernel_size=9, stride=2):
        super().__init__()
        self.conv, self.size = nn.Conv2d(in_channels, types * size, kernel_size, stride), size

    def forward(self, x):
        return torch_ops.squash(self.conv(x).permute(0, 2, 3, 1).reshape(len(x), -1, self.size))


class ClassCapsules(nn.Module):
    """Routing as batched matrix products, which PyTorch runs faster than the broadcasts in `torch_ops`."""

    def __init__(self, in_capsules, in_size, classes, size=16, rounds=3):
        super().__init__()
        self.weight, self.rounds = nn.Parameter(torch.empty(in_capsules, classes, size, in_size)), rounds

    def forward(self, u):
        u_hat = torch.einsum("nik,ijdk->njid", u, self.weight).contiguous()
        b = u.new_zeros(u_hat.shape[:3])
        for round_ in range(self.rounds):
            v = torch_ops.squash(b.softmax(dim=1)[:, :, None] @ u_hat)  # (N, J, 1, D)
            if round_ < self.rounds - 1:
                b = b + (v @ u_hat.mT)[:, :, 0]
        return v[:, :, 0]


class CapsNet(nn.Module):
    def __init__(self, classes=3, in_channels=1, size=64, width=64, types=32, kernel_size=9, decoder=False):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, width, kernel_size)
        self.primary = PrimaryCapsules(width, types, 8, kernel_size)
        self.classes = ClassCapsules(((size - 2 * kernel_size + 1) // 2 + 1) ** 2 * types, 8, classes)
        if decoder:
            self.decoder = nn.Sequential(
                *(nn.Linear(classes * 16, 512), nn.ReLU(), nn.Linear(512, 1024), nn.ReLU()),
                *(nn.Linear(1024, in_channels * size**2), nn.Sigmoid()),
            )

    def forward(self, x):
        return self.classes(self.primary(self.conv(x).relu_()))

    def loss(self, v, labels, images=None):
        loss = torch_ops.margin_loss(torch_ops.length(v), labels)
        if images is None:
            return loss
        redrawn = self.decoder((v * F.one_hot(labels, v.shape[1])[:, :, None]).flatten(1))
        return loss + 0.0005 * ((redrawn - images.flatten(1)) ** 2).sum(dim=1).mean()


class SCSE(nn.Module):
    def __init__(self, channels, reduction=2, combine="max"):
        super().__init__()
        hidden = max(channels // reduction, 1)
        self.squeeze, self.excite = nn.Linear(channels, hidden), nn.Linear(hidden, channels)
        self.spatial, self.combine = (
            nn.Conv2d(channels, 1, 1),
            torch.maximum if combine == "max" else torch.add,
        )

    def forward(self, x):
        by_channel = self.excite(self.squeeze(x.mean((2, 3))).relu()).sigmoid()[:, :, None, None]
        return self.combine(x * by_channel, x * self.spatial(x).sigmoid())
