"""What happens to every scan before a pipeline sees it, the same in training and in prediction."""

import numpy as np
from PIL import Image

from scratchnet.data.errors import InputError
from scratchnet.kernels import jit


def scale_to_bytes(image: np.ndarray) -> np.ndarray:
    """round(255 (I - min I) / (max I - min I)) as uint8; a constant image becomes black.

    MRI has no absolute unit, so each scan is scaled by its own range. Its 8-bit, 12-bit and float copies
    then give one result.
    """
    if image.ndim != 2 or image.size == 0 or image.dtype.kind not in "buif":
        raise InputError(f"a scan must be a 2-D array of real numbers, not {image.dtype} {image.shape}")
    low, high = float(image.min()), float(image.max())
    if not np.isfinite(high - low):
        raise InputError("a scan holds NaN or infinite pixels")
    if image.dtype == np.uint8 and high - low == 255:
        return image
    scaled = np.zeros(image.shape, np.uint8)
    if high > low:
        dtype = image.dtype if image.dtype in (np.uint8, np.uint16) else np.float64
        _stretch(np.require(image, dtype, ["C", "W"]).ravel(), low, 255 / (high - low), scaled.ravel())
    return scaled


@jit
def _stretch(pixels: np.ndarray, low: float, gain: float, scaled: np.ndarray) -> None:
    for i in range(len(pixels)):
        # A little over a half, so that an exact half rounds up in every copy, whatever its float error.
        scaled[i] = np.int32((pixels[i] - low) * gain + 0.501)


def resize(image: np.ndarray, size: int) -> np.ndarray:
    """A uint8 image stretched to `size` x `size`: the mean of whole blocks first, then bilinear."""
    if image.shape == (size, size):
        return image
    picture = Image.fromarray(image).resize((size, size), Image.Resampling.BILINEAR, reducing_gap=1)
    return np.asarray(picture)
