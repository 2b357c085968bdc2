"""Grad-CAM over the whole scan, for networks that see only a crop of it or read what a UNet has found."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from scratchnet import nn, ops
from scratchnet.models.tumour_features import BATCH_PIXELS, Reader, Segmenter, as_input
from scratchnet.modes import no_grad
from scratchnet.tensor import Tensor


def uncropped(heatmaps: np.ndarray, boxes: Sequence[tuple[slice, slice] | None], size: int) -> np.ndarray:
    """(n, size, size): each map stretched over the box that its crop came from, and 0 around it."""
    whole = np.zeros((len(heatmaps), size, size), np.float32)
    for canvas, heat, box in zip(whole, heatmaps, boxes, strict=True):
        place = canvas[box] if box else canvas
        place[:] = np.asarray(Image.fromarray(heat).resize(place.shape[::-1], Image.Resampling.BILINEAR))
    return whole


class ReadingUNet(nn.Module):
    """Class scores, by a `head` on what is `read` of a UNet's maps. The outline gets no gradient."""

    def __init__(self, unet: Segmenter, read: Reader, head: nn.Module) -> None:
        self.unet, self.read, self.head = unet, read, head

    def forward(self, x: Tensor) -> Tensor:
        maps = self.unet.encode(x)
        with no_grad():
            tumour = ops.sigmoid(self.unet.decode(maps))
        return self.head(self.read(maps, tumour))

    def heatmaps(self, images: np.ndarray, layer: nn.Module, classes: np.ndarray | None = None) -> np.ndarray:
        """The head reads mostly about the outline, so each cell is weighted by its own gradient."""
        step = max(BATCH_PIXELS // images[0].size, 1)
        return nn.grad_cam(self, as_input(images), layer, classes, pooled=False, batch_size=step)
