"""The steps about a ResNetUNet: even out the brightness before it, look twice, and drop islands after it."""

import math

import numpy as np
from scipy import ndimage, special

from scratchnet.models.resnet_unet import MEAN, ResNetUNet
from scratchnet.models.tumour_features import BATCH_PIXELS, Found, as_input
from scratchnet.nn.inference import evaluating
from scratchnet.tensor import Tensor


def even_brightness(images: np.ndarray) -> np.ndarray:
    """Scale (n, H, W) uint8 scans so that each head has the same mean.

    A scan's range is set by its brightest spot, often fat or a vessel, and leaves one brain far darker than
    the next. The head is what is brighter than the scan's mean.
    """
    evened = np.empty_like(images)
    for image, out in zip(images, evened, strict=True):
        head = max(image[image >= image.mean()].mean(), 1)
        out[...] = np.rint(np.minimum(np.arange(256) * (255 * MEAN / head), 255)).astype(np.uint8)[image]
    return evened


def look(unet: ResNetUNet, images: np.ndarray, threshold: float = 0.5, mirror: bool = True) -> Found:
    """The outlines and features of (n, H, W) uint8 scans: with `mirror`, the mean of a look from each side.

    The odds are scaled so that `threshold` becomes a half, where everything that follows cuts a mask.
    """

    def once(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, features = unet.outline_and_features(Tensor(as_input(x)).to(unet.head.weight.device))
        return special.expit(logits.numpy()[:, 0]), features.numpy()

    found = []
    with evaluating(unet):
        for x in np.array_split(images, min(math.ceil(images.size / BATCH_PIXELS), len(images))):
            p, features = once(x)
            if mirror:
                p_mirrored, features_mirrored = once(x[..., ::-1])
                p, features = (p + p_mirrored[..., ::-1]) / 2, (features + features_mirrored) / 2
            found.append((p * (1 - threshold) / (p * (1 - threshold) + (1 - p) * threshold), features))
    return Found(*map(np.concatenate, zip(*found, strict=True)))


def drop_islands(beliefs: np.ndarray, share: float) -> np.ndarray:
    """Clear the parts of each outline that weigh less than `share` of its heaviest. Beliefs are (n, H, W).

    A part weighs Σ p⁴ over its pixels, so that a small sure part outweighs a wide doubtful one.
    """
    kept = beliefs.copy()
    for p in kept:
        parts, count = ndimage.label(p > 0.5)
        if count > 1:
            weights = np.bincount(parts[parts > 0], p[parts > 0] ** 4)
            p[(parts > 0) & (weights < share * weights.max())[parts]] = 0
    return kept
