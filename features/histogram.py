"""The histogram of one image on the host, and Otsu's threshold of it."""

from typing import Any

import numpy as np

from features.batch import one_at_a_time
from features.levels import quantize
from scratchnet.kernels import Array, jit

COPIES = 4  # of each bin, so that equal neighbours need not wait for each other's count


def histogram(level: np.ndarray, bins: int) -> np.ndarray:
    """`numpy.bincount` of unsigned levels below `bins`, without its copy of them as 64-bit integers."""
    return _count(level.ravel(), bins)


@jit
def _count(level: np.ndarray, bins: int) -> np.ndarray:
    counts, whole = np.zeros((COPIES, bins), np.int64), len(level) // COPIES
    for i in range(whole):
        for copy in range(COPIES):
            counts[copy, level[np.uint64(copy * whole + i)]] += 1
    for i in range(COPIES * whole, len(level)):
        counts[0, level[i]] += 1
    for copy in range(1, COPIES):
        for b in range(bins):
            counts[0, b] += counts[copy, b]
    return counts[0]


@jit
def look_up(table: np.ndarray, level: np.ndarray, out: np.ndarray) -> None:
    """out = table[level], likewise."""
    for i in range(len(level)):
        out[i] = table[level[i]]


def exact_levels(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """(values, level) with values[level] equal to `pixels`, if those are integers that span up to 16 bits."""
    if pixels.dtype == np.uint8:
        return np.arange(256), pixels
    if pixels.dtype.kind == "f":
        return None
    low = pixels.min()
    span = int(pixels.max()) - int(low)
    if span >= 1 << 16:
        return None
    level = (pixels - low).view(f"u{pixels.itemsize}")  # a signed difference may wrap, but is right unsigned
    return int(low) + np.arange(span + 1.0), level.astype(np.uint16, copy=False)


def otsu_threshold(image: Array, mask: Array | None = None) -> Any:
    """The t for which `image > t` best splits the pixels in `mask` into a dark and a bright class.

    With w the classes' sizes and μ their means, Otsu's t maximises w₀ w₁ (μ₀ - μ₁)². Integers are tried one
    by one, and floats at the centres of 256 bins, as in scikit-image. A constant image gives its value.
    A batch gives an array.
    """
    return np.array(one_at_a_time(_otsu, image, mask))[()]


def _otsu(image: np.ndarray, mask: np.ndarray | None) -> float:
    pixels = image.ravel() if mask is None else image[mask]
    if not pixels.size:
        raise ValueError("the mask leaves no pixel to threshold")
    if exact := exact_levels(pixels):
        values, level = exact
    else:
        low, high = float(pixels.min()), float(pixels.max())
        values = low + (np.arange(256) + 0.5) * (high - low) / 256
        level = quantize(pixels[None, None], None, 256, None)
    return float(values[_best_split(histogram(level, len(values)))])


@jit
def _best_split(counts: np.ndarray) -> int:
    n, total = 0.0, 0.0
    for l in range(len(counts)):
        n, total = n + counts[l], total + l * counts[l]
    best, most, w0, sum0 = 0, -1.0, 0.0, 0.0
    for l in range(len(counts)):
        w0, sum0 = w0 + counts[l], sum0 + l * counts[l]
        between = w0 * (n - w0) * (sum0 / w0 - (total - sum0) / (n - w0)) ** 2 if 0 < w0 < n else 0.0
        if counts[l] and between > most:
            best, most = l, between
    return best
