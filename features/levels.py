"""Grey-level quantisation: sorting pixels into bins of equal width between black and white.

    level = ⌊levels (I - low) / (high - low)⌋,   clipped to 0 ... levels - 1

One rule says which values are black (low) and white (high). uint8 spans 0 to 255. Any other image spans its
own range, from its lowest pixel to its highest: MRI has no unit, and a 12-bit scan fills little of 16 bits.
A `value_range` overrides both.

Gonzalez and Woods, Digital Image Processing, "Image sampling and quantization".
"""

import math

import numpy as np

from features.batch import intensity_range
from scratchnet.dispatch import definition
from scratchnet.kernels import Array, on_host

Range = tuple[float, float] | None


@definition  # the textbook form; _fast/levels.py computes the same, faster
@on_host  # GPU arrays arrive as NumPy arrays
def quantize_within(images: np.ndarray, bounds: np.ndarray, levels: int) -> np.ndarray:
    """The level of every pixel of `images` (N, H, W). `bounds` (N, 2) holds each image's low and high."""
    low, high = bounds.T[:, :, None, None]  # each (N, 1, 1)
    extent = np.where(high > low, high - low, 1)  # a constant image is all at level 0
    level = np.floor(levels * (images - low) / extent)  # ⌊levels (I - low) / (high - low)⌋
    return level.clip(0, levels - 1).astype(np.uint8 if levels <= 256 else np.uint16)


def quantize(images: Array, masks: Array | None, levels: int, value_range: Range) -> Array:
    """The level of every pixel, with low and high chosen by the rule at the top of this file."""
    return quantize_within(images, black_and_white(images, masks, value_range), levels)


def black_and_white(images: Array, masks: Array | None, value_range: Range) -> np.ndarray:
    """The range (low, high) of each image: (N, 2). An image's own range is taken inside its mask."""
    if value_range is None and images.dtype != np.uint8:
        return intensity_range(images, masks)
    if value_range is None:
        value_range = 0, 255
    elif np.shape(value_range) != (2,) or not -math.inf < value_range[0] < value_range[1] < math.inf:
        raise ValueError(f"value_range must be two finite numbers, low then high, not {value_range!r}")
    return np.array([value_range] * len(images), float)


def default_range(image: Array, value_range: Range) -> Range:
    """`value_range`, or (0, 1) for a boolean image without one, which would otherwise count as uint8."""
    return (0, 1) if value_range is None and image.dtype.kind == "b" else value_range
