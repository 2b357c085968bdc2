"""The grey-level co-occurrence matrix (GLCM) of Haralick, Shanmugam and Dinstein (1973)."""

import math
import warnings
from collections.abc import Callable, Sequence, Sized
from typing import Any

import numpy as np

from features.batch import checked_image, for_each_image, intensity_range, require_pixels, unravel
from features.levels import default_range, quantize, range_of_levels
from features.tally import add_strips, close_tally, end_row, open_tally, strip_count, vote
from scratchnet.arguments import one_of, whole_number
from scratchnet.kernels import Array, device_of, empty, jit, kernel, lanes, prange, to_device, to_host

Offsets = Sequence[tuple[int, int]]
MOST_LEVELS = 4096


def glcm_matrix(
    image: Array,
    offsets: Offsets = ((0, 1),),
    levels: int = 8,
    mask: Array | None = None,
    symmetric: bool = False,
    *,
    value_range: tuple[float, float] | None = None,
    convention: str = "matlab",
    device: str | None = None,
) -> np.ndarray:
    """How often level j lies at the offset (dr, dc) from level i: int32 counts, (offsets, levels, levels).

        P[i, j] = #{(r, c) : level[r, c] = i and level[r + dr, c + dc] = j}

    Rows count downward, so (-1, 1) is up and to the right. A pair counts if both of its pixels lie in the
    image and in the `mask`. `symmetric` counts it in both directions, which gives P + Pᵀ.

    convention="matlab" bins the pixels: level = floor(levels (I - low) / (high - low)), clipped to a level.
    `value_range` is (low, high). By default that is (0, 255) for uint8, and for other dtypes the image's own
    lowest and highest pixel inside the mask. convention="skimage" takes the pixels as levels already.
    """
    binned = one_of("convention", convention, ("matlab", "skimage")) == "matlab"
    image = checked_image(image)
    value_range = default_range(image, value_range) if binned else value_range

    def compute(images: Array, masks: Array | None) -> np.ndarray:
        return cooccurrences(images, masks, offsets, levels, symmetric, value_range, binned)

    return for_each_image(compute, image, mask, device, matrix_bytes(offsets, levels))


def glcm_offsets(
    distances: int | Sequence[int] = (1,),
    angles: float | Sequence[float] = (0, 45, 90, 135),
    convention: str = "matlab",
) -> list[tuple[int, int]]:
    """The offset (dr, dc) for each distance and, within it, each angle in degrees.

    "matlab" turns anticlockwise and counts distance in steps: 45° at distance 2 is (-2, 2). "skimage" turns
    clockwise and rounds (d sin, d cos): there it is (1, 1), the same as at distance 1.
    """
    matlab = one_of("convention", convention, ("matlab", "skimage")) == "matlab"
    degrees = np.atleast_1d(angles)
    if (np.abs(degrees) < 2 * math.pi).all() and (degrees % 1).any():  # as scikit-image takes them
        raise ValueError(f"angles are in degrees, but {degrees.tolist()} look like radians: use np.degrees")
    offsets = []
    for distance in np.atleast_1d(distances):
        for angle in np.radians(degrees, dtype=np.float64):
            step = np.array([math.sin(angle), math.cos(angle)])
            step = distance * (step * (-1, 1) / np.abs(step).max() if matlab else step)
            dr, dc = np.trunc(step + np.copysign(0.5, step))  # halves round away from zero
            offsets.append((int(dr), int(dc)))
    if len(set(offsets)) < len(offsets):
        warnings.warn(f"some of these distances and angles give the same offset: {offsets}", stacklevel=2)
    return offsets


def matrix_bytes(offsets: Offsets, levels: int) -> Callable[[int, int], int]:
    """The memory that counting takes for one image."""
    each = 4 * whole_number("levels", levels, 2, MOST_LEVELS) ** 2
    count = len(offsets) if isinstance(offsets, Sized) else 1
    return lambda height, width: 4 * height * width + count * each


