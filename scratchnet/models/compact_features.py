"""Training a CNN for the sake of its features, so that a narrow kernel can classify them.

Cross-entropy only asks that the classes can be told apart. `scatter` asks that each stays close together.
"""

import numpy as np

from scratchnet import nn
from scratchnet.models.isolated_cnn import IsolatedCNN
from scratchnet.tensor import Tensor


def scatter(features: Tensor, labels: np.ndarray) -> Tensor:
    """The share of a feature's variance that lies within the classes, averaged over the features.

    Two standardised rows of one class, whose features have the share s, lie 2 P s apart, squared. The fine
    Gaussian kernel exp(-16 |x - z|² / P) gives them exp(-32 s), which is nothing unless s is small.
    """
    same_class = labels[:, None] == labels
    class_means = features.constant(same_class / same_class.sum(axis=1, keepdims=True)) @ features
    mean = features.mean(0)
    within = ((features - class_means) ** 2).sum(0)
    total = ((features - mean) ** 2).sum(0)
    return (within / (total + 0.01 * total.mean() + 1e-12)).mean()  # a silent feature counts as 0


class Tapped(nn.Module):
    """Gives a CNN's logits, and the features that they were made from."""

    def __init__(self, cnn: IsolatedCNN) -> None:
        self.cnn = cnn

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.cnn.features(x)
        return self.cnn.head(maps), maps.flatten(1)
