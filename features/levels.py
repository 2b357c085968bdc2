"""Binning pixels into grey levels, and the one rule that says which values are black and white.

uint8 spans 0 to 255. Any other image spans its own range, from its lowest pixel to its highest: MRI has no
unit, and a 12-bit scan fills little of 16 bits. A `value_range` overrides both.
"""

import math
from typing import Any

import numpy as np

from features.batch import LARGE, intensity_range, unravel
from scratchnet.kernels import Array, device_of, empty, kernel, lanes, prange, to_device

SPAN = 4096  # pixels in one `prange` iteration


def default_range(image: Array, value_range: tuple[float, float] | None) -> tuple[float, float] | None:
    """Booleans reach the kernels as uint8, but span 0 to 1."""
    return (0, 1) if value_range is None and image.dtype.kind == "b" else value_range


def black_and_white(images: Array, masks: Array | None, value_range: Any) -> np.ndarray:
    """The range (low, high) of each image, by the rule above: (N, 2). Its own is taken inside its mask."""
    if value_range is None and images.dtype != np.uint8:
        return intensity_range(images, masks)
    bounds = np.empty((len(images), 2))
    bounds[:] = (0, 255) if value_range is None else _checked_range(value_range)
    return bounds


def quantize(images: Array, masks: Array | None, levels: int, value_range: Any) -> Array:
    """The level of every pixel, from 0 to levels - 1, for equal bins from black to white."""
    return quantize_within(images, black_and_white(images, masks, value_range), levels)


def quantize_within(images: Array, bounds: np.ndarray, levels: int) -> Array:
    """`quantize`, with a range (low, high) for each image."""
    count, device = len(images), device_of(images)
    if images.dtype == np.uint8 and 256 % levels == 0 and _span_8_bits(bounds):
        if levels == 256:
            return images
        if device == "cpu":  # the formula then comes to keeping a pixel's leading bits
            return images >> (9 - levels.bit_length())
    level = empty(images.shape, np.uint8 if levels <= 256 else np.uint16, device)
    _quantize(images.reshape(count, -1), to_device(bounds, device), levels, level.reshape(count, -1))
    return level


def _span_8_bits(bounds: np.ndarray) -> bool:
    return all(low == 0 and high in (255, 256) for low, high in bounds.tolist())


@kernel(serial_below=LARGE)
def _quantize(images: Array, bounds: Array, levels: int, level: Array) -> None:
    spans = -(-images.shape[1] // SPAN)
    for task in prange(len(images) * spans):
        n, span, _ = unravel(task, spans, 1)
        low, high = bounds[n, 0], bounds[n, 1]
        extent = high - low if high > low else 1.0
        pixels = images[n, span * SPAN : (span + 1) * SPAN]
        out = level[n, span * SPAN :]
        for c in lanes(len(pixels)):
            out[c] = np.int32(min(max(levels * (pixels[c] - low) / extent, 0.0), levels - 1.0))


def _checked_range(value_range: Any) -> tuple[float, float]:
    if np.shape(value_range) != (2,) or not -math.inf < value_range[0] < value_range[1] < math.inf:
        raise ValueError(f"value_range must be two finite numbers, low then high, not {value_range!r}")
    return value_range


def range_of_levels(images: Array, masks: Array | None, levels: int, value_range: Any) -> tuple[int, int]:
    """The range over which binning changes nothing, after checking that the pixels are levels."""
    if value_range is not None:
        raise ValueError("convention='skimage' takes the pixels as levels, so it has no value_range")
    if images.dtype != np.uint8 or levels < 256:
        bounds = intensity_range(images, masks)
        if images.dtype.kind == "f" or bounds.min() < 0 or bounds.max() >= levels:
            raise ValueError(
                f"convention='skimage' needs integer pixels from 0 to {levels - 1} (levels - 1), not"
                f" {images.dtype} from {bounds.min():g} to {bounds.max():g}; convention='matlab' bins them"
            )
    return 0, levels
