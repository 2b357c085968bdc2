"""What a network that both outlines and names the tumour is trained on, and what it minimises."""

from typing import Any

import numpy as np

from scratchnet import nn, ops
from scratchnet.data import Augment
from scratchnet.models.resnet_unet import MEAN
from scratchnet.models.tumour_features import as_input
from scratchnet.models.tumour_training import crop_near_tumours
from scratchnet.tensor import Tensor

MOVE = Augment(rotate=25, scale=0.25, intensity=0.04)
CONTRAST = 0.24  # the logarithms of the gain and of gamma vary by this much
ANYWHERE = 0.25  # the share of crops that are cut without regard to the tumour
CLASS_WEIGHT = 0.5  # of the class's loss, beside the outline's
DOUBT = 0.05  # the share of each label that is spread over all classes


def augment(inputs: Any, targets: Any, generator: np.random.Generator, crop: bool) -> Any:
    """Move, crop and relight a batch. The targets gain `told`: whether what is left still tells the class.

    A slice with a negative label has none to tell, and teaches only the mask.
    """
    whole_masks, labels = targets
    images, masks = MOVE(as_input(inputs[0]), whole_masks, generator)
    if crop:
        images, masks = crop_near_tumours(images, masks, generator, ANYWHERE)
    gain, gamma = np.exp(generator.uniform(-CONTRAST, CONTRAST, (2, len(images), 1, 1, 1)), dtype=np.float32)
    images = gain * MEAN * (np.maximum(images, 0) / MEAN) ** gamma
    told = (labels >= 0) & (masks.any(axis=(1, 2)) == whole_masks.any(axis=(1, 2)))
    return (images,), (masks, labels, told)


def joint_loss(
    outputs: tuple[Tensor, Tensor], masks: np.ndarray, labels: np.ndarray, told: np.ndarray
) -> Tensor:
    logits, scores = outputs
    return outline_loss(logits, masks) + class_loss(scores, labels, told) * CLASS_WEIGHT


def outline_loss(logits: Tensor, masks: np.ndarray) -> Tensor:
    """Cross-entropy on the pixels, and the mean of two Dice losses.

    Dice pooled over the batch punishes false alarms on empty slices, but hardly sees a small tumour. Dice for
    each slice with tumour weighs small and large alike.
    """
    p, shown = ops.sigmoid(logits), np.flatnonzero(masks.any(axis=(1, 2)))
    dice = nn.dice_loss(p, masks, pooled=True)
    if len(shown):
        dice = (dice + nn.dice_loss(p[shown], masks[shown])) / 2
    return nn.binary_cross_entropy_with_logits(logits, masks) + dice


def class_loss(scores: Tensor, labels: np.ndarray, told: np.ndarray) -> Tensor:
    """The mean over the `told` rows of -Σ_k t_k log softmax(scores)_k, with K classes and the truth

        t_k = (1 - DOUBT) [k is the label] + DOUBT / K

    Such smoothed labels stop a network from growing ever surer of the patients that it trains on.
    """
    K = scores.shape[1]
    t = ((1 - DOUBT) * np.eye(K)[labels] + DOUBT / K) * told[:, None] / max(told.sum(), 1)
    return -(ops.log_softmax(scores, 1) * scores.constant(t)).sum()
