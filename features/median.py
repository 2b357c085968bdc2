"""Median filters. A median ignores a few wild pixels, and keeps edges sharp where a mean would blur them.

This file says what each filter is. How the median is found quickly is in median_network.py, for small
windows, and in median_counting.py.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from features.batch import checked_image, whole_batch
from features.median_counting import median_by_bits, median_by_histograms
from features.median_network import LARGEST_SIZE, median_by_network
from scratchnet.arguments import one_of, positive_number, refuse_masked, whole_number
from scratchnet.kernels import Array, device_of, to_device, to_host

BORDERS = ("edge", "symmetric", "reflect", "constant")
MOST_SIZE = 255  # so that a window's count fits in 16 bits


def median_filter(
    image: Array, size: int = 3, *, border: str = "edge", device: str | None = None
) -> np.ndarray:
    """The middle one of the size × size pixels around each pixel, in the image's shape and dtype.

    `border` says what lies beyond the image, as in `numpy.pad`. Left of the row a b c d:

        "edge"  a a        "symmetric"  b a        "reflect"  c b        "constant"  0 0
    """
    size = _odd("size", size)
    image = checked_image(image)
    images, single = whole_batch(image, device)
    return _as_given(_with_border(_median, images, size, size // 2, border), image, single)


def weighted_median_filter(
    image: Array,
    weights: Any = ((1, 1, 1), (1, 3, 1), (1, 1, 1)),
    *,
    border: str = "edge",
    device: str | None = None,
) -> np.ndarray:
    """The median of a window in which each pixel is repeated as often as its weight says.

    A heavy centre keeps thin lines and corners. If the weights have an even sum, the upper of the two middle
    samples is taken.
    """
    weights = _checked_weights(weights)
    image = checked_image(image)
    images, single = whole_batch(image, device)
    medians = _with_border(_weighted_median, images, weights, max(weights.shape) // 2, border)
    return _as_given(medians, image, single)


def switched_median_filter(
    image: Array, size: int = 3, threshold: float = 0.15, *, border: str = "edge", device: str | None = None
) -> np.ndarray:
    """The median where a pixel I is an outlier, and I itself elsewhere:

        |I - median| > threshold (max I - min I)

    The threshold is a share of each image's range, so it means the same for every dtype.
    """
    size, threshold = _odd("size", size), 0 if threshold == 0 else positive_number("threshold", threshold)
    if threshold > 1:
        raise ValueError(f"threshold is a share of the image's range, from 0 to 1, not {threshold:g}")
    image = checked_image(image)
    images, single = whole_batch(image, device)
    medians, pixels = _with_border(_median, images, size, size // 2, border), to_host(images)
    for median, plain in zip(medians, pixels, strict=True):
        limit = threshold * (float(plain.max()) - float(plain.min()))
        np.copyto(median, plain, where=np.abs(np.subtract(plain, median, dtype=float)) <= limit)
    return _as_given(medians, image, single)


def adaptive_median_filter(
    image: Array, max_size: int = 7, *, border: str = "symmetric", device: str | None = None
) -> np.ndarray:
    """The adaptive median of Gonzalez and Woods, which removes even dense salt-and-pepper noise.

    The window grows 3, 5, ... until min < median < max, which shows that its median is no impulse. Then a
    pixel with min < I < max is kept, and any other becomes the median. At `max_size` the median is taken.
    """
    max_size = _odd("max_size", max_size, least=3)
    image = checked_image(image)
    images, single = whole_batch(image, device)
    return _as_given(_with_border(_adaptive_median, images, max_size, max_size // 2, border), image, single)


def _median(images: Array, size: int) -> np.ndarray:
    if size == 1:
        return to_host(images).copy()
    if size <= LARGEST_SIZE:
        return median_by_network(images, size)
    if images.dtype == np.uint8:
        return median_by_histograms(to_host(images), size, device_of(images))
    return _weighted_median(images, np.ones((size, size), int))


def _weighted_median(images: Array, weights: np.ndarray) -> np.ndarray:
    return median_by_bits(to_host(images), weights, device_of(images))


def _adaptive_median(images: Array, max_size: int) -> np.ndarray:
    pixels = lowest = highest = to_host(images)
    result, growing = pixels.copy(), np.ones(pixels.shape, bool)
    for size in range(3, max_size + 1, 2):
        lowest, highest = _widen(np.minimum, lowest), _widen(np.maximum, highest)
        median = _median(images, size)
        settled = (lowest < median) & (median < highest)
        kept = settled & (lowest < pixels) & (pixels < highest)
        result = np.where(growing, np.where(kept, pixels, median), result)
        growing &= ~settled
    return result


def _widen(extreme: np.ufunc, images: np.ndarray) -> np.ndarray:
    """The minimum or maximum over 3×3. Each repeat widens the window by two."""
    framed = np.pad(images, [(0, 0), (1, 1), (1, 1)], "edge")
    down = functools.reduce(extreme, [framed[:, :-2], framed[:, 1:-1], framed[:, 2:]])
    return functools.reduce(extreme, [down[:, :, :-2], down[:, :, 1:-1], down[:, :, 2:]])


def _with_border(
    method: Callable[[Array, Any], np.ndarray], images: Array, window: Any, radius: int, border: Any
) -> np.ndarray:
    """Every method repeats the edge by itself. For another border it gets a frame, which is then cut off."""
    if border == "edge":
        return method(images, window)
    frame = [(0, 0), (radius, radius), (radius, radius)]
    framed = to_device(np.pad(to_host(images), frame, one_of("border", border, BORDERS)), device_of(images))
    _, height, width = images.shape
    return method(framed, window)[:, radius : radius + height, radius : radius + width].copy()


def _as_given(results: np.ndarray, image: Array, single: bool) -> np.ndarray:
    """Back in the dtype, and with the axes, of the caller's image."""
    return (results[0] if single else results).astype(image.dtype, copy=False)


def _odd(name: str, size: int, least: int = 1) -> int:
    if whole_number(name, size, least, MOST_SIZE) % 2 == 0:
        raise ValueError(f"{name} must be odd, so that the window has a centre; it is {size}")
    return int(size)


def _checked_weights(weights: Any) -> np.ndarray:
    refuse_masked("weights", weights)
    table = np.asarray(weights)
    if table.ndim != 2 or not all(side % 2 and side <= MOST_SIZE for side in table.shape):
        raise ValueError(
            f"weights must be a table with odd sides up to {MOST_SIZE}; its shape is {table.shape}"
        )
    if table.dtype.kind not in "buif" or not ((table >= 0) & (table == np.floor(table))).all():
        raise ValueError("weights must be whole numbers of at least 0")
    if not 0 < table.sum(dtype=float) < 1 << 16:
        raise ValueError(f"the sum of the weights must be from 1 to 65535, not {table.sum(dtype=float):g}")
    return table.astype(np.int64)
