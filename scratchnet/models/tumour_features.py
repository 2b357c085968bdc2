"""Running a trained UNet: its outline of the tumour, and what its encoder saw there.

Features are read where the UNet itself sees tumour, so a true mask is never needed, and never reaches them.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scratchnet import ops
from scratchnet.models.attention_unet import AttentionUNet
from scratchnet.models.unet import crop_like
from scratchnet.models.vgg_unet import VGGUNet
from scratchnet.nn.inference import evaluating
from scratchnet.tensor import Tensor

Segmenter = VGGUNet | AttentionUNet
Reader = Callable[[list[Tensor], Tensor], Tensor]  # (the encoder's maps, probability of tumour) -> features
BATCH_PIXELS = 1 << 18


class Found(NamedTuple):
    masks: np.ndarray  # (n, H, W) from 0 to 1; above a half is tumour
    features: np.ndarray  # (n, ...)


def mean_features(maps: list[Tensor], tumour: Tensor) -> Tensor:
    """The deepest map's mean over the scan, then the two deepest maps' means over the tumour:

        f_c = Σ p x_c / (Σ p + 0.01)        with p the probability of tumour in each of the map's cells

    So where the UNet finds nothing, the tumour's features fade to 0.
    """
    means = [ops.global_avg_pool2d(maps[-1])]
    for x in maps[-2:]:
        p = _shrink(tumour, x)
        means.append((x * (p / (p.sum((2, 3), keepdims=True) + 0.01))).sum((2, 3)))
    return ops.concatenate(means, axis=1)


def count_mean_features(unet: Segmenter) -> int:
    return 2 * unet.channels[-1] + unet.channels[-2]


def window_features(maps: list[Tensor], tumour: Tensor, side: int) -> Tensor:
    """The two deepest maps and the outline, in `side` x `side` cells about the tumour's likeliest place."""
    p = _shrink(tumour, maps[-2])
    layers = ops.concatenate([maps[-2], ops.resize(maps[-1], p.shape[2:], mode="bilinear"), p], axis=1)
    smoothed = ops.avg_pool2d(p, 3, 1, 1).numpy()[:, 0]
    centres = [np.unravel_index(one.argmax(), one.shape) for one in smoothed]
    margin = (side // 2, side // 2)  # with it, the window about (i, j) starts at (i, j)
    padded = ops.pad(layers, ((0, 0), (0, 0), margin, margin))
    return ops.stack([padded[n, :, i : i + side, j : j + side] for n, (i, j) in enumerate(centres)])


def _shrink(tumour: Tensor, like: Tensor) -> Tensor:
    """The probability of tumour in each cell of the map `like`."""
    return ops.avg_pool2d(tumour, tumour.shape[2] // like.shape[2])


def find_tumours(
    unet: Segmenter, images: np.ndarray, threshold: float = 0.5, read: Reader = mean_features
) -> Found:
    """Outline (n, H, W) uint8 scans, and `read` the features of each.

    A UNet is less sure of new patients than of its own, so a `threshold` below a half outlines them better.
    The logits are shifted to bring it to a half, where everything that follows cuts a mask.
    """
    shift = math.log(threshold / (1 - threshold))
    step, found = max(BATCH_PIXELS // images[0].size, 1), []
    with evaluating(unet):
        for start in range(0, len(images), step):
            x = Tensor(as_input(images[start : start + step])).to(unet.head.weight.device)
            maps = unet.encode(x)
            logits = unet.decode(maps)
            masks = ops.sigmoid(crop_like(logits, x) - shift)
            found.append((masks.numpy()[:, 0], read(maps, ops.sigmoid(logits)).numpy()))
    return Found(*map(np.concatenate, zip(*found, strict=True)))


def feature_maps(unet: Segmenter, images: np.ndarray) -> list[np.ndarray]:
    """For each level of the encoder, (n, h, w): the mean of its channels."""
    with evaluating(unet):
        x = Tensor(as_input(images)).to(unet.head.weight.device)
        return [level.numpy().mean(axis=1) for level in unet.encode(x)]


def as_input(images: np.ndarray) -> np.ndarray:
    """(n, H, W) uint8 -> (n, 1, H, W) on [0, 1]."""
    return images[:, None] / np.float32(255)