def cooccurrences(
    images: Array,
    masks: Array | None,
    offsets: Offsets,
    levels: int,
    symmetric: bool,
    value_range: tuple[float, float] | None,
    binned: bool,
) -> np.ndarray:
    """`glcm_matrix` of a checked batch."""
    (count, height, width), device = images.shape, device_of(images)
    steps = _checked_offsets(offsets, height, width)
    levels = int(levels)
    if not binned:
        value_range = range_of_levels(images, masks, levels, value_range)
    level = quantize(images, masks, levels, value_range)
    matrices = len(steps)
    if symmetric and height * width < 4 * levels**2:  # counting back is quicker than transposing
        steps, symmetric = np.hstack([steps, -steps]).reshape(-1, 2), False
    strips = strip_count(count * len(steps), min(height, 16 * height * width // levels**2), device)
    partial = empty((count, len(steps), strips, levels * levels), np.int32, device)
    _count_pairs(partial, level, masks, to_device(steps, device), levels)
    counts = add_strips(to_host(partial).reshape(count * matrices, -1, levels * levels))
    counts = counts.reshape(count, matrices, levels, levels)
    if masks is not None:
        require_pixels(counts.any(axis=(2, 3)), "pair of pixels at one of the offsets")
    if binned and level is not images and (images.dtype == np.uint8 or value_range is not None):
        _warn_if_flattened(images, masks, counts[:, 0])
    return counts + counts.swapaxes(2, 3) if symmetric else counts


@kernel(serial_below=1 << 16)  # with few levels, one thread is quick enough
def _count_pairs(counts: Array, level: Array, masks: Any, offsets: Array, levels: int) -> None:
    strips = counts.shape[2]
    for task in prange(len(level) * len(offsets) * strips):
        n, k, strip = unravel(task, len(offsets), strips)
        _count_strip(
            level, masks, n, offsets[k, 0], offsets[k, 1], strip, strips, levels, counts[n, k, strip]
        )


@jit
def _count_strip(
    level: Array, masks: Any, n: int, dr: int, dc: int, strip: int, strips: int, levels: int, P: Array
) -> None:
    rows, width = level.shape[1] - abs(dr), level.shape[2] - abs(dc)  # of the pixels that have a partner
    top, left = max(0, -dr), max(0, -dc)
    tally = open_tally(P, rows // strips, width)
    for r in range(top + rows * strip // strips, top + rows * (strip + 1) // strips):
        i, j = level[n, r, left:], level[n, r + dr, left + dc :]
        for c in lanes(width):
            inside = True if masks is None else masks[n, r, left + c] & masks[n, r + dr, left + dc + c]
            vote(tally, c, np.int64(i[c]) * levels + j[c], inside)
        end_row(tally)
    close_tally(tally, P)


def _warn_if_flattened(images: Array, masks: Array | None, counts: np.ndarray) -> None:
    for n in (counts.diagonal(0, 1, 2).max(axis=1) == counts.sum(axis=(1, 2))).nonzero()[0]:
        low, high = intensity_range(images[n : n + 1], None if masks is None else masks[n : n + 1])[0]
        if low < high:
            warnings.warn("all pixels of an image fall into one level: check value_range", stacklevel=2)
            return


def _checked_offsets(offsets: Offsets, height: int, width: int) -> np.ndarray:
    try:
        steps = np.array(offsets, ndmin=2)
    except ValueError:  # they differ in length
        steps = np.empty(0)
    if steps.ndim != 2 or steps.shape[1] != 2 or steps.dtype.kind not in "iu":
        raise ValueError(
            f"offsets must be pairs of whole numbers (rows down, columns right), not {offsets!r}"
        )
    for dr, dc in steps.tolist():
        if abs(dr) >= height or abs(dc) >= width:
            raise ValueError(f"an image of {height}×{width} pixels has no pair at the offset {dr, dc}")
    return steps.astype(np.int64, order="C", copy=False)
