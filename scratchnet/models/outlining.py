"""The steps about a ResNetUNet: intensity normalisation before it, and test-time augmentation."""

import math

import numpy as np
from scipy import special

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
    masks, features = [], []
    for batch in _batches(images):
        p, f = _look(unet, batch, mirror)
        tumour, background = p * (1 - threshold), (1 - p) * threshold
        masks.append(tumour / (tumour + background))
        features.append(f)
    return Found(np.concatenate(masks), np.concatenate(features))


def read_features(unet: ResNetUNet, images: np.ndarray, mirror: bool = True) -> np.ndarray:
    """The features of `look` alone. A training set's outlines would take gigabytes."""
    return np.concatenate([_look(unet, batch, mirror).features for batch in _batches(images)])


def _batches(images: np.ndarray) -> list[np.ndarray]:
    return np.array_split(images, min(math.ceil(images.size / BATCH_PIXELS), len(images)))


def _look(unet: ResNetUNet, images: np.ndarray, mirror: bool) -> Found:
    with evaluating(unet):
        logits, features = unet.outline_and_features(Tensor(as_input(images)).to(unet.head.weight.device))
    p, f = special.expit(logits.numpy()[:, 0]), features.numpy()
    if mirror:
        p_mirrored, f_mirrored = _look(unet, images[..., ::-1], mirror=False)
        p, f = (p + p_mirrored[..., ::-1]) / 2, (f + f_mirrored) / 2
    return Found(p, f)
