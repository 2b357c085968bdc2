"""Quantisation in one pass.

The definition makes a float64 copy of the images for each step of its formula. This kernel takes each pixel
through all the steps at once, with SIMD instructions on the CPU, and it also runs on CUDA. Where the bins of
an 8-bit image are a power of two wide, the formula comes down to keeping each pixel's leading bits.

It is always chosen.
"""

import numpy as np

from features import levels as definitions
from features.batch import LARGE, unravel
from scratchnet.dispatch import accelerates
from scratchnet.kernels import Array, device_of, empty, kernel, lanes, prange, to_device

SPAN = 4096  # pixels in one `prange` iteration


@accelerates(definitions.quantize_within)
def quantize_within(images: Array, bounds: np.ndarray, levels: int) -> Array:
    count, device = len(images), device_of(images)
    whole_bits = images.dtype == np.uint8 and 256 % levels == 0
    if whole_bits and all(low == 0 and high in (255, 256) for low, high in bounds.tolist()):
        if levels == 256:
            return images
        if device == "cpu":
            return images >> (9 - levels.bit_length())
    level = empty(images.shape, np.uint8 if levels <= 256 else np.uint16, device)
    _quantize(images.reshape(count, -1), to_device(bounds, device), levels, level.reshape(count, -1))
    return level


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
