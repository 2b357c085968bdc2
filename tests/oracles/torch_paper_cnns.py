"""The networks and the loss that cnn_features_svm.py and fcm_hho_cnn.py train, in PyTorch."""

from itertools import pairwise

import torch
from torch import nn

from tests.oracles.torch_models import BatchNormReLU, IsolatedCNN


class TappedCNN(nn.Module):
    def __init__(self, *design):
        super().__init__()
        self.cnn = IsolatedCNN(*design, dropout=0)
        stages = self.cnn.features
        for relu in range(5, len(stages), 3):
            stages[relu] = BatchNormReLU(stages[relu - 1].out_channels)

    def forward(self, x):
        maps = self.cnn.features(x)
        return self.cnn.head(maps), maps.flatten(1)


class BandedResponseNorm(nn.Module):
    """LocalResponseNorm(5, k=2) by a 1 x 1 convolution and square roots, which PyTorch runs much faster."""

    def forward(self, x):
        channel = torch.arange(x.shape[1])
        band = ((channel[:, None] - channel).abs() <= 2) * (1e-4 / 5)
        root = nn.functional.conv2d(x * x, band[..., None, None], torch.full((len(band),), 2.0)).rsqrt()
        return x * (root * root.sqrt())


def scatter(features, labels):
    within = sum(features[labels == k].var(0, correction=0) * (labels == k).sum() for k in labels.unique())
    total = features.var(0, correction=0) * len(features)
    return (within / (total + 0.01 * total.mean() + 1e-12)).mean()


class RegionCNN(nn.Module):
    def __init__(self, classes=2, width=16):
        super().__init__()
        widths, layers = [2, width, 2 * width, 4 * width, 8 * width], []
        for before, after in pairwise(widths):
            layers += [
                nn.Conv2d(before, after, 3, padding=1, bias=False),
                nn.MaxPool2d(2),
                BatchNormReLU(after),
            ]
        self.features = nn.ModuleDict(
            {"convolutions": nn.Sequential(*layers), "standardize": nn.BatchNorm1d(4)}
        )
        self.last = nn.Linear(8 * width + 4, classes)

    def forward(self, images, moments):
        means = self.features["convolutions"](images).mean((2, 3))
        return self.last(torch.cat([means, self.features["standardize"](moments)], 1))
